package policy

import (
	"errors"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/rceguard/rceguard/egress"
	"github.com/rceguard/rceguard/internal/pure/entries"
	"github.com/rceguard/rceguard/internal/pure/paths"
	"github.com/rceguard/rceguard/internal/pure/places"
	"github.com/rceguard/rceguard/landlock"
)

// Within returns nil if p lets a server do nothing that outer would not. Otherwise
// the error is [Errors], and names each key of p that goes further. When in doubt
// it says no.
//
// A tier counts only by the defaults that it supplies. Of the runtimes, wasm lies
// within gvisor, and both within native. A variable that outer passes through
// may be set in p.
//
// Within judges text, as the other predicates do. It cannot know that a path
// inside a grant is a link that leads out of it, that a repository keeps its hooks
// in an unusual place, or that a public address is this machine's own.
func (p *Plan) Within(outer *Plan) error {
	if p == nil || outer == nil || p.Landlock.HandledFS == 0 || outer.Landlock.HandledFS == 0 {
		return Errors{{Err: errors.New("only plans from Synthesize can be compared")}}
	}
	c := &comparison{inner: p, outer: outer}
	c.grants()
	c.carveOuts()
	c.bundles()
	c.network()
	c.opened()
	c.environment()

	in, out := &p.Profile, &outer.Profile
	if in.ExecTmp && !out.ExecTmp {
		c.fail("execTmp", "is not set in the outer plan")
	}
	if out.Confidential && !in.Confidential {
		c.fail("confidential", "is set in the outer plan")
	}
	c.limit("memMB", float64(in.MemMB), float64(out.MemMB))
	c.limit("pidMax", float64(in.PidMax), float64(out.PidMax))
	c.limit("cpus", in.CPUs, out.CPUs)
	c.limit("cpuMs", float64(in.CPUMs), float64(out.CPUMs))
	c.limit("timeoutMs", float64(in.TimeoutMs), float64(out.TimeoutMs))
	if order := []Runtime{Native, GVisor, Wasm}; slices.Index(order, in.Runtime) < slices.Index(order, out.Runtime) {
		c.fail("runtime", "%s is weaker than the outer plan's %s", in.Runtime, out.Runtime)
	}
	c.toolRules()
	if c.errs == nil {
		return nil
	}
	return c.errs
}

// A comparison collects the ways in which one plan goes beyond another.
type comparison struct {
	checker
	inner, outer *Plan
}

func (c *comparison) grants() {
	in := &c.inner.Profile
	check := func(key string, grants []string, right landlock.Access) {
		for _, grant := range grants {
			// A tier's programs stay in the list when they are denied.
			if !c.outer.Landlock.Allows(grant, right) && !paths.BeneathAny(in.Deny, grant) {
				c.fail(key, "%.200q is not granted in this way by the outer plan", grant)
			} else if right == landlock.WriteFile && c.outer.Profile.Protect == nil && !c.ordinary(grant) {
				c.fail(key, "%.200q may be among the files that the outer plan protects in a project", grant)
			}
		}
	}
	check("fsReadOnly", in.ReadOnly, landlock.ReadFile)
	check("fsWritable", in.Writable, landlock.WriteFile)
	check("fsCreate", in.Create, landlock.WriteFile)
	check("exec", in.Exec, landlock.Execute)
	check("unixSockets", in.UnixSockets, landlock.ResolveUnix)
}

// ordinary reports whether a writable grant can be reached from one of the outer
// plan's without passing a name that is protected by default. To name such a path
// in a profile lifts its protection.
func (c *comparison) ordinary(grant string) bool {
	var nearest string
	for _, dir := range c.outer.Profile.writes() {
		if paths.CleanBeneath(dir, grant) && len(dir) > len(nearest) {
			nearest = dir
		}
	}
	rest := paths.SameName(grant[len(nearest):])
	lifts := func(name string) bool {
		return strings.Contains("/"+rest+"/", "/"+name+"/") || path.Base(rest) == path.Dir(name)
	}
	return rest == "" || path.Base(nearest) != ".git" && !slices.ContainsFunc(append([]string{".git", ".gitmodules", "head"}, places.CommandFiles...), lifts)
}

// carveOuts checks that what the outer plan takes out of its grants stays out.
func (c *comparison) carveOuts() {
	in, out := c.inner, c.outer
	for _, dir := range out.Profile.Deny {
		if c.reaches(dir, ^landlock.Access(0), func(p *Plan, at string) bool { return p.denies(at) }) {
			c.fail("fsDeny", "must hold %.200q, which the outer plan denies", dir)
		}
	}
	for _, dir := range out.protected() {
		if c.reaches(dir, landlock.MakeReg, func(p *Plan, at string) bool { return p.denies(at) || p.protects(at) }) {
			c.fail("fsProtect", "must hold %.200q, which the outer plan protects", dir)
		}
	}
	if out.Profile.Protect == nil && in.Profile.Protect != nil && len(in.Profile.writes()) > 0 {
		c.fail("fsProtect", "turns off the protection of projects, which the outer plan has; leave the key out")
	}
}

