package guard

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rceguard/rceguard/gateway"
	"github.com/rceguard/rceguard/internal/launch/explain"
	"github.com/rceguard/rceguard/internal/launch/grant"
	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/policy"
	"github.com/rceguard/rceguard/policy/enforce"
)

const (
	// flushTimeout bounds the wait for a sandbox whose server floods it with refusals.
	flushTimeout = time.Second
	// stderrLag lets what the server logged before it replied come through its other pipe.
	stderrLag = 2 * time.Millisecond
)

// explainFailure returns the note for a failed reply: what the sandbox refused,
// and how to allow it. It is empty if nothing was refused.
func (p *Process) explainFailure(f inner.Failure) string {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	inner.Of(p.box).Flush(ctx.Done())
	var lines []string
	if f.Unmarked {
		// It may be a file that only reads like an error, so its text is no evidence.
		lines = p.recorder.During(f.Sent)
	} else {
		time.Sleep(stderrLag)
		var guessed []enforce.Event
		lines, guessed = p.recorder.Failure(f.Sent, f.Text)
		for _, e := range guessed {
			p.inferred(e)
		}
	}
	if lines == nil {
		return ""
	}
	note := redactTokens("this may have failed because of the sandbox, which:\n" + strings.Join(lines, "\n"))
	p.tellOnce(note)
	return "rceguard: " + note
}

// remedy returns the command that allows what the gateway refused, or "", and its risk.
func (p *Process) remedy(r inner.Refusal, tools func() []gateway.ToolPolicy) (command, warning string) {
	var advice explain.Advice
	switch {
	case r.Subject == "" || r.Event == "":
		return "", ""
	case !grant.Needed(r.Rule, r.Subject):
		return p.config.AllowCommand + " " + r.Event, ""
	case r.Rule == gateway.RuleEgress: // whose subject is an entry, perhaps for any port
		advice = explain.Advice{Grant: explain.Grant{Key: "egressAllowlist", Value: r.Subject}, Warning: explain.HostWarning(r.Subject)}
	default:
		advice = p.recorder.ArgumentRemedy(enforce.Event{Kind: kindOf(r.Rule), Target: r.Subject}, r.Tool, func() bool {
			return slices.ContainsFunc(tools(), func(t gateway.ToolPolicy) bool {
				return slices.Contains(slices.Concat(t.Capabilities, t.NotGranted), policy.CapWrite)
			})
		})
	}
	return p.recorder.CommandFor(advice), strings.TrimSuffix(advice.Warning, ".")
}

// kindOf returns the sandbox's event that means the same as a rule.
func kindOf(rule string) enforce.EventKind {
	for kind, same := range eventRules {
		if same == rule {
			return kind
		}
	}
	return ""
}
