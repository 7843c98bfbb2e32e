// Package inner holds what package guard needs of packages enforce and gateway, and
// no host does. Whatever those two export must stay for ever, and this may change.
package inner

import (
	"context"
	"io"
	"time"

	"github.com/rceguard/rceguard/internal/machine/fsview"
	"github.com/rceguard/rceguard/policy"
)

// A Part is embedded in a public type, under a name that is not exported. Only
// [Of] reaches what is in it.
type Part[T any] struct{ value T }

func (p *Part[T]) part() *T { return &p.value }

// Of returns the part that whole embeds.
func Of[T any](whole interface{ part() *T }) *T { return whole.part() }

// Box is the part of an enforce.Box.
type Box struct {
	// Files is the plan as resolved on this machine, or nil.
	Files *fsview.View
	// Flush waits until OnEvent has seen every event so far, or giveUp is closed.
	Flush func(giveUp <-chan struct{})
}

// Gateway is the part of a gateway.Gateway.
type Gateway struct {
	// Idle reports whether no request waits for its reply, so that another process
	// could take the server's place. A request counts from before it is written.
	Idle func() bool
	// Announce tells the client's other gateways that [Hooks.Granted] has changed.
	Announce func() error
}

// Hooks is the part of a gateway.Config. Each may be nil.
type Hooks struct {
	// Remedy returns the command with which the operator can allow a refusal, or "",
	// and what to warn of before it.
	Remedy func(Refusal) (command, warning string)
	// OnFailure gets each reply that tells of a failure. A note that it returns is
	// added after what the server said. The server's later messages wait for it.
	OnFailure func(Failure) (note string)
	// Instance starts another process of the server, for a tool's rule that has a sandbox,
	// and repeats the client's handshake to it. It is killed when ctx ends. Close ends its
	// input and waits for it. Without Instance such a rule is an error.
	Instance func(ctx context.Context, rule string) (io.ReadWriteCloser, error)
	// Granted returns what the server's sandbox holds, or is about to. That can be more than
	// the Plan and the overrides: what was allowed once, or has been revoked since the start.
	Granted func() []policy.Profile
}

// A Refusal has the fields of a gateway.Refusal that decide its remedy.
type Refusal struct{ Rule, Tool, Subject, Event string }

// A Failure is a reply in which the server says that it could not do as asked.
type Failure struct {
	// Text is the start of what the server said.
	Text string
	// Sent is when the request was passed on.
	Sent time.Time
	// Unmarked is set if the reply claims success, and only starts like an error.
	Unmarked bool
}
