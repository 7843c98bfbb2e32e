package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/rceguard/rceguard/cmd/rceguard/internal/wrap"
	"github.com/rceguard/rceguard/cmd/rceguard/internal/wrapped"
	"github.com/rceguard/rceguard/guard"
	"github.com/rceguard/rceguard/internal/pure/exitcode"
	"github.com/rceguard/rceguard/internal/pure/secrets"
	"github.com/rceguard/rceguard/internal/pure/term"
)

// newPrefetchCommand is what wrap runs for each server, since a fetch takes its
// settings from the environment and each entry has its own.
func newPrefetchCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "prefetch [flags] -- COMMAND [ARG...]", Short: "Fetch a server, and set up its sandbox once", Hidden: true}
	flags := addServerFlags(cmd)
	cmd.Flags().DurationVar(&flags.server.MinReleaseAge, "min-release-age", 0, "")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := flags.config(cmd, args)
		if err != nil {
			return err
		}
		c, err = guard.Fetch(cmd.Context(), c, func(step string) { fmt.Fprintln(cmd.OutOrStdout(), step) })
		if err != nil {
			return flags.startError(err)
		}
		p, err := flags.prepare(cmd, c)
		if err != nil {
			return err
		}
		return p.Close()
	}
	return cmd
}

// prefetch fetches each server's package, and tells of its progress. A server that
// rceguard cannot start is left alone. One that would fail without it too, or
// whose fetch may work another time, gets a Problem.
func prefetch(cmd *cobra.Command, drafts []*wrap.Draft, minAge time.Duration) {
	var mu sync.Mutex
	inParallel(drafts, func(d *wrap.Draft) {
		number := slices.Index(drafts, d) + 1
		say := func(text string) {
			mu.Lock()
			defer mu.Unlock()
			term.Lines(cmd.ErrOrStderr(), fmt.Sprintf("[%d/%d] %s: ", number, len(drafts), term.Escape(secrets.Redact(d.Name))), text)
		}
		prefetchOne(cmd.Context(), d, minAge, say)
	})
}

func prefetchOne(ctx context.Context, d *wrap.Draft, minAge time.Duration, say func(string)) {
	c, err := child(ctx, d.Server, slices.Concat([]string{"prefetch", "--min-release-age", minAge.String()}, wrapped.Prefix(d.ID)[1:], d.Command))
	if err != nil {
		say("not fetched: " + err.Error())
		return
	}
	var stderr tail
	c.Stderr = &stderr
	steps, err := c.StdoutPipe()
	if err == nil {
		err = c.Start()
	}
	if err != nil {
		d.Problem = err.Error()
		return
	}
	fetching := tellSteps(steps, say)
	if err = c.Wait(); err == nil {
		return
	}
	ours, others := stderr.lines()
	ours = slices.DeleteFunc(ours, func(line string) bool { return strings.HasPrefix(line, "hint: ") })
	why := last(append([]string{err.Error()}, ours...), 1)[0]
	say(strings.Join(append(last(others, 5), why), "\n"))
	if code := c.ProcessState.ExitCode(); !fetching && (code == exitGuard || code == exitcode.CannotRun) {
		d.Unfit = why
	} else {
		d.Problem = why
	}
}

// tellSteps says when a fetch starts and ends, and now and then that it goes on: a
// package manager retries a registry for minutes in silence. It reports whether
// the steps ended during a fetch.
func tellSteps(from io.Reader, say func(string)) (fetching bool) {
	steps := make(chan string)
	go func() {
		defer close(steps)
		for lines := bufio.NewScanner(from); lines.Scan(); {
			steps <- lines.Text()
		}
	}()
	start, tick := time.Now(), time.Tick(20*time.Second)
	for doing := ""; ; {
		select {
		case step, ok := <-steps:
			if !ok {
				return fetching
			}
			if doing = step; strings.HasPrefix(step, "fetch") {
				fetching = strings.HasPrefix(step, "fetching")
				say(step)
			}
		case now := <-tick:
			if fetching {
				say(fmt.Sprintf("after %v, still %s", now.Sub(start).Round(time.Second), doing))
			}
		}
	}
}
