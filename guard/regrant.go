package guard

import (
	"errors"
	"slices"
	"time"

	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/policy"
)

// idleEvery is how often a restart that waits looks for a pause between calls.
const idleEvery = 50 * time.Millisecond

// A change is a new profile that waits for its restart.
type change struct {
	run  *run
	plan *policy.Plan // the gateway's
}

// SetProfile holds the server to another profile, and keeps its client connected.
//
// A change of hosts alone is made in the running sandbox. For any other, the server
// is started again and the client's handshake is repeated to it, so it loses what it
// kept only in memory. No call is cut short for that: if one is in progress, SetProfile
// returns, and the restart comes at the first moment when none is.
//
// If the profile cannot be prepared, the server runs on under the one it had.
func (s *Server) SetProfile(p policy.Profile) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	now := s.link.current.Load()
	if s.link.closed.Load() || now.hasEnded() {
		return errors.New("the server has ended")
	}
	c := *s.config.Load()
	if c.unfetched != nil {
		c = *c.unfetched
	}
	c.Profile = p
	next, err := s.newRun(c, now.answers.carried())
	if err != nil {
		return err
	}
	plan, err := policy.Synthesize(next.config.Profile)
	before := s.newest.Swap(next.Process)
	if err == nil {
		err = s.gateway.SetPlan(plan)
	}
	if err != nil {
		s.newest.Store(before)
		return errors.Join(err, next.release())
	}
	s.config.Store(&c)
	s.dropChange()
	sameProgram := now.remote == nil && slices.Equal(now.config.Command, next.config.Command) && now.config.Release() == next.config.Release()
	if sameProgram && differOnlyInHosts(now.plan, next.plan) && now.answers.setHosts(next.plan) == nil {
		s.announce()
		return next.release()
	}
	s.change = &change{next, plan}
	return s.tryChange()
}

func differOnlyInHosts(a, b *policy.Plan) bool {
	rest := func(p policy.Profile) string {
		p.Egress, p.EgressMode = []string{}, ""
		text, _ := p.MarshalJSON() // a Plan's profile has been marshalled before
		return string(text)
	}
	return rest(a.Profile) == rest(b.Profile)
}

// tryChange restarts the server now, or looks again soon. The caller holds changing.
func (s *Server) tryChange() error {
	c := s.change
	if c == nil || s.link.closed.Load() {
		return nil
	}
	if idle := inner.Of(s.gateway).Idle; idle() && s.link.hold() {
		defer func() { <-s.link.writing }()
		if idle() && !s.link.current.Load().hasEnded() {
			s.change = nil
			c.run.say("restarting the server under its new profile")
			// The old process may have listed its tools since the plan was first set.
			return s.link.replace(c.run, func() { _ = s.gateway.SetPlan(c.plan) })
		}
	}
	time.AfterFunc(idleEvery, func() {
		s.changing.Lock()
		defer s.changing.Unlock()
		if s.change != c {
			return
		}
		if err := s.tryChange(); err != nil {
			c.run.say("the restart failed: " + err.Error())
		}
	})
	return nil
}

func (s *Server) dropChange() {
	if s.change != nil {
		_ = s.change.run.release() // it never ran
		s.change = nil
	}
}
