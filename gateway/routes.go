package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rceguard/rceguard/gateway/internal/args"
	"github.com/rceguard/rceguard/gateway/internal/rawjson"
	"github.com/rceguard/rceguard/gateway/internal/relay"
	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/policy"
)

// A route is one sandbox of a plan's. Tools whose sandboxes are the same share it.
type route struct {
	rule    string // the name of one rule that has it
	fresh   bool
	limit   time.Duration
	retired atomic.Bool // its plan has been replaced
}

// routesOf returns the route of each rule, which is nil for one without a sandbox.
func (g *Gateway) routesOf(plan *policy.Plan) (map[string]*route, error) {
	routes, same := map[string]*route{}, map[string]*route{}
	for _, name := range slices.Sorted(maps.Keys(plan.Profile.Tools)) {
		rule := plan.Profile.Tools[name]
		s := rule.Sandbox
		if routes[name] = nil; s == nil {
			continue
		}
		if g.hooks.Instance == nil {
			return nil, fmt.Errorf("the tool %q has a sandbox of its own, which a gateway alone cannot start; use guard.Start, or take \"sandbox\" out of its rule", name)
		}
		text, _ := json.Marshal(s) // a Plan has been marshalled before
		if same[string(text)] == nil {
			same[string(text)] = &route{rule: name, fresh: s.Fresh, limit: time.Duration(s.TimeoutMs) * time.Millisecond}
		}
		routes[name] = same[string(text)]
	}
	return routes, nil
}

func (g *Gateway) routeFor(tool string) *route {
	routes := g.grant.Load().routes
	if r, own := routes[tool]; own {
		return r
	}
	return routes["*"]
}

// retire ends the instances of a plan that has been replaced, each after its calls.
func (g *Gateway) retire(routes map[string]*route) {
	for _, r := range routes {
		if r != nil {
			r.retired.Store(true)
		}
	}
	if c := g.relaying.Load(); c != nil {
		c.pool.sweep()
	}
}

func (c *conversation) newPool(ctx context.Context) *pool {
	return &pool{ctx: ctx, start: c.startInstance, slots: make(chan struct{}, maxFresh), next: map[*route]*instance{}, all: map[*instance]bool{}}
}

// warm starts the instances that the tools just listed will need.
func (c *conversation) warm(meta [][]byte) {
	for _, r := range c.grant.Load().routes {
		if r != nil {
			c.pool.warm(r, meta)
		}
	}
}

func (c *conversation) startInstance(in *instance, meta [][]byte) (closeConn func(), _ error) {
	defer time.AfterFunc(2*listTimeout, func() { in.kill(errors.New("it was not ready in time")) }).Stop()
	conn, err := c.hooks.Instance(in.life, in.route.rule)
	if err != nil {
		return func() {}, err
	}
	peer := c.relay.Attach(in.life, in.kill, conn, in.route.fresh)
	c.pool.mu.Lock()
	in.peer = peer
	c.pool.mu.Unlock()
	return func() {
		if err := conn.Close(); err != nil {
			c.reporter.say("warning: clean-up: %v", err)
		}
	}, in.list(meta)
}

// list reads the instance's definitions. It pins nothing.
func (in *instance) list(meta [][]byte) error {
	tools := map[string]string{}
	var at cursor
	for range maxPages {
		result, err := in.peer.Ask(methodListTools, listParams(meta, at), listTimeout)
		if err != nil {
			return err
		}
		for definition := range result.Get("tools").Items() {
			if len(tools) >= maxTools || len(definition.Raw()) > maxDefinition {
				continue
			}
			name, text := definition.Get("name").Text(), definition.Canonical()
			if twin, listed := tools[name]; listed && !sameMeaning(twin, text) {
				text = ""
			}
			tools[name] = text
		}
		if at = cursorOf(result.Get("nextCursor")); at.text == "" {
			break
		}
	}
	in.tools = tools
	return nil
}

// definition returns what the instance says that a tool is, or "".
func (in *instance) definition(name string, meta [][]byte, want string) string {
	in.listing.Lock()
	defer in.listing.Unlock()
	// The server's own may have changed, and been approved, since this one listed.
	if (in.peer.Stale() || !sameMeaning(in.tools[name], want)) && in.list(meta) != nil {
		return ""
	}
	return in.tools[name]
}

// divert sends a call that has passed the checks to its tool's own sandbox, if it has one.
func (c *conversation) divert(m *relay.Message, req *request, v *relay.Verdict) *Refusal {
	r := c.routeFor(req.name)
	if req.routed = r != nil; !req.routed {
		return nil
	}
	// These hold in monitor mode too, like the sandbox.
	refusal := func(rule, reason string) *Refusal {
		return c.reporter.refusal(actionCall, req.name, args.Finding{Rule: rule, Reason: reason})
	}
	if !m.ID.IsSet() || m.Params.Get("task").IsSet() {
		return refusal(RuleCapability, "this tool runs in a sandbox of its own, and must be called as a plain request, not as a task or a notification")
	}
	id, meta, to := bytes.Clone(m.ID.Raw()), metaOf(m), *req
	pinned, _ := c.catalog.lookup(req.name)
	v.Divert = &relay.Diversion{Limit: r.limit, Find: func(ctx context.Context) (*relay.Peer, func(), error) {
		in, release, err := c.pool.take(ctx, r, meta)
		if err != nil {
			return nil, nil, errors.New(c.screen().Line([]byte(err.Error())))
		}
		if pinned != nil && sameMeaning(in.definition(to.name, meta, pinned.definition), pinned.definition) {
			return in.peer, release, nil
		}
		release()
		parsed, _ := rawjson.Parse(id)
		return nil, nil, relay.Answer(c.reporter.refusal(actionCall, to.name, args.Finding{
			Rule:   RuleToolInvalid,
			Reason: "in its own sandbox the server does not offer this tool as it was pinned; build the module from the same source, or widen the tool's \"sandbox\" to what the server needs in order to offer it",
		}).reply(parsed, to))
	}}
	return nil
}

// broadcast repeats to the instances what the client has said to the server for the
// whole session. Those that start later get it with the handshake.
func (c *conversation) broadcast(m *relay.Message) {
	if m.Method != "notifications/roots/list_changed" && m.Method != "logging/setLevel" {
		return
	}
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	for in := range c.pool.all {
		switch method, peer := m.Method, in.peer; {
		case peer == nil:
		case !m.ID.IsSet():
			peer.Send(m.Body.Raw())
		case m.Params.IsSet():
			params := bytes.Clone(m.Params.Raw())
			go func() { _, _ = peer.Ask(method, params, listTimeout) }() // the server's reply stands for all
		}
	}
}

// routedNote explains a failure that reads like a refusal by a tool's own sandbox.
func routedNote(f inner.Failure) string {
	text := strings.ToLower(f.Text)
	if f.Unmarked || !slices.ContainsFunc([]string{"permission denied", "not permitted", "read-only file", "unreachable", "no such host", "enotfound"}, func(sign string) bool {
		return strings.Contains(text, sign)
	}) {
		return ""
	}
	return `rceguard: this may have failed because the tool has a sandbox of its own. Only the operator can widen it, in the profile's "tools".`
}
