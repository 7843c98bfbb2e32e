package guard

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rceguard/rceguard/audit"
	"github.com/rceguard/rceguard/egress"
	"github.com/rceguard/rceguard/gateway"
	"github.com/rceguard/rceguard/internal/disk/store"
	"github.com/rceguard/rceguard/internal/launch/grant"
	"github.com/rceguard/rceguard/internal/pure/paths"
	"github.com/rceguard/rceguard/landlock"
	"github.com/rceguard/rceguard/policy"
	"github.com/rceguard/rceguard/policy/enforce"
)

// An allowance is something that was allowed once, and needed a new sandbox.
type allowance struct {
	tool, rule, subject string
	grant               gateway.Grant // in the sandbox
	spent               bool          // the gateway has let it through
}

// answers carries out what the host says to one Server's refusals.
type answers struct {
	process *Process

	mu      sync.Mutex
	once    []*allowance // that this sandbox was started with
	next    []*allowance // for the next one
	restart bool
	listed  policy.Profile // has the running sandbox's own hosts
	hosts   []string       // added to those
}

// appeal is the gateway's OnRefusal.
func (a *answers) appeal(r *Refusal) bool {
	if a.spend(r) {
		return true
	}
	a.process.addGrant(r)
	return a.process.asker.ask(r)
}

func (a *answers) spend(r *Refusal) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, o := range a.once {
		if !o.spent && o.tool != "" && o.tool == r.Tool && o.rule == r.Rule && o.subject == r.Subject {
			o.spent = true
			return true
		}
	}
	return false
}

// obey reports whether what r refused can go ahead in this run.
func (a *answers) obey(r Refusal, answer Answer) bool {
	if err := a.record(r, answer); err != nil {
		a.process.say("warning: it stays refused: " + err.Error())
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.grantNow(r) {
		return true
	}
	if a.restart = true; answer == AllowOnce {
		a.next = append(a.next, &allowance{tool: r.Tool, rule: r.Rule, subject: r.Subject, grant: r.Grant})
	}
	return false
}

// record logs an answer, and saves it if it is to last.
func (a *answers) record(r Refusal, answer Answer) error {
	p := a.process
	if answer == AllowOnce {
		meta := map[string]any{"once": true, "event": r.Event, "tool": r.Tool, "rule": r.Rule, "subject": r.Subject, "grant": r.Grant.Value}
		if _, err := p.log.Fold(audit.Entry{Action: "override", Verdict: audit.Allow, Meta: meta}); p.config.RequireLog {
			return err
		}
		return nil
	}
	if rule := grant.Rule(r.Grant.Key); rule != "" && (r.Tool == "" || rule != r.Rule || r.Grant.Value != r.Subject) {
		// The gateway keeps to a new file, while the sandbox may need its directory.
		sandbox := r
		sandbox.Tool, sandbox.Rule, sandbox.Subject = "", rule, r.Grant.Value
		if _, err := p.config.State().AddOverride(&sandbox, 0); err != nil || r.Tool == "" {
			return err
		}
	}
	_, err := p.config.State().AddOverride(&r, 0)
	return err
}

// grantNow reports whether the running sandbox has r's Grant, after adding it if it can.
func (a *answers) grantNow(r Refusal) bool {
	p := a.process
	waived := p.config.Sandbox.Without
	switch {
	case p.box == nil || r.Grant.Key == "":
		return true
	case r.Rule == gateway.RuleEgress:
		a.hosts = append(a.hosts, r.Grant.Value)
		return slices.Contains(waived, enforce.Network) || a.listHosts(a.listed) == nil
	case r.Tool == "":
		return false
	}
	right := map[string]landlock.Access{
		gateway.RuleRead: landlock.ReadFile, gateway.RuleWrite: landlock.WriteFile, gateway.RuleProgram: landlock.Execute,
	}[r.Rule]
	return slices.Contains(waived, enforce.Files) || p.view() != nil && p.view().Allows(r.Subject, right)
}

// setHosts gives the running sandbox the hosts of plan, which differs from its own in nothing else.
func (a *answers) setHosts(plan *policy.Plan) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if p := a.process; p.box != nil && !slices.Contains(p.config.Sandbox.Without, enforce.Network) {
		if err := a.listHosts(plan.Profile); err != nil {
			return err
		}
	}
	a.listed = plan.Profile
	a.process.recorder.SetHosts(plan.Egress)
	return nil
}

func (a *answers) listHosts(p policy.Profile) error {
	list, err := egress.Parse(slices.Concat(p.Egress, a.hosts))
	if err != nil {
		return err
	}
	return a.process.box.SetEgress(list, p.EgressMode)
}

// granted returns the profile that the running sandbox has now.
func (a *answers) granted() policy.Profile {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.listed
	p.Egress = slices.Concat(p.Egress, a.hosts)
	return p
}

func (a *answers) waiting() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.restart
}

// carried returns what the next run is allowed once. A call can need several
// grants and meets them one by one, so a restart for one keeps the others.
func (a *answers) carried() []*allowance {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.restart {
		return nil
	}
	var all []*allowance
	for _, o := range slices.Concat(a.once, a.next) {
		all = append(all, new(*o))
	}
	return all
}

// widen grants in the sandbox what the overrides allow. Otherwise a call would
// pass the gateway only to be refused by the kernel.
func widen(p policy.Profile, overrides []store.Override, say func(string)) policy.Profile {
	for _, o := range overrides {
		if !grant.Needed(o.Rule, o.Subject) || o.Expired(time.Now()) {
			continue
		}
		wider, err := grant.With(p, o.Rule, o.Subject)
		if err == nil {
			p = wider
		} else if o.Rule != gateway.RuleWrite || !paths.BeneathAny(slices.Concat(p.Writable, p.Create), o.Subject) {
			say(fmt.Sprintf("warning: override %s is not granted in the sandbox: %v", o.ID, err))
		}
	}
	return p
}
