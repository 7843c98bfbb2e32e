// Package gateway checks the conversation between an MCP client and a server.
//
// The kernel cannot see that an argument is an attack, that a description holds
// orders for the model, or that a reply holds a key. Make a [Gateway] with [New],
// and call [Gateway.Start] with the server's command, best one from package
// enforce. It returns the connection to give your client. Whatever passes the
// checks is forwarded byte for byte. Package guard sets up both for you.
//
// # Checks alone
//
// A host with a transport of its own calls [Gateway.CheckTools],
// [Gateway.CheckCall] and [Gateway.CheckResult] instead.
//
// # State
//
// Pinned tools, overrides and canaries are kept in $MCP_RCE_GUARD_HOME, by
// default ~/.mcp-rce-guard, and shared by all of a user's gateways. [State] changes
// them, as do "rceguard approve" and "rceguard override". No message can.
//
// # Limits
//
// The gateway judges what a call says, not what the server then does, so it is
// no substitute for confinement. The check for prompt injection is a heuristic.
// docs/gateway.md in this module lists the rules and what gets past them.
package gateway

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rceguard/rceguard/audit"
	"github.com/rceguard/rceguard/canary"
	"github.com/rceguard/rceguard/internal/disk/marks"
	"github.com/rceguard/rceguard/internal/disk/store"
	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/policy"
)

// A Layer is a check that can be switched off.
type Layer string

// The layers.
const (
	Capabilities Layer = "capabilities" // the profile's hidden tools and capability lists
	Schema       Layer = "schema"       // arguments match the tool's input schema
	Arguments    Layer = "arguments"    // paths, URLs, commands and the rest stay within the grant
	Redaction    Layer = "redaction"    // credentials are taken out of what the server says
	Sanitize     Layer = "sanitize"     // and so are hidden characters and terminal escapes
	Injection    Layer = "injection"    // text that reads like orders is flagged
	Pins         Layer = "pins"         // new and changed tools wait for approval
	Canaries     Layer = "canaries"     // another server's canary is stopped
	Flows        Layer = "flows"        // a client that has used a confidential server sends nothing out
)

// Layers returns every layer.
func Layers() []Layer {
	return []Layer{Capabilities, Schema, Arguments, Redaction, Sanitize, Injection, Pins, Canaries, Flows}
}

const (
	defaultTimeout = 10 * time.Minute
	maxServerName  = 200
)

// Config describes one server. Server and Plan are required.
type Config struct {
	// Server is the name under which its pins, overrides and events are kept.
	Server string
	// Plan is what arguments are held to, and has the rules for each tool.
	Plan *policy.Plan
	// Dir is the server's working directory, by default the host's.
	Dir string
	// Env has further NAME=value entries whose values are redacted from what the
	// server says. Those that the Plan passes to it always are.
	Env []string
	// Sandboxed says that a sandbox holds the server to the Plan's files, programs
	// and hosts, as package enforce does. An argument that only may be an attack is
	// then logged and passed. Otherwise it is refused.
	Sandboxed bool
	// Remote says that the server runs on another machine or in a container, so
	// that the paths and programs in its arguments are not judged against this disk.
	Remote bool

	// Disable lists the layers to run without.
	Disable []Layer
	// Monitor logs what the layers find, and blocks and changes nothing.
	Monitor bool
	// BlockInjection refuses a result that reads like orders. By default it is
	// passed on with a warning, since honest files and pages quote such text.
	BlockInjection bool
	// Classify, if not nil, is asked too.
	Classify Classifier
	// CallTimeout is how long a request may go without a reply or progress.
	// Zero means ten minutes, and a negative value no limit.
	CallTimeout time.Duration

	// Log gets an entry for each call and each finding, under Handle. Without
	// it refusals have no event id, and cannot be turned into overrides.
	Log    *audit.Log
	Handle string
	// RequireLog refuses a call that cannot be logged.
	RequireLog bool
	// Stderr gets a line for each finding, and whatever the server writes to its
	// output that is not JSON-RPC. If it is nil they are dropped.
	Stderr io.Writer

	// StateDir holds pins, overrides and canaries. By default it is
	// $MCP_RCE_GUARD_HOME, or else ~/.mcp-rce-guard. Package enforce denies it to
	// each server that this process starts after New.
	StateDir string
	// Client names the model's context, such as one conversation. Gateways with the same
	// Client and StateDir share the marks that a confidential server leaves, until
	// [State.ClearMarks]. By default the client is this process, and its marks end with it.
	Client string
	// Tracker has the host's own canaries. A token passes to and from its chain's
	// source. At any other server it is refused, and recorded in the Tracker.
	Tracker *canary.Tracker
	// OnRefusal, if not nil, gets each refusal before the client does, and may set
	// its Text. If it returns true for one that is Allowable, that message is excused
	// that one finding. Later messages of the same side wait for it to return.
	OnRefusal func(*Refusal) (allow bool)

	configPart
}

type (
	configPart  = inner.Part[inner.Hooks]
	gatewayPart = inner.Part[inner.Gateway]
)

// A Gateway checks one conversation with one server. Its methods are safe for
// concurrent use.
type Gateway struct {
	gatewayPart
	config   Config
	hooks    inner.Hooks
	grant    atomic.Pointer[grant]
	relaying atomic.Pointer[conversation]
	shared   *shared
	client   *marks.Client
	catalog  catalog
	reporter *reporter

	announcing sync.Mutex
}

// New returns a Gateway, which the caller must close.
func New(config Config) (*Gateway, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	if config.CallTimeout == 0 {
		config.CallTimeout = defaultTimeout
	}
	config.Disable = slices.Clone(config.Disable)
	db, err := store.OpenIn(config.StateDir)
	if err != nil {
		return nil, err
	}
	g := &Gateway{config: config, hooks: *inner.Of(&config.configPart)}
	*inner.Of(&g.gatewayPart) = inner.Gateway{Idle: g.idle, Announce: func() error { return g.announce(g.plan()) }}
	if g.client, err = marks.Open(config.StateDir, config.Client); err != nil {
		return nil, err
	}
	if g.shared, err = newShared(db, config.Server); err != nil {
		return nil, err
	}
	if err := g.SetPlan(config.Plan); err != nil {
		return nil, errors.Join(err, g.shared.close())
	}
	g.reporter = newReporter(config)
	return g, nil
}

func (c Config) check() error {
	switch {
	case c.Server == "" || len(c.Server) > maxServerName:
		return fmt.Errorf("a gateway needs a server name of 1 to %d bytes", maxServerName)
	case c.RequireLog && c.Log == nil:
		return errors.New("a gateway that must log every call needs a Log")
	}
	for _, layer := range c.Disable {
		if !slices.Contains(Layers(), layer) {
			return fmt.Errorf("unknown layer %q; the layers are %v", layer, Layers())
		}
	}
	return nil
}

func (g *Gateway) has(layer Layer) bool { return !slices.Contains(g.config.Disable, layer) }

// Close writes the counts of repeated findings to the Log, which stays open.
func (g *Gateway) Close() error {
	g.client.Close()
	return errors.Join(g.reporter.log.Close(), g.shared.close())
}
