// Package registered turns what "rceguard serve" registered into a running
// server, and keeps that server under the egress policy last injected for it.
package registered

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/rceguard/rceguard/audit"
	"github.com/rceguard/rceguard/cmd/rceguard/internal/ceiling"
	"github.com/rceguard/rceguard/egress"
	"github.com/rceguard/rceguard/internal/disk/store"
	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/internal/machine/journal"
	"github.com/rceguard/rceguard/policy"
	"github.com/rceguard/rceguard/policy/enforce"
)

// pollEvery is how often a running guard asks whether the store has changed.
const pollEvery = 100 * time.Millisecond

// A Server is a registered server.
type Server struct {
	store.Registration
	Profile policy.Profile // with the egress policy that was in force when it was loaded

	store   *store.Store
	ceiling *ceiling.Ceiling
}

// Load returns the server that was registered under handle.
func Load(handle string) (*Server, error) {
	db, err := store.Open()
	if err != nil {
		return nil, err
	}
	r, err := db.Registration(handle)
	if err != nil {
		return nil, err
	}
	s := &Server{Registration: r, store: db}
	var top policy.Profile
	if err := errors.Join(json.Unmarshal(r.Profile, &s.Profile), json.Unmarshal(r.Ceiling, &top)); err != nil {
		return nil, fmt.Errorf("the registration of %s is damaged: %w", handle, err)
	}
	// An empty list must stay empty: nil would ask for the tier's default.
	s.Profile.Egress, s.Profile.EgressMode = append([]string{}, r.Egress.Allowlist...), r.Egress.Mode
	if s.ceiling, err = ceiling.New(top); err != nil {
		return nil, fmt.Errorf("the ceiling under which %s was registered: %w", handle, err)
	}
	return s, nil
}

// Argv returns the registered command.
func (s *Server) Argv() []string { return append([]string{s.Binary}, s.Args...) }

// Attach must be called before the server starts. It holds the box's files
// to the ceiling, since links may have changed after registration, and applies
// each injected egress policy until stop is called. If a policy cannot be
// applied, or with requireLog cannot be logged, the server is killed.
func (s *Server) Attach(box *enforce.Box, requireLog bool) (stop func(), err error) {
	log := &journal.Writer{Server: s.ServerID, Handle: s.Handle}
	defer func() {
		if err != nil {
			_, _ = log.Append(audit.Entry{Action: "start", Verdict: audit.Block, Reason: err.Error()})
			_ = log.Close()
		}
	}()
	if err := s.ceiling.CheckFiles(inner.Of(box).Files, s.Dir); err != nil {
		return nil, err
	}
	f := &follower{Server: s, box: box, log: log, requireLog: requireLog, applied: s.Egress.Generation}
	if f.watcher, err = s.store.Watch(); err != nil {
		return nil, err
	}
	if f.presence, err = s.store.Announce(s.Handle); err != nil {
		return nil, errors.Join(err, f.watcher.Close())
	}
	_ = f.presence.Applied(f.applied) // failing that, an injector is told that it is pending
	if err := f.catchUp(); err != nil {
		f.close()
		return nil, err
	}
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		f.follow(quit)
	}()
	return func() {
		close(quit)
		<-done
		f.close()
		_ = log.Close()
	}, nil
}

type follower struct {
	*Server
	box        *enforce.Box
	log        *journal.Writer
	requireLog bool
	watcher    *store.Watcher
	presence   *store.Presence
	applied    uint64 // the generation in force
}

func (f *follower) follow(quit <-chan struct{}) {
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	for {
		select {
		case <-quit:
			return
		case <-tick.C:
		}
		if err := f.catchUp(); err != nil {
			_, _ = f.log.Append(audit.Entry{
				Action: "egress-policy", Verdict: audit.Block,
				Reason: "the server is stopped, as its policy cannot be followed: " + err.Error(),
			})
			_ = f.box.Close() // Wait reports how that went
			return
		}
	}
}

func (f *follower) catchUp() error {
	if !f.watcher.Changed() {
		return nil
	}
	r, err := f.store.Registration(f.Handle)
	if err != nil {
		return err
	}
	if !r.Registered.Equal(f.Registered) {
		return errors.New("the registration was removed")
	}
	if r.Egress.Generation == f.applied {
		return nil
	}
	list, err := egress.Parse(r.Egress.Allowlist)
	if err != nil {
		return err
	}
	if err := f.box.SetEgress(list, r.Egress.Mode); err != nil {
		return fmt.Errorf("apply the injected egress policy: %w", err)
	}
	f.applied = r.Egress.Generation
	_, err = f.log.Append(audit.Entry{
		Action: "egress-policy", Verdict: audit.Info, Reason: "the injected policy is in force",
		Meta: map[string]any{"allowlist": r.Egress.Allowlist, "mode": string(r.Egress.Mode)},
	})
	if err != nil && f.requireLog {
		return fmt.Errorf("log the injected egress policy: %w", err)
	}
	_ = f.presence.Applied(f.applied)
	return nil
}

func (f *follower) close() {
	_ = f.presence.Close()
	_ = f.watcher.Close()
}
