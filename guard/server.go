package guard

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rceguard/rceguard/canary"
	"github.com/rceguard/rceguard/gateway"
	"github.com/rceguard/rceguard/internal/disk/store"
	"github.com/rceguard/rceguard/internal/launch/grant"
	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/policy"
	"github.com/rceguard/rceguard/policy/enforce"
)

// A Server is a running, guarded MCP server. Reading and writing it carries
// newline-delimited JSON-RPC through the gateway. Its methods are safe for
// concurrent use.
type Server struct {
	config  atomic.Pointer[Config] // as it was given, for a restart
	link    link
	gateway *gateway.Gateway
	log     *runLog // of every run
	ctx     context.Context
	close   func() error

	stopping     context.Context // ends at a signal to stop, and not at a restart
	markStopping context.CancelFunc

	changing sync.Mutex
	change   *change

	// These are for the tools' own sandboxes.
	newest    atomic.Pointer[Process] // has the profile that they narrow
	instances atomic.Int64
	told      notices

	// The connection is made at the first Read or Write, unless Relay came first.
	connect  sync.Once
	requests *io.PipeWriter
	replies  *io.PipeReader
	hangUp   func()
}

// Start starts the server that c describes. When ctx ends, the server and all
// that it started are killed. The caller must close the Server.
//
// An error that lies with c rather than with the guard has a method ExitCode() int,
// which gives what a shell would: 127 if the program cannot be found, 126 if it
// cannot be run, and otherwise 1.
func Start(ctx context.Context, c Config) (*Server, error) {
	if err := c.complete(); err != nil {
		return nil, err
	}
	return start(ctx, c, nil)
}

// start takes a complete Config, and what was allowed once for this run.
func start(ctx context.Context, c Config, once []*allowance) (_ *Server, err error) {
	s := &Server{ctx: ctx, log: newRunLog(c, nil), link: link{writing: make(chan struct{}, 1)}}
	s.config.Store(&c)
	s.stopping, s.markStopping = context.WithCancel(ctx)
	defer func() {
		if err != nil {
			_ = s.release()
		}
	}()
	r, err := s.newRun(c, once)
	if err != nil {
		return nil, err
	}
	s.link.current.Store(r)
	s.link.reading = r
	s.newest.Store(r.Process)
	if s.gateway, err = s.newGateway(r.Process); err != nil {
		return nil, err
	}
	if err := r.start(); err != nil {
		return nil, err
	}
	s.close = sync.OnceValue(s.shutDown)
	return s, nil
}

// newRun prepares a process of the server, with what its overrides allow.
func (s *Server) newRun(c Config, once []*allowance) (*run, error) {
	db, err := store.OpenIn(c.StateDir)
	if err != nil {
		return nil, err
	}
	overrides, err := db.Overrides(c.Name)
	if err != nil {
		return nil, err
	}
	for _, a := range once {
		overrides = append(overrides, store.Override{ID: "once", Rule: grant.Rule(a.grant.Key), Subject: a.grant.Value})
	}
	if c.Sandbox.Canaries == nil && c.has(gateway.Canaries) {
		// The gateway itself watches the server's output.
		c.Sandbox.Canaries = &enforce.Canaries{Channels: []canary.Channel{canary.FSWrite, canary.NetworkEgress}}
	}
	c.Handle = s.log.handle
	if c.Log, err = s.log.Open(); err != nil {
		return nil, err
	}
	p, err := prepare(s.ctx, c, overrides)
	if err != nil {
		return nil, err
	}
	if err := s.checkInstances(p); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	r := newRun(p, once)
	p.asker.obey = func(refusal Refusal, answer Answer) bool {
		defer s.announce()
		return r.answers.obey(refusal, answer)
	}
	return r, nil
}

func (s *Server) newGateway(p *Process) (_ *gateway.Gateway, err error) {
	c := p.config
	g := gateway.Config{
		Server: c.Name, Handle: p.log.handle, Dir: c.Sandbox.Dir, StateDir: c.StateDir, Client: c.Client, Tracker: c.Tracker,
		Disable: c.checks(), Monitor: c.Monitor, BlockInjection: c.BlockInjection, CallTimeout: c.CallTimeout,
		Classify: c.Classify, RequireLog: c.RequireLog, Stderr: p.stderr, Remote: p.remote != nil || c.Container,
		Sandboxed: p.box != nil && !slices.Contains(c.Sandbox.Without, enforce.Files) && !slices.Contains(c.Sandbox.Without, enforce.Network),
	}
	hooks := inner.Of(&g)
	hooks.Instance, hooks.Granted = s.startInstance, s.granted
	if c.AllowCommand != "" {
		hooks.Remedy = func(r inner.Refusal) (string, string) { return s.run().remedy(r, s.Tools) }
	}
	if c.OnRefusal != nil {
		g.OnRefusal = func(r *Refusal) bool { return s.run().answers.appeal(r) }
	}
	if p.box != nil && c.Explain != ExplainNever {
		hooks.OnFailure = func(f inner.Failure) string { return s.run().explainFailure(f) }
	}
	if p.remote != nil {
		g.Env = p.remote.secrets()
	} else if p.box == nil {
		g.Env = c.inheritedSecrets()
	}
	// The gateway judges by the profile as it was before the overrides, and so
	// holds each of them to its own tool and its exact subject.
	if g.Plan, err = policy.Synthesize(c.Profile); err != nil {
		return nil, err
	}
	if g.Log, err = p.log.Open(); err != nil {
		return nil, err
	}
	return gateway.New(g)
}

