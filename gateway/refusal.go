package gateway

import (
	"fmt"

	"github.com/rceguard/rceguard/gateway/internal/args"
	"github.com/rceguard/rceguard/gateway/internal/rawjson"
	"github.com/rceguard/rceguard/gateway/internal/relay"
)

// The rules besides those for arguments.
const (
	ruleHidden    = "tool.hidden"
	ruleUnknown   = "tool.unknown"
	ruleInvalid   = "tool.invalid"
	ruleNew       = "tool.new"
	ruleChanged   = "tool.changed"
	rulePoisoned  = "tool.poisoned"
	ruleSchema    = "schema"
	ruleUnusable  = "schema.unusable"
	ruleCanary    = "canary"
	ruleInjection = "injection"
	ruleContext   = "context"
	ruleRedaction = "redaction"
	ruleSanitize  = "sanitize"
	ruleState     = "state" // the log or the store cannot be used
)

// A Refusal is the error for a call or a result that may not pass.
type Refusal struct {
	// Rule names the check, such as "path.read" or "tool.changed".
	Rule string
	// Reason is for people and models. Its wording may change.
	Reason string
	// Event is the id of the audit entry, if one was written.
	Event string

	remedy string
}

// Error returns the text that the client is sent.
func (r *Refusal) Error() string {
	text := fmt.Sprintf("rceguard refused this (rule %s): %s.", r.Rule, r.Reason)
	if r.Event != "" {
		text += " Audit event " + r.Event + "."
	}
	if r.remedy != "" {
		text += " Only the operator can allow it, with: " + r.remedy
	}
	return text
}

// reply returns the message that tells the sender of a request about r.
func (r *Refusal) reply(id rawjson.Value, to request) []byte {
	if !to.toolResult {
		return relay.ErrorReply(id.Raw(), relay.CodeRefused, r.Error())
	}
	kind := ""
	if to.stateless {
		kind = `"resultType":"complete",`
	}
	return relay.ResultReply(id.Raw(), fmt.Appendf(nil,
		`{%s"content":[%s],"isError":true,"_meta":{"rceguard/refusal":{"rule":%s,"event":%s}}}`,
		kind, textBlock(r.Error()), rawjson.Quote(r.Rule), rawjson.Quote(r.Event)))
}

func textBlock(text string) []byte {
	return fmt.Appendf(nil, `{"type":"text","text":%s}`, rawjson.Quote(text))
}

// refuse logs a finding and returns its Refusal, or nil in monitor mode.
func (g *Gateway) refuse(action, tool string, f args.Finding) *Refusal {
	r := g.journal.refusal(action, tool, f)
	if g.config.Monitor {
		return nil
	}
	return r
}

// asError keeps a nil *Refusal from becoming an error that is not nil.
func asError(r *Refusal) error {
	if r == nil {
		return nil
	}
	return r
}
