package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/rceguard/rceguard/cmd/rceguard/internal/wrapped"
	"github.com/rceguard/rceguard/internal/pure/secrets"
	"github.com/rceguard/rceguard/internal/pure/term"
)

// checkTimeout leaves room for a first fetch.
const checkTimeout = 3 * time.Minute

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [SERVER...]",
		Short: "Start the wrapped servers, list their tools, and say what broke and why",
		Long: `Start each wrapped server as its client would, list its tools, and stop it. No tool
is called or pinned, so what a server needs only for a call shows in that call.
It exits 2 if a server does not start.`,
		DisableFlagsInUseLine: true,
	}
	timeout := cmd.Flags().Duration("timeout", checkTimeout, "give up on a server after `TIME`")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		all, unread := wrapped.All()
		var servers []wrapped.Server
		for _, name := range names {
			s, err := startable(all, name)
			if err != nil {
				return errors.Join(unread, err)
			}
			servers = append(servers, s)
		}
		if len(names) == 0 {
			servers = slices.DeleteFunc(all, func(s wrapped.Server) bool {
				if s.Guarded && !s.Trusted() {
					term.Lines(cmd.ErrOrStderr(), "rceguard: skipped: ", distrust(s).Error())
				}
				return !s.Guarded || s.Disabled() || !s.Trusted()
			})
		}
		if len(servers) == 0 {
			return withHint(errors.Join(unread, errors.New("no server is wrapped")), `see "rceguard wrap"`)
		}
		results := checkAll(cmd.Context(), cmd.OutOrStdout(), servers, *timeout)
		if slices.ContainsFunc(results, func(r *checked) bool { return r.broken }) {
			return withStatus(exitFinding, unread)
		}
		return unread
	}
	return cmd
}

// startable returns the guarded server called name, if the user chose how it starts.
func startable(all []wrapped.Server, name string) (wrapped.Server, error) {
	s, err := wrapped.One(all, name)
	if err == nil && !s.Trusted() {
		err = distrust(s)
	}
	return s, err
}

func distrust(s wrapped.Server) error {
	return fmt.Errorf("%s is a project's entry that wrap did not write as it stands, so only its client starts it (%s)", term.Quote(s.Name), s.File.Path)
}

// A checked is how one server fared.
type checked struct {
	wrapped.Server
	broken  bool
	outcome string
	details []string
	remedy  string // a command, if one is known
}

// checkAll prints how each server fares, as soon as that is known.
func checkAll(ctx context.Context, w io.Writer, servers []wrapped.Server, timeout time.Duration) (results []*checked) {
	width := 0
	for _, s := range servers {
		results, width = append(results, &checked{Server: s}), max(width, min(len(s.Name), 30))
	}
	var printing sync.Mutex
	inParallel(results, func(c *checked) {
		// Watching each file finds what the server's own words do not give away.
		if quick := c.try(ctx, timeout); quick && c.broken && c.remedy == "" {
			c.try(ctx, timeout, "--explain=auto")
		}
		printing.Lock()
		defer printing.Unlock()
		fmt.Fprintf(w, "%-*s  %s\n", width, term.Escape(secrets.Redact(c.Name)), term.Escape(c.outcome))
		for _, line := range c.details {
			fmt.Fprintln(w, "   ", term.Escape(line))
		}
	})
	return results
}

// try starts the server once, and reports whether it ran and ended in time.
func (c *checked) try(ctx context.Context, timeout time.Duration, flags ...string) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// A server may offer other tools to the real client, so this is no first use.
	cmd, err := child(ctx, c.Server, slices.Concat([]string{"gateway", "--disable", "pins"}, flags, c.Argv[2:]))
	if err != nil {
		c.outcome = "not checked: " + err.Error()
		return false
	}
	var stderr tail
	cmd.Stderr = &stderr
	tools, err := listTools(ctx, &mcp.CommandTransport{Command: cmd})
	ours, others := stderr.lines()
	// These are about the check itself, or advise what it has already done.
	ours = slices.DeleteFunc(ours, func(line string) bool {
		return slices.ContainsFunc([]string{"without the layers pins", "warning: memory", "warning: processes", "dropped a message", "left out:"},
			func(noise string) bool { return strings.Contains(line, noise) })
	})
	c.broken, c.remedy, c.details = err != nil, "", nil
	for _, line := range ours {
		// The server can write such a line too, but allow then warns of a risky grant.
		if _, flags, ok := strings.Cut(line, ": "+wrapped.AllowCommand(c.ID, c.Profile)+" "); ok {
			c.remedy = wrapped.AllowCommand(c.ID, c.Profile) + " " + flags
		}
	}
	if !c.broken {
		c.outcome = fmt.Sprintf("ok, %d tools", tools)
		if tools == 1 {
			c.outcome = "ok, 1 tool"
		}
		c.details = last(slices.DeleteFunc(ours, func(line string) bool { return !strings.HasPrefix(line, "refused") }), 3)
		if len(c.details) > 0 {
			c.outcome += "; it started without the following, so allow that only if a call fails"
		}
		return true
	}
	c.outcome = "BROKEN"
	if ctx.Err() != nil {
		c.outcome += fmt.Sprintf(": no answer in %v", timeout)
	} else if len(ours) == 0 {
		c.outcome += ": " + secrets.Redact(err.Error())
	}
	// A server often prints its usage after the error.
	if errs := slices.DeleteFunc(slices.Clone(others), func(line string) bool { return !strings.Contains(strings.ToLower(line), "error") }); len(errs) > 0 {
		others = errs
	}
	for _, line := range last(others, 3) {
		c.details = append(c.details, "| "+clip(secrets.Redact(line), 200))
	}
	// The summary of its end repeats what was refused before.
	ours = ours[max(0, slices.IndexFunc(ours, func(line string) bool { return strings.HasSuffix(line, "perhaps because of this:") })):]
	for _, line := range last(ours, 14) {
		line, _, _ = strings.Cut(line, "; run it with --explain")
		c.details = append(c.details, line)
	}
	return ctx.Err() == nil && cmd.ProcessState.ExitCode() != exitGuard
}
