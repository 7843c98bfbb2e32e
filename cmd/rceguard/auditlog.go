package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rceguard/rceguard/audit"
	"github.com/rceguard/rceguard/internal/disk/state"
	"github.com/rceguard/rceguard/internal/machine/since"
	"github.com/rceguard/rceguard/internal/pure/term"
)

type auditLogFlags struct {
	dir, since, id, checkpoint string
	query                      audit.Query
	keys                       []string
	json, follow               bool

	verify, rotate, rotateKey, export bool
}

func newAuditLogCommand() *cobra.Command {
	var a auditLogFlags
	cmd := &cobra.Command{
		Use:   "audit-log [flags]",
		Short: "Show or verify what servers were allowed and refused",
		Long: `Show the newest entries of the audit log, backups included, or check that
nobody has changed them. A broken chain exits 2.`,
		Example: `  rceguard audit-log --since 2h --server notes
  rceguard audit-log --id 412-9f3a1c
  rceguard audit-log --verify --key /media/safe/audit.key`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.run(cmd) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&a.since, "since", "", "only entries from `TIME` on: RFC 3339, a date, or an age such as 90m or 7d")
	f.StringVar(&a.query.Handle, "handle", "", "only entries of the run or registration `HANDLE`")
	f.StringVar(&a.query.ServerID, "server", "", "only entries of the server `NAME`")
	f.StringVar(&a.query.Action, "action", "", "only entries with `ACTION`")
	f.IntVar(&a.query.Limit, "limit", 100, "the newest `N` entries; 0, and by default with --since, all")
	f.BoolVarP(&a.follow, "follow", "f", false, "wait for more entries")
	f.StringVar(&a.id, "id", "", "show the entry `ID` in full")
	f.BoolVar(&a.json, "json", false, "print JSON")
	f.BoolVar(&a.verify, "verify", false, "check the chain")
	f.StringArrayVar(&a.keys, "key", nil, "with --verify, trust only the master keys in `FILE`")
	f.StringVar(&a.checkpoint, "checkpoint", "", "with --verify, require the entry that `FILE` names")
	f.BoolVar(&a.export, "export-checkpoint", false, "print a checkpoint, to keep elsewhere")
	f.BoolVar(&a.rotate, "rotate", false, "begin a new file")
	f.BoolVar(&a.rotateKey, "rotate-key", false, "begin a new file under a new master key")
	f.StringVar(&a.dir, "dir", "", "use the log in `DIR` rather than the state directory")
	return cmd
}

// check refuses flags that would be ignored, and empty values, which come from
// unset shell variables and would otherwise quietly check less.
func (a *auditLogFlags) check(flags *pflag.FlagSet) error {
	modes := map[string]string{
		"verify": "verify", "key": "verify", "checkpoint": "verify", "id": "id",
		"export-checkpoint": "export-checkpoint", "rotate": "rotate", "rotate-key": "rotate-key",
	}
	var first string
	var err error
	flags.Visit(func(f *pflag.Flag) {
		switch {
		case f.Value.String() == "":
			err = fmt.Errorf("--%s cannot be empty", f.Name)
		case f.Name == "dir" || f.Name == "json":
		case first == "":
			first = f.Name
		case modes[f.Name] != modes[first]:
			err = fmt.Errorf("--%s cannot be used with --%s", f.Name, first)
		}
	})
	switch {
	case err != nil:
	case modes[first] == "verify" && !a.verify:
		err = fmt.Errorf("--%s needs --verify", first)
	case a.query.Limit < 0:
		err = errors.New("--limit cannot be negative")
	case a.dir != "":
		_, err = os.ReadDir(a.dir)
	}
	return err
}

func (a *auditLogFlags) run(cmd *cobra.Command) error {
	if err := a.check(cmd.Flags()); err != nil {
		return err
	}
	if a.dir == "" {
		admitWaiting()
	}
	defer func() {
		if state.Warnings() != nil {
			term.Lines(cmd.ErrOrStderr(), "rceguard: ", "warning: another process holds the log's lock, and may be suspended; newer entries may be waiting for it")
		}
	}()
	out := cmd.OutOrStdout()
	switch {
	case a.verify:
		return a.runVerify(out)
	case a.rotate || a.rotateKey:
		return a.runRotate(cmd.ErrOrStderr())
	case a.export:
		checkpoint, err := audit.TakeCheckpoint(a.dir)
		if err != nil {
			return err
		}
		return printJSON(out, checkpoint)
	case a.id != "":
		entry, err := audit.Lookup(a.dir, a.id)
		if err != nil {
			return err
		}
		return printJSON(out, entry)
	}
	return a.runQuery(cmd)
}

