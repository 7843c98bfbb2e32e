package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/rceguard/rceguard/audit"
	"github.com/rceguard/rceguard/gateway/internal/args"
	"github.com/rceguard/rceguard/gateway/internal/capability"
	"github.com/rceguard/rceguard/gateway/internal/rawjson"
	"github.com/rceguard/rceguard/gateway/internal/schema"
	"github.com/rceguard/rceguard/internal/pure/secrets"
	"github.com/rceguard/rceguard/normalize"
	"github.com/rceguard/rceguard/policy"
)

// CheckCall judges and logs a call of a tool that [Gateway.CheckTools] has seen.
// If the call may not be made, the error is a [*Refusal].
func (g *Gateway) CheckCall(tool string, arguments json.RawMessage) error {
	if g.routeFor(tool) != nil {
		return g.reporter.refusal(actionCall, tool, args.Finding{Rule: RuleCapability, Reason: "this tool has a sandbox of its own, which only a relayed call reaches"})
	}
	if len(arguments) == 0 {
		arguments = json.RawMessage("{}")
	}
	parsed, err := rawjson.Parse(arguments)
	if err != nil {
		return asError(g.refuse(actionCall, tool, ambiguous(fmt.Errorf("the arguments have %w", err))))
	}
	if r := g.checkCanaries(tool, arguments, true); r != nil {
		return r
	}
	log, r := g.checkCall(tool, parsed)
	if log != nil {
		log()
	}
	return asError(r)
}

func ambiguous(err error) args.Finding {
	return args.Finding{Rule: args.RuleAmbiguous, Reason: err.Error()}
}

// An inquiry is the checking of one request, and remembers the overrides it used.
type inquiry struct {
	*Gateway
	name      string
	overrides []string
	allowed   []args.Finding // by the host, for this request
	verdict   args.Verdict   // of the last judging
}

// settle runs judge until it finds nothing more that the host allows, so that
// allowing one argument leaves no other unchecked.
func (q *inquiry) settle(action string, judge func() *args.Finding) (r *Refusal, found bool) {
	for {
		f := judge()
		if f == nil {
			return nil, false
		}
		r, allowed := q.appeal(action, q.name, *f)
		if !allowed {
			return r, true
		}
		q.allowed = append(q.allowed, *f)
	}
}

// logDoubt records the guess, if there was one, that was left to the sandbox.
func (q *inquiry) logDoubt(action string) {
	if d := q.verdict.Doubt; d != nil {
		q.reporter.record(action, audit.Info, q.name, args.Finding{Rule: d.Rule, Reason: "passed in doubt: " + secrets.Redact(normalize.Strip(d.Reason))})
	}
}

func (q *inquiry) excused(f args.Finding) bool {
	id := q.shared.override(q.name, f)
	if id == "" && slices.ContainsFunc(q.allowed, func(a args.Finding) bool { return covers(a.Rule, a.Subject, f) }) {
		id = "once"
	}
	if id != "" && !slices.Contains(q.overrides, id) {
		q.overrides = append(q.overrides, id)
	}
	return id != ""
}

func (q *inquiry) call(t *capability.Tool) args.Call {
	return args.Call{Tool: t, Limits: q.has(Capabilities), Values: q.has(Arguments), Excused: q.excused}
}

// checkCall returns a refusal, or else what is left to do to log the call.
func (g *Gateway) checkCall(name string, arguments rawjson.Value) (log func(), r *Refusal) {
	q := &inquiry{Gateway: g, name: name}
	r, found := q.settle(actionCall, func() *args.Finding {
		if f := q.judge(arguments); f != nil {
			return f
		}
		return q.checkFlow(true)
	})
	switch {
	case found:
		return nil, r
	case !g.config.RequireLog:
		return func() { _ = q.logCall() }, nil
	}
	if err := q.logCall(); err != nil {
		return nil, g.refuse(actionCall, name, args.Finding{Rule: RuleState, Reason: "the call cannot be logged: " + err.Error()})
	}
	return nil, nil
}

func (q *inquiry) logCall() error {
	q.logDoubt(actionCall)
	return q.reporter.allowed(q.name, q.verdict.Touched, q.overrides)
}

func (q *inquiry) judge(arguments rawjson.Value) *args.Finding {
	if q.name == noticeTool {
		return &noticeFinding
	}
	t := q.catalog.use(q.name)
	if t == nil {
		t = q.newTool(q.name, "")
		unknown := q.catalog.unknown(q.name)
		if t.withheld == nil && (q.has(Pins) || q.has(Capabilities)) && !q.excused(unknown) {
			return &unknown
		}
	}
	if t.withheld != nil {
		return t.withheld
	}
	if arguments.IsSet() && arguments.Kind() != rawjson.Object && (q.has(Schema) || q.has(Arguments)) {
		// Some servers would parse a string as JSON, unchecked.
		return &args.Finding{Rule: RuleSchema, Reason: "the arguments are not an object"}
	}
	var unchecked *args.Finding
	if q.has(Schema) {
		switch f := validate(t, arguments); {
		case f == nil:
		case f.Rule == ruleSchemaUnusable:
			unchecked = f
		case !q.excused(*f):
			return f
		}
	}
	call := q.call(t.derived())
	call.Name = q.name
	q.verdict = q.args().Check(call, arguments)
	q.verdict.Doubt = cmp.Or(q.verdict.Doubt, unchecked)
	if q.verdict.Refused == nil {
		return q.writeBack(t, arguments)
	}
	return q.verdict.Refused
}

func validate(t *tool, arguments rawjson.Value) *args.Finding {
	s, err := t.schema()
	if s != nil {
		err = s.Validate(arguments)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, schema.ErrUnusable):
		return &args.Finding{Rule: ruleSchemaUnusable, Reason: err.Error()}
	}
	return &args.Finding{Rule: RuleSchema, Reason: "the arguments do not match the tool's schema: " + err.Error(), Subject: args.Digest([]byte(arguments.Canonical()))}
}

// checkRequest judges the client's other requests that carry arguments.
func (g *Gateway) checkRequest(method string, params rawjson.Value) *Refusal {
	if g.has(Arguments) {
		q := &inquiry{Gateway: g, name: method}
		r, _ := q.settle(actionRequest, func() *args.Finding {
			q.verdict = q.judgeRequest(params)
			return q.verdict.Refused
		})
		if r != nil {
			return r
		}
		q.logDoubt(actionRequest)
	}
	return g.checkRequestFlow(method, params)
}

func (q *inquiry) judgeRequest(params rawjson.Value) (v args.Verdict) {
	// Neither a prompt nor a resource has a schema, and both only read.
	reader := func() args.Call { return q.call(capability.Derive("get", rawjson.Value{}, policy.ToolRule{})) }
	switch q.name {
	case "prompts/get":
		return q.args().Check(reader(), params.Get("arguments"))
	case "resources/read", "resources/subscribe":
		return q.args().CheckURI(reader(), params.Get("uri").Text())
	case methodListen:
		for uri := range params.Get("notifications").Get("resourceSubscriptions").Items() {
			if v = q.args().CheckURI(reader(), uri.Text()); v.Refused != nil {
				break
			}
		}
	}
	return v
}
