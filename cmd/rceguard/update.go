package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/rceguard/rceguard/audit"
	"github.com/rceguard/rceguard/cmd/rceguard/internal/changes"
	"github.com/rceguard/rceguard/cmd/rceguard/internal/wrapped"
	"github.com/rceguard/rceguard/gateway"
	"github.com/rceguard/rceguard/guard"
	"github.com/rceguard/rceguard/internal/machine/since"
	"github.com/rceguard/rceguard/internal/pure/term"
)

func newUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update [flags] SERVER",
		Short: "Fetch a newer version of a server, show what changed, and approve it",
		Long: `Fetch what the server's command would install today, beside the version in use.
Start both confined, and sum up how their tools and needs differ. If you agree, the
new version and its tools take over, in a running gateway too. With no terminal
to ask on, it only shows the changes, and exits 2 if there are any.`,
		Args:                  cobra.ExactArgs(1),
		DisableFlagsInUseLine: true,
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "approve without asking")
	diff := cmd.Flags().Bool("diff", false, "show each tool's whole change")
	minAge := addMinAgeFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		all, unread := wrapped.All()
		server, err := startable(all, args[0])
		if err != nil {
			return errors.Join(unread, err)
		}
		c, err := enter(cmd, server)
		if err != nil {
			return err
		}
		if c.MinReleaseAge, err = minAge(); err != nil {
			return err
		}
		var stderr tail
		c.Stderr = &stderr
		failed := func(err error) error {
			ours, others := stderr.lines()
			term.Lines(cmd.ErrOrStderr(), "  ", strings.Join(slices.Concat(last(others, 5), last(ours, 14)), "\n"))
			return fmt.Errorf("%w; nothing was changed", err)
		}
		progress := func(step string) { cmd.PrintErrln("rceguard:", step) }
		current, err := guard.Fetch(ctx, c, progress)
		if err != nil {
			return failed(err)
		}
		next, adopt, err := guard.FetchNewer(ctx, c, progress)
		if err != nil {
			return failed(err)
		}
		before, _ := preview(ctx, current) // one that no longer starts can still be replaced
		after, err := preview(ctx, next)
		if err != nil {
			return failed(fmt.Errorf("%s does not start: %w", describeRelease(next.Release()), err))
		}
		// What the user approved counts, whatever the version in use offers now.
		pins, err := c.State().Pins(next.Name)
		if err != nil {
			return err
		}
		if len(pins) > 0 {
			before.Pins = pins
		}
		summary := changes.Between(before, after)
		if current.Release() == next.Release() && summary.Empty() {
			fmt.Fprintln(out, term.Escape(args[0]+" is up to date: "+describeRelease(next.Release())))
			return nil
		}
		printUpdate(out, current.Release(), next.Release(), summary, *diff)
		if !*yes && !confirm(cmd, "Use it, and approve these tools?") {
			return withStatus(exitFinding, errors.New("nothing was changed; --yes approves it, and --diff shows every change"))
		}
		if adopt != nil {
			if err := adopt(); err != nil {
				return err
			}
		}
		if err := approveShown(ctx, c, after.Pins); err != nil {
			return fmt.Errorf(`the new version is in use, but its tools wait for "rceguard approve": %w`, err)
		}
		fmt.Fprintln(out, term.Escape(args[0]+" now runs "+describeRelease(next.Release())))
		if server.Profile == "" {
			return nil
		}
		return os.Chtimes(server.Profile, time.Time{}, time.Now()) // which a running gateway follows
	}
	return cmd
}

// addMinAgeFlag returns what reads the flag.
func addMinAgeFlag(cmd *cobra.Command) func() (time.Duration, error) {
	text := cmd.Flags().String("min-release-age", "", "fetch no release that is newer than `AGE`, such as 3d")
	return func() (time.Duration, error) {
		age, err := since.Length(*text)
		if err != nil {
			return 0, fmt.Errorf("--min-release-age: %w", err)
		}
		return age, nil
	}
}

