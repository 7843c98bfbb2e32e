package guard

import (
	"errors"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rceguard/rceguard/internal/machine/replay"
	"github.com/rceguard/rceguard/internal/machine/serverpipe"
)

// replayTimeout is how long a restarted server has to answer initialize.
const replayTimeout = time.Minute

// A run is one process of a server, with its pipes.
type run struct {
	*Process
	pipe    connection
	answers *answers
	out     io.Reader // the pipe's output, less the replies to a replay

	retired  atomic.Bool   // another run is to take its place
	replaced chan struct{} // closed once next and failure are set
	next     *run
	failure  error
}

// newRun takes charge of a prepared Process, and what was allowed once for it.
func newRun(p *Process, once []*allowance) *run {
	return &run{Process: p, answers: &answers{process: p, once: once, listed: p.plan.Profile}, replaced: make(chan struct{})}
}

func (r *run) start() error {
	if r.remote != nil {
		if err := r.startRemote(); err != nil {
			return err
		}
		r.pipe, r.out = r.remote, r.remote
		return nil
	}
	pipe, err := serverpipe.New()
	if err != nil {
		return err
	}
	if r.pipe = pipe; r.config.inside != nil {
		return r.startInside(pipe)
	}
	if err := r.Process.start(pipe.Stdin, pipe.Stdout, false); err != nil {
		return err
	}
	r.out = r.pipe
	pipe.Started(r.ending, r.stop)
	return nil
}

// ending waits for the server, and says how it ended.
func (r *run) ending() error {
	<-r.ended
	return errors.New("the server ended: " + r.obituary)
}

// stop asks the server to end, and kills it if it does not.
func (r *run) stop() {
	grace := serverpipe.KillAfter
	if r.Signal(syscall.SIGTERM) != nil {
		grace = 0
	}
	time.AfterFunc(grace, r.cancel)
}

func (r *run) release() error {
	if r.pipe != nil {
		r.pipe.Release()
	}
	return r.Close()
}

// successor returns the run that took r's place, or nil.
func (r *run) successor() *run {
	if !r.retired.Load() {
		return nil
	}
	<-r.replaced
	return r.next
}

// A link is the gateway's one connection to a server, through any number of runs.
type link struct {
	current   atomic.Pointer[run]
	closed    atomic.Bool
	handshake replay.Handshake
	// writing is held for each write, and from the end of one run until the next is ready.
	writing chan struct{} // has room for one

	// These belong to the one reader.
	reading *run
	midLine bool
}

func (l *link) Read(p []byte) (int, error) {
	for {
		r := l.reading
		n, err := r.out.Read(p)
		if !r.retired.Load() {
			if n > 0 {
				l.midLine = p[n-1] != '\n'
			}
			return n, err
		}
		// It owed no reply, and its farewells are not the session's.
		if err == nil {
			continue
		}
		if r.successor() == nil {
			return 0, r.failure
		}
		if l.reading = r.next; l.midLine {
			l.midLine = false
			return copy(p, "\n"), nil
		}
	}
}

func (l *link) Write(p []byte) (int, error) {
	l.writing <- struct{}{}
	defer func() { <-l.writing }()
	l.handshake.Note(p)
	return l.current.Load().pipe.Write(p)
}

// hold takes writing, unless a write is stuck on a server that does not read.
func (l *link) hold() bool {
	select {
	case l.writing <- struct{}{}:
		return true
	case <-time.After(time.Second):
		return false
	}
}

// Close closes the server's input, and that of any run that follows.
func (l *link) Close() error {
	l.closed.Store(true)
	return l.current.Load().pipe.Close()
}

// replace ends the current run, and brings next to the same point of the session.
// The caller holds writing. If it fails, the link has ended, and the reader is told why.
func (l *link) replace(next *run, between func()) error {
	old := l.current.Load()
	old.retired.Store(true)
	defer close(old.replaced)
	// Two processes must not share the server's files, locks and ports.
	old.markStopping()
	old.pipe.Wait()
	if err := old.release(); err != nil {
		old.say("warning: clean-up: " + err.Error())
	}
	between()
	if old.failure = next.start(); old.failure != nil {
		return errors.Join(old.failure, next.release())
	}
	if l.current.Store(next); l.closed.Load() {
		next.pipe.Close()
	}
	defer time.AfterFunc(replayTimeout, next.cancel).Stop()
	out, err := l.handshake.Replay(next.pipe)
	if old.next = next; err == nil {
		next.out = out
	} else {
		next.pipe.Close()
	}
	return err
}
