package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rceguard/rceguard/audit"
	"github.com/rceguard/rceguard/cmd/rceguard/internal/wrapped"
	"github.com/rceguard/rceguard/cve"
	"github.com/rceguard/rceguard/gateway"
	"github.com/rceguard/rceguard/internal/launch/clientconfig"
	"github.com/rceguard/rceguard/internal/launch/explain"
	"github.com/rceguard/rceguard/internal/pure/secrets"
	"github.com/rceguard/rceguard/policy"
)

const (
	recentRefusals = 7 * 24 * time.Hour
	maxRefusals    = 5 // shown for each server
)

// A status is all that "rceguard status" says of one server.
type status struct {
	Name     string          `json:"name"`
	ID       string          `json:"id,omitempty"`
	Client   string          `json:"client,omitempty"`
	Config   string          `json:"config"`
	Profile  string          `json:"profile,omitempty"`
	Confined string          `json:"confined"`
	Grants   []string        `json:"grants"`
	KeysHeld []string        `json:"keysHeld"`
	Refused  []recentRefusal `json:"refused"`
	Waiting  []string        `json:"waiting"`
	Risks    []string        `json:"risks"`
	Triangle *triangle       `json:"triangle,omitempty"`

	keysRemedy string
	server     wrapped.Server
	profile    policy.Profile // with what the catalogue adds
	waived     []string       // promises
	changed    time.Time      // when its file last did
}

type recentRefusal struct {
	Time    time.Time `json:"time"`
	Event   string    `json:"event"`
	What    string    `json:"what"`
	Warning string    `json:"warning,omitempty"`
	Remedy  string    `json:"remedy,omitempty"`
}

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [--json] [SERVER]",
		Short: "Show what is confined, granted, refused, waiting and risky",
		Long: `Show one line for each server in your clients' configurations, or all that is
known of SERVER. Refusals are those of the last week, since its profile last changed.`,
		Args:                  cobra.MaximumNArgs(1),
		DisableFlagsInUseLine: true,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		servers, unread := wrapped.All()
		all := statusOf(servers)
		addTriangles(all)
		if len(args) > 0 {
			if all = slices.DeleteFunc(all, func(s *status) bool { return !s.server.Called(args[0]) }); len(all) == 0 {
				return errors.Join(unread, fmt.Errorf("%w %q", wrapped.ErrUnknown, args[0]))
			}
		}
		unread = errors.Join(unread, addKeys(all), addWaiting(all), addRefusals(all))
		switch out := cmd.OutOrStdout(); {
		case *asJSON:
			return errors.Join(printJSON(out, all), unread)
		case len(all) == 0:
			cmd.PrintErrln(`rceguard: no client's configuration names a server; "rceguard wrap FILE" takes one that is kept elsewhere`)
		case len(args) == 0:
			printLines(out, overview(all, widthOf(out), heightOf(out)))
		default:
			for _, s := range all {
				s.print(out)
			}
			printLines(out, triangleLines(all, widthOf(out)))
		}
		return unread
	}
	return cmd
}

// statusOf returns what the servers' entries and profiles tell.
func statusOf(servers []wrapped.Server) []*status {
	all := []*status{}
	for _, s := range servers {
		all = append(all, &status{
			Name: secrets.Redact(s.Name), ID: s.ID, Client: s.File.Client, Config: s.File.Path, Profile: s.Profile, server: s,
			Grants: []string{}, Refused: []recentRefusal{}, Waiting: []string{}, Risks: []string{},
		})
	}
	addFindings(all)
	addGrants(all)
	return all
}

func addFindings(all []*status) {
	scanned := map[*clientconfig.File][]clientconfig.ServerReport{}
	for _, s := range all {
		f := s.server.File
		if scanned[f] == nil {
			scanned[f] = f.Scan().Servers
		}
		report := scanned[f][slices.Index(f.Servers, s.server.Server)]
		s.Confined = string(report.Confined)
		for _, finding := range report.Findings {
			// That it is not confined has a column of its own.
			if finding.Severity >= cve.Medium && (finding.Rule != clientconfig.Unconfined || s.server.Guarded) {
				s.Risks = append(s.Risks, finding.Message)
			}
		}
	}
}

func addGrants(all []*status) {
	for _, s := range all {
		if !s.server.Guarded && (!s.server.IsGuard() || s.server.Argv[1] != "run") {
			continue
		}
		flags, err := entryFlags(s.server.Argv, s.Profile)
		if err == nil {
			s.profile, err = flags.profile()
			s.waived = flags.without
		}
		if err != nil {
			s.Risks = append(s.Risks, "it cannot start: "+secrets.Redact(err.Error()))
			continue
		}
		if info, err := os.Stat(s.Profile); err == nil {
			s.changed = info.ModTime()
		}
		s.server.SpellOut(&s.profile)
		grants := wrapped.Added(policy.Profile{}, s.profile)
		// The client's own entry names the variables, and the tools' rules grant nothing.
		grants = slices.DeleteFunc(grants, func(g explain.Grant) bool {
			return g.Key == "tools" || g.Key == "env" && !passedUnasked(s.server, g.Value) && !explain.NamesProxy(g.Value)
		})
		for _, g := range grants {
			s.Grants = append(s.Grants, describeGrant(g))
		}
		s.Risks = append(s.Risks, warningsFor(grants, nil)...)
	}
}

// passedUnasked reports whether a profile's entry hands on a variable of the user's session.
func passedUnasked(s wrapped.Server, name string) bool {
	return os.Getenv(name) != "" && !slices.ContainsFunc(s.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

// entryFlags returns the flags in a guarded server's entry, but for the gateway's own.
func entryFlags(argv []string, profile string) (*serverFlags, error) {
	cmd := new(cobra.Command)
	flags := addServerFlags(cmd)
	cmd.FParseErrWhitelist.UnknownFlags = true
	err := cmd.ParseFlags(argv[2:])
	flags.file = profile
	return flags, err
}

func addWaiting(all []*status) error {
	pins, err := gateway.State{}.Pins("")
	for _, s := range all {
		for _, pin := range pins {
			if pin.Server == s.ID && pin.Pending != "" {
				s.Waiting = append(s.Waiting, pin.Tool)
			}
		}
	}
	return err
}

func addRefusals(all []*status) error {
	latest := map[string][]audit.Entry{} // of each kind and subject
	for e, err := range audit.Read("", audit.Query{Since: time.Now().Add(-recentRefusals)}) {
		if err != nil {
			return fmt.Errorf("read the audit log: %w", err)
		}
		event, _ := eventOf(e)
		if !isRefusal(e) || explain.Routine(event) || slices.Contains([]string{"tool", "override", "protocol"}, e.Action) {
			continue
		}
		list := slices.DeleteFunc(latest[e.ServerID], func(old audit.Entry) bool {
			earlier, _ := eventOf(old)
			return earlier == event
		})
		latest[e.ServerID] = append(list[max(0, len(list)+1-maxRefusals):], e)
	}
	for _, s := range all {
		for _, e := range latest[s.ID] {
			if s.ID == "" || e.Time.Before(s.changed) {
				continue
			}
			r := recentRefusal{Time: e.Time, Event: e.ID, What: e.Reason}
			advice, ok := adviceFor(e, s.profile, nil)
			if ok {
				r.What, r.Warning = advice.What, advice.Warning
			}
			if s.Profile != "" && (advice.Grant.Key != "" || !ok && metaText(e, "subject") != "") {
				r.Remedy = wrapped.AllowCommand(s.ID, s.Profile) + " " + e.ID
			}
			s.Refused = append(s.Refused, r)
		}
	}
	return nil
}