// enter takes on the directory and variables that a server's client gives it, and returns its Config.
func enter(cmd *cobra.Command, s wrapped.Server) (guard.Config, error) {
	argv, env, err := s.Filled(s.Argv)
	if err != nil {
		return guard.Config{}, fmt.Errorf("only the client can start it: %w", err)
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	if s.Dir() != "" {
		err = errors.Join(err, os.Chdir(s.Dir()))
	}
	flags, parseErr := entryFlags(argv, s.Profile)
	if err = errors.Join(err, parseErr); err != nil {
		return guard.Config{}, err
	}
	c, err := flags.config(cmd, argv[len(argv)-len(s.Command):])
	if s.ID != "" && s.Profile != "" {
		c.AllowCommand = wrapped.AllowCommand(s.ID, s.Profile)
	}
	return withRuntime(c), err
}

// preview lists a server's tools under pins of its own, and notes what it is refused.
func preview(ctx context.Context, c guard.Config) (v changes.Version, err error) {
	if c.Log, err = audit.Open("", audit.Options{}); err != nil {
		return v, err
	}
	defer c.Log.Close()
	if c.StateDir, err = os.MkdirTemp(c.Log.Dir(), "update-"); err != nil {
		return v, err
	}
	defer os.RemoveAll(c.StateDir)
	c.OnRefusal = func(_ context.Context, r *guard.Refusal) guard.Answer {
		if r.Tool == "" && !r.Routine {
			v.Refused = append(v.Refused, r.Reason)
		}
		return guard.Deny
	}
	tools, err := listGuarded(ctx, c)
	if v.Tools = tools; err == nil {
		v.Pins, err = c.State().Pins(c.Name)
	}
	return v, err
}

func listGuarded(ctx context.Context, c guard.Config) ([]gateway.ToolPolicy, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	server, err := guard.Start(ctx, c)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	_, err = listTools(ctx, &mcp.IOTransport{Reader: server, Writer: server})
	return server.Tools(), err
}

// approveShown lists the tools under the real pins, and approves those that are as
// they were shown. One that reads like orders is left for "rceguard approve".
func approveShown(ctx context.Context, c guard.Config, shown []gateway.Pin) error {
	if pins, err := c.State().Pins(c.Name); err != nil || len(pins) == 0 {
		return err // its first use is still to come
	}
	if _, err := listGuarded(ctx, c); err != nil {
		return err
	}
	pins, err := c.State().Pins(c.Name)
	for _, pin := range pins {
		if pin.Pending != "" && slices.ContainsFunc(shown, func(s gateway.Pin) bool { return s.Tool == pin.Tool && s.Approved == pin.Pending }) {
			err = errors.Join(err, c.State().Approve(pin))
		}
	}
	return err
}

func describeRelease(r guard.Release) string {
	if r.Name == "" {
		return "the installed program"
	}
	return r.Name + " " + r.Version
}

func printUpdate(w io.Writer, from, to guard.Release, summary changes.Summary, diff bool) {
	if from != to {
		fmt.Fprintln(w, term.Escape(describeRelease(from)+" -> "+describeRelease(to)))
		fmt.Fprintln(w, "  integrity", term.Escape(to.Integrity))
	}
	if from != to && from.Version == to.Version && from.Integrity != "" {
		fmt.Fprintln(w, "  WARNING: the version is the same, but its contents are not")
	}
	for _, line := range summary.Lines {
		fmt.Fprintln(w, " ", clip(term.Escape(line), 2*widthOf(w)-2))
	}
	if summary.Empty() {
		fmt.Fprintln(w, "  its tools and needs are the same")
	}
	for _, pin := range summary.Pins {
		if diff {
			fmt.Fprintf(w, "tool %s\n%s", term.Quote(pin.Tool), pin.Diff())
		}
	}
}
