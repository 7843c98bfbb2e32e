package gateway

import (
	"fmt"
	"sync"

	"github.com/rceguard/rceguard/audit"
	"github.com/rceguard/rceguard/gateway/internal/args"
	"github.com/rceguard/rceguard/internal/disk/state"
	"github.com/rceguard/rceguard/internal/machine/backlog"
	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/internal/machine/journal"
	"github.com/rceguard/rceguard/internal/pure/secrets"
	"github.com/rceguard/rceguard/internal/pure/term"
	"github.com/rceguard/rceguard/normalize"
)

// The actions of audit entries.
const (
	actionCall     = "call"     // a tool call
	actionRequest  = "request"  // any other request or notification, of either side
	actionReply    = "reply"    // a result or an error
	actionTool     = "tool"     // a tool's definition
	actionProtocol = "protocol" // a message that broke JSON-RPC, or never came
	actionLeak     = "leak"     // a canary
)

const (
	maxReason = 1000
	// rememberedLines is how many lines are kept so as not to print them again.
	rememberedLines = 1024
)

// A reporter tells the audit log and the operator what the gateway did.
type reporter struct {
	log     *journal.Writer
	server  string
	monitor bool
	// command is set if the rceguard command is how the operator answers.
	command bool
	remedy  func(inner.Refusal) (command, warning string)

	stderr *backlog.Messages // may be nil

	mu      sync.Mutex
	printed map[string]bool
}

func newReporter(c Config) *reporter {
	j := &reporter{
		server: c.Server, monitor: c.Monitor, remedy: inner.Of(&c).Remedy, command: c.OnRefusal == nil && c.StateDir == "",
		printed: map[string]bool{},
	}
	if c.Stderr != nil {
		j.stderr = backlog.NewMessages(c.Stderr)
	}
	if c.Log != nil {
		j.log = &journal.Writer{Log: c.Log, Server: c.Server, Handle: c.Handle}
	}
	return j
}

// allowed records a call that is passed on.
func (j *reporter) allowed(tool string, touched, overrides []string) error {
	defer j.tellStalls()
	if j.log == nil {
		return nil
	}
	meta := map[string]any{"tool": tool}
	if len(touched) > 0 {
		meta["touches"] = touched
	}
	if len(overrides) > 0 {
		meta["overrides"] = overrides
	}
	_, err := j.log.Append(audit.Entry{Action: actionCall, Verdict: audit.Allow, Meta: meta})
	if err != nil {
		j.say("cannot write the audit log: %v", err)
	}
	return err
}

// record logs a finding and returns the entry's id.
func (j *reporter) record(action, verdict, tool string, f args.Finding) string {
	defer j.tellStalls()
	if j.log == nil {
		return ""
	}
	meta := map[string]any{}
	for key, value := range map[string]string{"tool": tool, "rule": f.Rule, "subject": f.Subject} {
		if value != "" {
			meta[key] = value
		}
	}
	id, err := j.log.Fold(audit.Entry{Action: action, Verdict: verdict, Reason: f.Reason, Meta: meta})
	if err != nil {
		j.say("cannot write the audit log: %v", err)
	}
	return id
}

// refusal records a finding that stops a message.
func (j *reporter) refusal(action, tool string, f args.Finding) *Refusal {
	// A reason can quote the server, and the model will read it.
	f.Reason = fmt.Sprintf("%.*s", maxReason, secrets.Redact(normalize.Strip(f.Reason)))
	verdict, done := audit.Block, "refused"
	if j.monitor {
		verdict, done = audit.WouldBlock, "would refuse"
	}
	r := &Refusal{Rule: f.Rule, Reason: f.Reason, Event: j.record(action, verdict, tool, f)}
	r.Server, r.Tool, r.Subject, r.Allowable = j.server, tool, f.Subject, f.Subject != ""
	switch {
	case j.command && r.needsApproval():
		r.remedy = "rceguard approve " + term.Quote(j.server)
	case j.remedy != nil:
		r.remedy, r.Warning = j.remedy(inner.Refusal{Rule: r.Rule, Tool: tool, Subject: r.Subject, Event: r.Event})
	case j.command && f.Subject != "" && r.Event != "":
		r.remedy = "rceguard override add " + r.Event
	}
	hint := ""
	if r.Warning != "" {
		hint = "; WARNING: " + r.Warning
	}
	if r.remedy != "" {
		hint += "; to allow it: " + r.remedy
	}
	j.say("%s %.200s (%s): %s%s", done, tool, f.Rule, f.Reason, hint)
	return r
}

// notice records a finding that lets the message pass, perhaps changed.
func (j *reporter) notice(action, tool string, f args.Finding) {
	verdict := audit.Info
	if j.monitor {
		verdict, f.Reason = audit.WouldBlock, f.Reason+" (monitoring: passed unchanged)"
	}
	j.record(action, verdict, tool, f)
	j.say("%.200s (%s): %s", tool, f.Rule, f.Reason)
}

// tellStalls says if another process has held up the log or the store.
func (j *reporter) tellStalls() {
	if j.stderr != nil {
		for _, warning := range state.Warnings() {
			j.print("rceguard: " + warning)
		}
	}
}

// say prints a line for the operator, unless it has just been printed.
func (j *reporter) say(format string, a ...any) {
	line := "rceguard: " + fmt.Sprintf(format, a...)
	j.mu.Lock()
	if len(j.printed) == rememberedLines {
		clear(j.printed)
	}
	repeat := j.printed[line]
	j.printed[line] = true
	j.mu.Unlock()
	if !repeat {
		j.print(line)
	}
}

func (j *reporter) print(line string) {
	if j.stderr != nil {
		fmt.Fprintln(j.stderr, term.Escape(line))
	}
}
