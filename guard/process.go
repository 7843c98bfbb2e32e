package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/rceguard/rceguard/internal/disk/store"
	"github.com/rceguard/rceguard/internal/launch/explain"
	"github.com/rceguard/rceguard/internal/machine/fsview"
	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/internal/pure/term"
	"github.com/rceguard/rceguard/policy"
	"github.com/rceguard/rceguard/policy/enforce"
)

// A Process is a confined program whose input and output are not checked. It has
// all of a [Server] but the gateway, and so no pins or overrides: its refusals
// are reported, and cannot be allowed.
type Process struct {
	config   Config // as fetched
	plan     *policy.Plan
	cmd      *exec.Cmd
	box      *enforce.Box // nil if it is not confined
	remote   *endpoint    // in place of cmd, for a URL
	kill     func() error
	cancel   context.CancelFunc
	log      *runLog
	canaries *canaries
	stderr   *stderr
	recorder *explain.Recorder
	notices  notices
	asker    *asker

	stopping     chan struct{} // closed once it has been asked to stop
	markStopping func()
	close        func() error

	started  atomic.Bool
	ended    chan struct{} // closed once the rest are set
	obituary string        // how it ended and why, for its client
	final    enforce.Report
	err      error
}

// Prepare fetches and confines c's command, and does not start it. When ctx ends
// it is killed. The caller must close the Process. Errors are as for [Start].
func Prepare(ctx context.Context, c Config) (*Process, error) {
	if err := c.complete(); err != nil {
		return nil, err
	}
	if c.URL != "" {
		return nil, badInput(errors.New("a remote server has no process; use Start"))
	}
	if c.inside != nil {
		return nil, badInput(errors.New("a command with a URL is reached through the gateway; use Start"))
	}
	return prepare(ctx, c, nil)
}

// prepare takes a complete Config. The sandbox also grants what overrides allow.
func prepare(ctx context.Context, c Config, overrides []store.Override) (_ *Process, err error) {
	p := &Process{config: c, stderr: newStderr(c.Stderr), stopping: make(chan struct{}), ended: make(chan struct{})}
	ctx, p.cancel = context.WithCancel(ctx)
	p.markStopping, p.close = sync.OnceFunc(func() { close(p.stopping) }), sync.OnceValue(p.release)
	context.AfterFunc(ctx, p.markStopping)
	p.log, p.asker = newRunLog(c, p.logFailed), newAsker(ctx, c.OnRefusal)
	p.log.say = p.say
	defer func() {
		if err != nil {
			p.log.refusedStart(err)
			_ = p.Close()
		}
	}()

	if c.has(SandboxLayer) {
		c = c.withOpener()
	} else if len(c.Profile.Credentials)+len(c.Profile.EgressRequests) > 0 {
		p.say(`warning: without the sandbox, "credentials" and "egressRequests" do nothing, and the server holds any key in its environment`)
	}
	if c, err = c.fetch(ctx, nil); err != nil {
		return nil, err
	}
	if c.Sandbox.Dir, err = filepath.Abs(c.Sandbox.Dir); err != nil {
		return nil, err
	}
	p.config = c
	if p.plan, err = policy.Synthesize(widen(c.Profile, overrides, p.say)); err != nil {
		return nil, badInput(err)
	}
	p.recorder = explain.NewRecorder(p.plan, p.view)
	p.recorder.Dir, p.recorder.OnProtected = filepath.ToSlash(c.Sandbox.Dir), p.inferred
	if p.recorder.Command = c.AllowCommand; c.unfetched != nil {
		p.recorder.Bundles = c.unfetched.Profile.Bundles
	}
	if c.URL != "" {
		if err := p.prepareRemote(ctx); err != nil {
			return nil, err
		}
		return p, nil
	}
	if c.Sandbox.Canaries != nil {
		if p.canaries, err = openCanaries(c, p.log.handle); err != nil {
			return nil, fmt.Errorf("canaries: %w", err)
		}
	}
	if !c.has(SandboxLayer) {
		p.cmd, p.kill, err = unconfined(ctx, c)
	} else if p.box, err = p.options().Command(ctx, p.plan, c.Command[0], c.Command[1:]...); err == nil {
		p.cmd, p.kill = p.box.Cmd, p.box.Close
	}
	if err != nil {
		return nil, sortError(err)
	}
	return p, nil
}

func (p *Process) options() enforce.Options {
	o := p.config.Sandbox
	o.Explain, o.OnEvent = p.watches(), p.observe
	if p.canaries != nil {
		o.Canaries = p.canaries.options(*o.Canaries, p.plan.Profile.Env)
	} else {
		o.Canaries = p.config.standInCanaries()
	}
	return o
}

// watches reports whether the sandbox is to tell of each refused file.
func (p *Process) watches() bool {
	c := p.config
	return c.Explain == ExplainAuto || c.Explain == ExplainAlways || c.Sandbox.Explain || c.Sandbox.Trace
}

func (p *Process) view() *fsview.View {
	if p.box == nil {
		return nil
	}
	return inner.Of(p.box).Files
}

// Box returns the sandbox, or nil if [SandboxLayer] is disabled. Leave its Cmd alone.
func (p *Process) Box() *enforce.Box { return p.box }

// Start starts the program with these as its standard input and output, which
// are as in [os/exec.Cmd].
func (p *Process) Start(stdin io.Reader, stdout io.Writer) error {
	if rules := sandboxedRules(p.plan.Profile); rules != nil && !p.config.Sandbox.Trace {
		return badInput(fmt.Errorf(`the tool %q has a sandbox of its own, which only the gateway can route calls to; use "rceguard gateway" or guard.Start`, rules[0]))
	}
	return p.start(stdin, stdout, true)
}

