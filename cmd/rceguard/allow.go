package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rceguard/rceguard/audit"
	"github.com/rceguard/rceguard/cmd/rceguard/internal/wrapped"
	"github.com/rceguard/rceguard/gateway"
	"github.com/rceguard/rceguard/guard"
	"github.com/rceguard/rceguard/internal/disk/store"
	"github.com/rceguard/rceguard/internal/launch/explain"
	"github.com/rceguard/rceguard/internal/launch/grant"
	"github.com/rceguard/rceguard/internal/machine/fsview"
	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/internal/machine/journal"
	"github.com/rceguard/rceguard/internal/pure/term"
	"github.com/rceguard/rceguard/policy"
)

func newAllowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "allow SERVER (EVENT | GRANTS)",
		Short: "Add to a server's profile, without restarting its client",
		Long: `Add grants to the profile of the server that your client calls SERVER: those in
the flags, or the one that ends the refusal logged as EVENT. A running server gets a
host at once. For anything else the gateway restarts it between two calls.

A risky grant is named, and on a terminal you are asked.`,
		Example: `  rceguard allow github --allow-host api.github.com:443
  rceguard allow git --bundle git --write ~/code/app
  rceguard allow notes 412-9f3a1c`,
		Args:                  cobra.RangeArgs(1, 2),
		DisableFlagsInUseLine: true,
	}
	flags := addGrantFlags(cmd)
	cmd.Flags().Lookup("profile").Usage = "change the profile in `FILE`, for a server that wrap did not set up"
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask about a risky grant")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		hasGrants := slices.ContainsFunc(flags.given(), func(flag string) bool { return flag != "--profile" })
		if hasGrants == (len(args) == 2) {
			return withHint(errors.New("name either an event or some grants"), "usage: %s", cmd.UseLine())
		}
		server, err := findProfile(args[0], flags.file)
		if err != nil {
			return err
		}
		saved, err := policy.Load(server.Profile)
		if err != nil {
			return err
		}
		view, brokenBefore := tryProfile(cmd.Context(), saved)
		if len(args) == 2 {
			if done, err := allowEvent(cmd, server.ID, args[1], saved, view); done || err != nil {
				return err
			}
		}
		before := saved
		if server.Server != nil {
			server.SpellOut(&before)
		}
		after, err := flags.addTo(before)
		if err != nil {
			return err
		}
		added := wrapped.Added(before, after)
		if added == nil {
			cmd.PrintErrln("rceguard: the profile already has that")
			return nil
		}
		if _, err := policy.Synthesize(after); err != nil {
			return flags.blame(err)
		}
		if _, err := tryProfile(cmd.Context(), after); err != nil && brokenBefore == nil {
			return fmt.Errorf("the server could not start with that, so nothing was changed: %w", flags.blame(err))
		} else if err != nil {
			term.Lines(cmd.ErrOrStderr(), "rceguard: ", "warning: the profile still cannot start: "+err.Error())
		}
		warnings := warningsFor(added, view)
		for _, warning := range warnings {
			term.Lines(cmd.ErrOrStderr(), "rceguard: WARNING: ", warning)
		}
		if warnings != nil && !*yes && canAsk(cmd) && !confirm(cmd, "Allow it?") {
			return errors.New("nothing was changed")
		}
		if err := wrapped.Add(saved, after); err != nil {
			return err
		}
		return announceGrants(cmd, args[0], server, added)
	}
	return cmd
}

// findProfile returns the server called name. It has no entry if only its profile is known.
func findProfile(name, file string) (wrapped.Server, error) {
	all, unread := wrapped.All()
	server, err := wrapped.One(all, name)
	if err != nil {
		err = errors.Join(unread, err)
	}
	if file != "" {
		file, absErr := absolutePath(file)
		if err != nil || server.Profile != file {
			server = wrapped.Server{ID: name, Profile: file}
		}
		return server, absErr
	}
	if ids := wrapped.IDs(name); errors.Is(err, wrapped.ErrUnknown) && len(ids) == 1 {
		return wrapped.Server{ID: ids[0], Profile: wrapped.ProfilePath(ids[0])}, nil
	}
	if err == nil && server.Profile == "" {
		err = withHint(fmt.Errorf("%q has no profile", name), "add the flags to its entry in %s", server.File.Path)
	}
	return server, err
}