// reaches reports whether an inner rule with one of the rights leads to a part of
// dir that is closed in the outer plan only.
func (c *comparison) reaches(dir string, rights landlock.Access, closed func(*Plan, string) bool) bool {
	folded := paths.SameName(dir)
	return slices.ContainsFunc(c.inner.Landlock.Paths, func(rule landlock.PathRule) bool {
		if rule.Access&rights == 0 || !paths.Overlap(folded, paths.SameName(rule.Path)) {
			return false
		}
		// The deeper of the two, as the rule spells it.
		names := strings.Split(dir, "/")
		copy(names, strings.Split(strings.TrimSuffix(rule.Path, "/"), "/"))
		shared := strings.Join(names, "/")
		if paths.Beneath(shared, rule.Path) {
			shared = rule.Path
		}
		return closed(c.outer, shared) && !closed(c.inner, shared)
	})
}

// bundles cannot see what a bundle grants, so with one every carve-out must stay.
func (c *comparison) bundles() {
	in, out := &c.inner.Profile, &c.outer.Profile
	dropped := func(from, kept []string) bool {
		return slices.ContainsFunc(from, func(dir string) bool { return !paths.BeneathAny(kept, dir) })
	}
	for _, name := range in.Bundles {
		if !slices.Contains(out.Bundles, name) {
			c.fail("bundles", "%q is not in the outer plan", name)
		}
	}
	if len(in.Bundles) > 0 && (dropped(out.Deny, in.Deny) || dropped(out.Protect, slices.Concat(in.Deny, in.Protect)) || out.Protect == nil && in.Protect != nil) {
		c.fail("bundles", "may grant what the outer plan denies or protects; keep its fsDeny and fsProtect")
	}
}

func (c *comparison) network() {
	top := entries.Of(c.outer.Egress, c.outer.Profile.EgressMode)
	if c.inner.Profile.EgressMode == egress.AuditOnly && !entries.Covered(top, entries.AnyPublic) {
		c.fail("egressMode", "audit-only lets any public host through, and the outer plan does not")
	}
	for _, entry := range c.inner.Egress.Entries() {
		if !entries.Covered(top, entry) {
			c.fail("egressAllowlist", "%q is not allowed by the outer plan", entry)
		}
	}
	for _, port := range c.inner.Profile.Publish {
		if !slices.Contains(c.outer.Profile.Publish, port) {
			c.fail("publish", "%d is not published by the outer plan", port)
		}
	}
}

// environment quotes names only, since a value may be a secret.
func (c *comparison) environment() {
	if c.inner.Fingerprint == c.outer.Fingerprint && len(c.inner.Withheld)+len(c.outer.Withheld) > 0 && slices.Equal(c.inner.variables(), c.outer.variables()) {
		return // one was stored without its values, which the fingerprint vouches for
	}
	has := func(entry string) bool {
		_, found := slices.BinarySearch(c.outer.Profile.Env, entry)
		return found
	}
	for _, entry := range slices.Concat(c.inner.Profile.Env, c.inner.Withheld) {
		if name, _, _ := strings.Cut(entry, "="); !has(entry) && !has(name) {
			c.fail("env", "%.80s is not passed through, or set to the same value, by the outer plan", name)
		}
	}
}

// variables returns the plan's env, with each value cut off after its "=".
func (p *Plan) variables() []string {
	var list []string
	for _, entry := range p.Profile.Env {
		list = append(list, strings.SplitAfter(entry, "=")[0])
	}
	for _, name := range p.Withheld {
		list = append(list, name+"=")
	}
	return sortedSet(list)
}

// limit takes zero for no limit.
func (c *comparison) limit(key string, inner, outer float64) {
	if outer != 0 && (inner == 0 || inner > outer) {
		c.fail(key, "must be set, and at most the outer plan's %.13g", outer)
	}
}

// toolRules lets the inner plan hide a tool, or give it less time or a sandbox. The rest
// of a rule has no order, and must be the same.
func (c *comparison) toolRules() {
	ruleOf := func(p *Plan, name string) ToolRule {
		rule, own := p.Profile.Tools[name]
		if !own {
			rule = p.Profile.Tools["*"]
		}
		if len(rule.Arguments) == 0 {
			rule.Arguments = nil
		}
		return rule
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(c.inner.Profile.Tools)), maps.Keys(c.outer.Profile.Tools))
	for _, name := range sortedSet(names) {
		in, out, field := ruleOf(c.inner, name), ruleOf(c.outer, name), member("tools", name)
		switch {
		case in.Hide:
		case out.Hide:
			c.fail(field, "is hidden by the outer plan")
		default:
			c.limit(field+".timeoutMs", float64(in.TimeoutMs), float64(out.TimeoutMs))
			in.Confidential = in.Confidential && out.Confidential // to mark more is to allow less
			if out.Sandbox == nil && in.Sandbox != nil && in.Sandbox.Module == "" {
				in.Sandbox = nil // which can only narrow
			}
			if in.TimeoutMs = out.TimeoutMs; !reflect.DeepEqual(in, out) {
				c.fail(field, "is checked in another way than under the outer plan")
			}
		}
	}
}