func (s *Server) run() *run { return s.link.current.Load() }

// Read reads the server's messages. Once the server has ended it returns io.EOF,
// or an error that says how if it failed.
func (s *Server) Read(p []byte) (int, error) {
	if s.connect.Do(s.dial); s.replies == nil {
		return 0, io.EOF
	}
	return s.replies.Read(p)
}

// Write sends messages to the server. A message ends with a newline.
func (s *Server) Write(p []byte) (int, error) {
	if s.connect.Do(s.dial); s.requests == nil {
		return 0, io.ErrClosedPipe
	}
	return s.requests.Write(p)
}

func (s *Server) dial() {
	requests, toGateway := io.Pipe()
	fromGateway, replies := io.Pipe()
	done := make(chan struct{})
	s.requests, s.replies = toGateway, fromGateway
	s.hangUp = func() {
		toGateway.Close()
		replies.Close()
		s.end()
		<-done
	}
	go func() {
		defer close(done)
		err := s.gateway.Relay(s.ctx, struct {
			io.Reader
			io.Writer
		}{requests, replies}, &s.link)
		if exit := s.Report().Exit; exit != nil && exit.Code == 0 {
			err = nil
		}
		requests.CloseWithError(err)
		replies.CloseWithError(err)
	}()
}

// Relay serves a client that has streams of its own, in place of Read and Write.
// When the client or the server has gone, or ctx ends, it shuts the server down
// and returns. [Server.Wait] says how the server ended.
func (s *Server) Relay(ctx context.Context, client io.ReadWriter) error {
	first := false
	if s.connect.Do(func() { first = true }); !first {
		return errors.New("the server already has a client, or is closed")
	}
	// Whichever side went away, what counts is how the server then ends.
	_ = s.gateway.Relay(ctx, stoppable{client, s.stopping.Done()}, &s.link)
	s.end()
	return nil
}

// Tools returns what the gateway has derived for each tool that has been listed.
func (s *Server) Tools() []gateway.ToolPolicy { return s.gateway.Tools() }

// Report says how the server is confined and, once it has ended, how it ended.
func (s *Server) Report() enforce.Report { return s.run().report() }

// Wait is as [Process.Wait].
func (s *Server) Wait() (enforce.Report, error) {
	for r := s.run(); ; r = r.next {
		if report, err := r.Wait(); r.successor() == nil {
			return report, err
		}
	}
}

// Signal is as [Process.Signal].
func (s *Server) Signal(sig os.Signal) error {
	r := s.run()
	err := r.Signal(sig)
	if isStop(sig) {
		if s.markStopping(); r.retired.Load() {
			return s.link.Close() // so the process that takes its place ends too
		}
	}
	return err
}

// NeedsRestart reports whether the server has ended, or the host has allowed
// something that only a new sandbox can grant: a path, a program or a socket.
func (s *Server) NeedsRestart() bool { return s.run().hasEnded() || s.run().answers.waiting() }

// Restart closes s, and starts the same Config again, with what has been allowed
// since. The client must connect to the new Server, and the caller must close it.
func (s *Server) Restart(ctx context.Context) (*Server, error) {
	if err := s.Close(); err != nil {
		s.run().say("warning: clean-up: " + err.Error())
	}
	return start(ctx, *s.config.Load(), s.run().answers.carried())
}

// Close shuts the server down, waits for it, and releases everything. The server
// gets end of file, SIGTERM two seconds later, and SIGKILL after two more. Closing
// nil, which a failed Start or Restart returns, does nothing.
func (s *Server) Close() error {
	if s == nil {
		return nil
	}
	return s.close()
}

func (s *Server) shutDown() error {
	s.run().asker.cancel()
	if s.connect.Do(func() {}); s.hangUp != nil {
		s.hangUp()
	}
	s.end()
	return s.release()
}

// end closes the server's input, and waits for its exit.
func (s *Server) end() {
	s.link.Close()
	s.changing.Lock()
	defer s.changing.Unlock()
	s.dropChange()
	s.run().pipe.Wait()
}

func (s *Server) release() (err error) {
	s.markStopping()
	if s.gateway != nil {
		err = s.gateway.Close()
	}
	if r := s.run(); r != nil {
		err = errors.Join(err, r.release())
	}
	return errors.Join(err, s.log.Close())
}