// serverID returns what the state and the log call the server that the user calls name.
func serverID(name string) (string, error) {
	ids := wrapped.IDs(name)
	if name == "" || len(ids) == 0 || ids[0] == name {
		return name, nil
	}
	// A server that was started with this very name keeps it.
	for _, err := range audit.Read("", audit.Query{ServerID: name}) {
		return name, err
	}
	if len(ids) == 1 {
		return ids[0], nil
	}
	all, _ := wrapped.All() // a file that cannot be read hides no other
	if server, err := wrapped.One(all, name); err == nil {
		return server.ID, nil
	}
	return "", fmt.Errorf("several servers have been called %q; name one of %s", name, strings.Join(ids, ", "))
}

// tryProfile sets up a sandbox for p, and starts nothing in it. It returns the
// sandbox's view of the files, or why a server could not start on this machine.
func tryProfile(ctx context.Context, p policy.Profile) (*fsview.View, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p.Runtime = policy.Native // this program stands in for the server, and is no module
	p.Credentials = nil       // whose keys only the client may have
	c := guard.Config{Name: "allow", Command: []string{self}, Profile: p, Disable: []gateway.Layer{guard.AuditLayer}}
	c.Sandbox.Dir = "/"
	process, err := guard.Prepare(ctx, c)
	if err != nil {
		return nil, err
	}
	return inner.Of(process.Box()).Files, process.Close()
}

// allowEvent sets the flags that end a logged refusal. If the profile cannot end
// it, it saves an override, and there is nothing more to do.
func allowEvent(cmd *cobra.Command, id, event string, p policy.Profile, view *fsview.View) (done bool, err error) {
	entry, err := audit.Lookup("", event)
	if err != nil {
		return false, err
	}
	if entry.ServerID != id {
		return false, fmt.Errorf("event %s is about %q, not %q", event, entry.ServerID, id)
	}
	if advice, ok := adviceFor(entry, p, view); ok {
		if advice.Grant.Key == "" {
			return false, fmt.Errorf("no grant allows that: %s", advice)
		}
		for _, g := range advice.Grants() {
			err = errors.Join(err, cmd.Flags().Set(strings.TrimPrefix(grant.Flag(g.Key), "--"), cmp.Or(g.Value, "true")))
		}
		return false, err
	}
	refusal, err := gateway.State{}.Refusal(event)
	if err != nil {
		return false, err
	}
	o, err := gateway.State{}.AddOverride(refusal, 0)
	if err == nil {
		printOverride(cmd.OutOrStdout(), o)
	}
	return true, err
}

// warningsFor says what each risky one of the grants gives away. view may be nil.
func warningsFor(grants []explain.Grant, view *fsview.View) (warnings []string) {
	hazards := explain.FindHazards()
	for _, g := range grants {
		warning := hazards.GrantWarning(g)
		if view != nil && (g.Key == "fsWritable" || g.Key == "fsCreate") {
			if _, ok := view.ProtectedBy(fsview.Follow(g.Value).Real); ok {
				warning = "what is written there runs later outside the sandbox"
			}
		}
		if warning != "" {
			warnings = append(warnings, describeGrant(g)+": "+warning)
		}
	}
	return warnings
}

// announceGrants logs what was added to a profile, and tells the user.
func announceGrants(cmd *cobra.Command, name string, server wrapped.Server, added []explain.Grant) error {
	var described []string
	for _, g := range added {
		described = append(described, describeGrant(g))
	}
	fmt.Fprintln(cmd.OutOrStdout(), term.Escape(name+" is now allowed: "+strings.Join(described, ", ")))
	log := &journal.Writer{Server: server.ID, Handle: "operator"}
	_, err := log.Append(audit.Entry{Action: "allow", Verdict: audit.Allow, Meta: map[string]any{"profile": server.Profile, "grants": described}})
	err = errors.Join(err, log.Close())
	if slices.ContainsFunc(added, func(g explain.Grant) bool { return g.Key != "egressAllowlist" }) {
		cmd.PrintErrln("rceguard: if it is running, it restarts before its next call; if it has exited, reconnect it in the client")
		// A server may offer other tools once it can do more.
		db, openErr := store.OpenIn("")
		if err = errors.Join(err, openErr); openErr == nil {
			err = errors.Join(err, db.ReopenPins(server.ID))
		}
	}
	if err != nil {
		return fmt.Errorf("the profile is saved, but: %w", err)
	}
	return nil
}
