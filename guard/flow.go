package guard

import (
	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/policy"
)

// granted is the gateway's Granted. Flow control goes by what the kernel allows.
func (s *Server) granted() []policy.Profile {
	all := []policy.Profile{s.newest.Load().plan.Profile}
	if r := s.run(); !r.retired.Load() {
		all = append(all, r.answers.granted())
	}
	return all
}

// announce follows each change to a running sandbox.
func (s *Server) announce() {
	if s.link.closed.Load() {
		return
	}
	if err := inner.Of(s.gateway).Announce(); err != nil {
		s.run().say("warning: " + err.Error())
	}
}
