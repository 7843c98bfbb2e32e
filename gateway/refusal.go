package gateway

import (
	"fmt"

	"github.com/rceguard/rceguard/gateway/internal/args"
	"github.com/rceguard/rceguard/gateway/internal/rawjson"
	"github.com/rceguard/rceguard/gateway/internal/relay"
)

// The rules that a [Refusal] names. More may be added.
const (
	RuleRead    = args.RuleRead    // a path that may not be read
	RuleWrite   = args.RuleWrite   // a path that may not be written
	RuleProgram = args.RuleProgram // a program that may not be started
	RuleEgress  = args.RuleEgress  // a host that may not be reached
	RuleSocket  = "socket"         // a Unix socket; from the sandbox only
	RuleLimit   = "limit"          // memory, processes or time; from the sandbox only

	RuleCapability      = args.RuleCapability // the profile does not give the tool what an argument needs
	RuleCommand         = args.RuleCommand    // an argument would run as a command
	RuleOption          = args.RuleOption     // an argument would act as a dangerous option
	RuleVariable        = args.RuleVariable   // a variable that holds a credential or loads code
	RuleCredential      = args.RuleCredential // a credential in an argument, or a request for one
	RuleHiddenCharacter = args.RuleHidden
	RuleAmbiguous       = args.RuleAmbiguous // a message that has two readings
	RuleSchema          = "schema"           // the arguments do not match the tool's schema

	RuleToolHidden   = "tool.hidden"
	RuleToolUnknown  = "tool.unknown"
	RuleToolInvalid  = "tool.invalid"
	RuleToolNew      = "tool.new" // this and the next two wait for [State.Approve]
	RuleToolChanged  = "tool.changed"
	RuleToolPoisoned = "tool.poisoned"

	RuleCanary    = "canary"
	RuleFlow      = "flow" // a call that could carry confidential data out
	RuleInjection = "injection"
	RuleContext   = "context" // sampling with every server's context
	RuleMasked    = "masked"  // a call would store a cleaned result in place of the real data
	RuleState     = "state"   // the log or the store cannot be used
)

// These name findings that refuse nothing.
const (
	ruleSchemaUnusable = "schema.unusable"
	ruleRedaction      = "redaction"
	ruleSanitize       = "sanitize"
)

// A Refusal is one thing that was not allowed. It is the error for a call or a
// result that may not pass, and package guard reports the sandbox's refusals with
// it too. The server or the model chose Tool, Subject and part of Reason: escape
// them before showing them.
type Refusal struct {
	// Rule names the check, such as [RuleRead] or [RuleToolChanged].
	Rule string
	// Reason is for people and models. Its wording may change.
	Reason string
	// Event is the id of the audit entry, if one was written.
	Event string

	// Server is the server's name. Tool is the tool's, or the method of another
	// request. It is empty if the sandbox refused, since that cannot tell tools apart.
	Server, Tool string
	// Subject is what was refused: a real path, a host and port, a name, or the
	// digest of one value. It may be empty.
	Subject string
	// Allowable says that an answer or an override can allow it.
	Allowable bool
	// Text, if the host sets it, is what the model reads in place of the default.
	Text string

	// Package guard fills in the rest.

	// Grant is the narrowest addition to the profile that would allow it, if
	// there is one, and Warning says what that would give away, if it is risky.
	Grant   Grant
	Warning string
	// Routine marks what programs try by habit, and do not mind being refused.
	Routine bool

	remedy string
}

// A Grant is one value for a key of a profile, such as "fsReadOnly" or "memMB".
type Grant struct{ Key, Value string }

// Error returns the text that the client is sent.
func (r *Refusal) Error() string {
	if r.Text != "" {
		return r.Text
	}
	text := fmt.Sprintf("rceguard refused this (rule %s): %s.", r.Rule, r.Reason)
	if r.Event != "" {
		text += " Audit event " + r.Event + "."
	}
	if r.remedy != "" {
		if r.Warning != "" {
			text += " WARNING: " + r.Warning + "."
		}
		text += " Only the operator can allow it, with: " + r.remedy
	}
	return text
}

func (r *Refusal) needsApproval() bool {
	return r.Rule == RuleToolNew || r.Rule == RuleToolChanged || r.Rule == RuleToolPoisoned
}

// reply returns the message that tells the sender of a request about r.
func (r *Refusal) reply(id rawjson.Value, to request) []byte {
	if !to.toolResult {
		return relay.ErrorReply(id.Raw(), relay.Code(relay.CodeRefused, to.stateless), r.Error())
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

// refuse logs a finding that nobody can allow, and returns its Refusal, or nil
// in monitor mode.
func (g *Gateway) refuse(action, tool string, f args.Finding) *Refusal {
	f.Subject = ""
	r, _ := g.appeal(action, tool, f)
	return r
}

// appeal logs a finding and puts it to the host. It returns no Refusal if the
// host allows it, or in monitor mode.
func (g *Gateway) appeal(action, tool string, f args.Finding) (r *Refusal, allowed bool) {
	r = g.reporter.refusal(action, tool, f)
	if g.config.Monitor {
		return nil, false
	}
	if g.config.OnRefusal != nil && g.config.OnRefusal(r) && f.Subject != "" {
		return nil, true
	}
	return r, false
}

// asError keeps a nil *Refusal from becoming an error that is not nil.
func asError(r *Refusal) error {
	if r == nil {
		return nil
	}
	return r
}
