package gateway

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rceguard/rceguard/audit"
	"github.com/rceguard/rceguard/gateway/internal/args"
	"github.com/rceguard/rceguard/gateway/internal/rawjson"
	"github.com/rceguard/rceguard/internal/disk/marks"
	"github.com/rceguard/rceguard/internal/disk/store"
	"github.com/rceguard/rceguard/internal/machine/reach"
	"github.com/rceguard/rceguard/internal/pure/flows"
	"github.com/rceguard/rceguard/policy"
)

// announce tells the client's other gateways what the server can reach.
func (g *Gateway) announce(plan *policy.Plan) error {
	if !g.has(Flows) {
		return nil
	}
	g.announcing.Lock()
	defer g.announcing.Unlock()
	self := g.reach(plan)
	if err := g.client.Announce(self); err != nil && (self.Confidential || g.client.Watched()) {
		return fmt.Errorf("the client's marks cannot be kept: %w", err)
	}
	return nil
}

// reach says what the server can reach under plan, and under all that widens its sandbox.
func (g *Gateway) reach(plan *policy.Plan) flows.Server {
	s := reach.Of(g.config.Server, plan.Profile)
	if g.hooks.Granted != nil {
		for _, p := range g.hooks.Granted() {
			more := reach.Of(s.Name, p)
			s.Out, s.Reads, s.Writes = cmp.Or(s.Out, more.Out), append(s.Reads, more.Reads...), append(s.Writes, more.Writes...)
		}
	}
	if now, err := g.shared.load(); err == nil {
		for _, o := range now.overrides {
			switch o.Rule {
			case RuleRead:
				s.Reads = append(s.Reads, o.Subject)
			case RuleWrite:
				s.Writes = append(s.Writes, o.Subject)
			case RuleEgress, RuleSocket:
				s.Out = reach.Network
			}
		}
	}
	s.Reads, s.Writes = realPaths(s.Reads), realPaths(s.Writes)
	switch {
	case g.config.Remote:
		s.Out, s.Reads, s.Writes = "it is not on this machine", nil, nil
	case !g.config.Sandboxed:
		s.Out = "no sandbox holds it"
	}
	return s
}

func realPaths(paths []string) []string {
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	for i, path := range paths {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			paths[i] = filepath.ToSlash(real)
		}
	}
	return paths
}

// checkFlow refuses a request that could carry off what the client had from a
// confidential server. If it passes, and its answer will be confidential, the
// client is marked now, ahead of any progress or result.
func (q *inquiry) checkFlow(callsTool bool) *args.Finding {
	if !q.has(Flows) || !q.client.Watched() {
		return nil
	}
	var t *tool
	if callsTool {
		if t, _ = q.catalog.lookup(q.name); t == nil {
			t = q.newTool(q.name, "")
		}
	}
	f, err := q.judgeFlow(t)
	if err != nil {
		return &args.Finding{Rule: RuleState, Reason: "the client's marks cannot be kept: " + err.Error()}
	}
	return f
}

func (q *inquiry) judgeFlow(t *tool) (found *args.Finding, err error) {
	marked, err := q.client.Marks()
	if err != nil {
		return nil, err
	}
	others, err := q.client.Servers()
	if err != nil {
		return nil, err
	}
	self := q.reach(q.plan())
	if way := flows.WayOut(self, others); way != "" {
		finding := func(sources ...string) args.Finding {
			subject := strings.Join(sources, ", ")
			return args.Finding{Rule: RuleFlow, Subject: subject, Reason: "this client has had confidential data from " + subject + ", and this server could carry it out, since " + way}
		}
		sources := slices.DeleteFunc(slices.Clone(marked), func(name string) bool {
			return name == self.Name && !t.sends() || q.excused(finding(name))
		})
		if f := finding(sources...); len(sources) > 0 && !q.excused(f) {
			if found = &f; !q.config.Monitor {
				return found, nil
			}
		}
	}
	sources := flows.Sources(self, others)
	if q.plan().Profile.Confidential || t != nil && t.rule.Confidential {
		sources = append(sources, self.Name)
	}
	for _, name := range sources {
		if !slices.Contains(marked, name) {
			if err := q.client.Mark(name); err != nil {
				return nil, err
			}
			q.reporter.notice(actionCall, q.name, args.Finding{Rule: RuleFlow, Reason: "from now on this client holds confidential data from " + name})
		}
	}
	return found, nil
}

// checkRequestFlow is checkFlow for the other requests that carry the model's words.
func (g *Gateway) checkRequestFlow(method string, params rawjson.Value) *Refusal {
	switch method {
	case methodListen:
		if uris := params.Get("notifications").Get("resourceSubscriptions"); len(slices.Collect(uris.Items())) == 0 {
			break
		}
		fallthrough
	case "prompts/get", "resources/read", "resources/subscribe", "completion/complete":
		q := &inquiry{Gateway: g, name: method}
		r, _ := q.settle(actionRequest, func() *args.Finding { return q.checkFlow(false) })
		return r
	}
	return nil
}

// sends reports whether a call may pass its arguments on to somebody else.
func (t *tool) sends() bool {
	if t == nil {
		return false
	}
	definition, _ := rawjson.Parse([]byte(t.definition)) // a tool that was never listed has none
	return t.derived().Sends(definition)
}

// ClearMarks forgets that a client, named as in [Config.Client], has used
// confidential servers. Call it when the model's context is empty again.
func (s State) ClearMarks(client string) error {
	return s.change(func(*store.Store) (audit.Entry, error) {
		c, err := marks.Open(s.Dir, client)
		if err == nil {
			err = c.Clear()
		}
		return audit.Entry{ServerID: "operator", Action: "approve", Verdict: audit.Info, Meta: map[string]any{"clearMarks": client}}, err
	})
}