// admitWaiting adds to the user's own log the entries that were set aside. If that
// fails they stay where they are, and --verify counts them.
func admitWaiting() {
	dir, _ := state.Path()
	if _, err := os.Stat(dir); err != nil {
		return
	}
	if log, err := audit.Open("", audit.Options{}); err == nil {
		_ = log.Close()
	}
}

func (a *auditLogFlags) runRotate(stderr io.Writer) error {
	log, err := audit.Open(a.dir, audit.Options{})
	if err != nil {
		return err
	}
	defer log.Close()
	if a.rotate {
		return log.Rotate()
	}
	if err := log.RotateKey(); err != nil {
		return err
	}
	term.Lines(stderr, "rceguard: ", "the new master key is in audit.key beside the log; keep older keys until their files age out")
	return nil
}

func (a *auditLogFlags) runQuery(cmd *cobra.Command) (err error) {
	if a.since != "" {
		if a.query.Since, err = since.Parse(a.since, time.Now()); err != nil {
			return fmt.Errorf("--since: %w", err)
		}
		if !cmd.Flags().Changed("limit") {
			a.query.Limit = 0
		}
	}
	if a.query.ServerID != "" && a.dir == "" {
		if a.query.ServerID, err = serverID(a.query.ServerID); err != nil {
			return err
		}
	}
	entries := audit.Read(a.dir, a.query)
	if a.follow {
		entries = audit.Follow(cmd.Context(), a.dir, a.query)
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	defer func() { err = cmp.Or(err, out.Flush()) }()
	for entry, err := range entries {
		var line []byte
		if err == nil && a.json {
			line, err = entry.MarshalJSON()
		} else if err == nil {
			line = []byte(describeAuditEntry(entry))
		}
		if err == nil {
			_, err = out.Write(append(line, '\n'))
		}
		if err == nil && a.follow {
			err = out.Flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// describeAuditEntry puts an entry on one line, leaving long details to --id.
func describeAuditEntry(e audit.Entry) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s  %-12s %-11s %-8s %s", e.Time.Local().Format(time.RFC3339), e.ID, e.Verdict, e.Action, cmp.Or(e.ServerID, e.Handle, "-"))
	if e.Reason != "" {
		b.WriteString(": " + e.Reason)
	}
	for _, key := range slices.Sorted(maps.Keys(e.Meta)) {
		if _, nested := e.Meta[key].(map[string]any); nested || strings.HasPrefix(e.Action, "log.") {
			continue
		}
		if text, ok := e.Meta[key].(string); ok {
			fmt.Fprintf(&b, "  %s=%.200q", key, text)
		} else if text, err := json.Marshal(e.Meta[key]); err == nil {
			fmt.Fprintf(&b, "  %s=%.200s", key, text)
		}
	}
	return term.Escape(b.String())
}

func (a *auditLogFlags) runVerify(out io.Writer) error {
	opts := audit.VerifyOptions{KeyFiles: a.keys}
	if a.checkpoint != "" {
		checkpoint, err := audit.LoadCheckpoint(a.checkpoint)
		if err != nil {
			return err
		}
		opts.Checkpoint = &checkpoint
	}
	report, err := audit.Verify(a.dir, opts)
	if err != nil {
		return err
	}
	if a.json {
		err = printJSON(out, report)
	} else {
		term.Lines(out, "", describeVerification(report))
	}
	if err == nil && !report.OK {
		return errFinding
	}
	return err
}

func describeVerification(r audit.Report) string {
	var b strings.Builder
	for _, p := range r.Problems {
		fmt.Fprintln(&b, p)
	}
	for _, place := range r.Torn {
		fmt.Fprintf(&b, "torn: %s: a write was cut short, and never acknowledged\n", place)
	}
	if r.Waiting > 0 {
		fmt.Fprintf(&b, "waiting: %d entries were set aside while a process kept the lock, and are not in the chain yet\n", r.Waiting)
	}
	switch {
	case !r.OK:
		fmt.Fprintf(&b, "NOT VERIFIED (sound entries: %d)", r.Entries)
	case r.Entries == 0:
		b.WriteString("the log is empty")
	default:
		fmt.Fprintf(&b, "verified entries %d to %d (files: %d, aged out: %d)", r.First, r.Last, r.Files, r.AgedOut)
	}
	return b.String()
}