// start is Start. An attached program is one that the user may be talking to.
func (p *Process) start(stdin io.Reader, stdout io.Writer, attached bool) error {
	if p.started.Load() {
		return errors.New("the process has already been started")
	}
	report := p.report()
	p.warn(report)
	logStart := p.log.start(p.config.Command, report)
	if p.config.RequireLog {
		if err := logStart(); err != nil {
			return fmt.Errorf("the start cannot be logged: %w", err)
		}
	}
	var tap io.Writer
	if p.box != nil && (!attached || !p.watches()) && p.config.Explain != ExplainNever {
		if !attached || !isTerminal(p.config.Stderr) {
			tap = p.recorder.Stderr()
		} else if note := p.recorder.Forewarning(); note != "" {
			p.say("note: " + note)
		}
	}
	p.cmd.Stdin, p.cmd.Stdout = stdin, stdout
	if err := p.stderr.start(p.cmd, tap, attached); err != nil {
		return fmt.Errorf("start the sandbox: %w", err)
	}
	p.started.Store(true)
	go func() {
		defer close(p.ended)
		p.obituary = explain.Ending(nil)
		p.final, p.err = p.finish()
	}()
	_ = logStart() // while the sandbox sets itself up; logFailed hears of an error
	return nil
}

// finish waits for the program, and logs and explains its end.
func (p *Process) finish() (enforce.Report, error) {
	err := p.cmd.Wait()
	if errors.As(err, new(*exec.ExitError)) {
		err = nil
	}
	closeErr := p.kill() // delivers the last events
	report := p.report()
	if state := p.cmd.ProcessState; p.box == nil && state != nil {
		report.Exit = exitOf(state)
	}
	if report.Exit != nil {
		p.log.exit(report)
	}
	p.stderr.drain(p.stopping)
	if report.Exit == nil {
		return report, cmp.Or(err, closeErr, errors.New("the sandbox ended without saying how"))
	}
	if closeErr != nil {
		p.say("warning: clean-up: " + closeErr.Error())
	}
	p.obituary = p.explainExit(report)
	if err := p.log.Err(); err != nil && p.config.RequireLog {
		return report, fmt.Errorf("a decision could not be logged: %w", err)
	}
	return report, nil
}

func (p *Process) report() enforce.Report {
	switch {
	case p.hasEnded():
		return p.final
	case p.remote != nil:
		return remoteReport(p.plan)
	case p.box == nil:
		return p.config.unboxedReport(p.plan)
	}
	return p.box.Report()
}

func (p *Process) hasEnded() bool { return isClosed(p.ended) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

var errNotStarted = errors.New("the process has not been started")

// Wait waits until the program has ended and its refusals have been answered.
// The Report's Exit says how it ended. An error is the guard's own, and never
// stands for an exit code. Wait may be called again, from any goroutine.
func (p *Process) Wait() (enforce.Report, error) {
	if !p.started.Load() {
		return p.report(), errNotStarted
	}
	<-p.ended
	p.asker.finish()
	return p.final, p.err
}

// Signal sends sig to the program. An exit that follows SIGHUP, SIGINT, SIGQUIT
// or SIGTERM is not explained as a failure.
func (p *Process) Signal(sig os.Signal) error {
	if !p.started.Load() {
		return errNotStarted
	}
	if isStop(sig) {
		p.markStopping()
	}
	if p.remote != nil {
		return p.remote.signal(sig)
	}
	return p.cmd.Process.Signal(sig)
}

func isStop(sig os.Signal) bool {
	return slices.Contains([]os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}, sig)
}

// Close kills the program if it still runs, waits for it, and releases everything.
func (p *Process) Close() error { return p.close() }

func (p *Process) release() (err error) {
	p.markStopping()
	p.cancel()
	if p.started.Load() {
		<-p.ended
	}
	if p.kill != nil {
		err = p.kill()
	}
	p.asker.finish()
	p.stderr.flush()
	return errors.Join(err, p.canaries.close(), p.log.Close())
}

// observe gets each of the sandbox's events, on one goroutine.
func (p *Process) observe(e enforce.Event) {
	if p.config.Sandbox.OnEvent != nil {
		p.config.Sandbox.OnEvent(e)
	}
	id := p.log.event(e)
	switch {
	case e.Kind == enforce.EventNotice:
		p.tellOnce(term.Escape(redactTokens(e.Reason)))
	case e.Kind == enforce.EventLeak:
		p.say(fmt.Sprintf("canary leak on %s: %s, %s", e.Target, e.Rule, term.Escape(redactTokens(e.Reason))))
		if err := p.canaries.recordLeaks(); err != nil {
			p.say("warning: the leak was not shared with other guards: " + err.Error())
		}
	case p.recorder.Add(e):
		p.refused(e, id)
	}
}

// ruleInferred marks an event that rests on the server's word.
const ruleInferred = "inferred"

// inferred reports a refusal that the server told of, and the sandbox did not.
func (p *Process) inferred(e enforce.Event) {
	e.Rule, e.Reason = ruleInferred, "a guess from what the server said"
	p.refused(e, p.log.event(e))
}

// refused tells the user and the host of a refusal that is new.
func (p *Process) refused(e enforce.Event, id string) {
	p.tellRefusal(e)
	if p.config.OnRefusal != nil && !e.Allowed {
		p.asker.later(p.sandboxRefusal(e, id))
	}
}

func (p *Process) logFailed(err error) {
	if p.config.RequireLog {
		p.cancel()
	} else {
		p.say("warning: the audit log is missing entries: " + err.Error())
	}
}
