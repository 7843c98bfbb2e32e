package enforce

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/rceguard/rceguard/egress"
	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/internal/pure/environ"
	"github.com/rceguard/rceguard/policy"
	"github.com/rceguard/rceguard/policy/enforce/internal/job"
	"github.com/rceguard/rceguard/policy/enforce/internal/proxy"
)

// Options adjusts how a command is confined. The zero value is what [Command]
// uses.
type Options struct {
	// Dir is the server's working directory, by default the host's. Relative
	// paths in the command are found from it. It is not granted by being named.
	Dir string
	// Without lists promises to run without. They are not enforced even where
	// they could be, and the Report marks them [Waived].
	Without []Promise
	// Runtime runs a plan whose profile does not ask for the native runtime.
	// Packages gvisor and wasm each provide one.
	Runtime Runtime
	// Guards are further layers over the native runtime. Package bpf provides one.
	Guards []Guard
	// OnEvent gets each [Event], in order, on a goroutine of its own. The server
	// never waits for it: if it falls a few thousand events behind, later ones
	// are counted in [Report.DroppedEvents]. It must not call [Box.Close].
	OnEvent func(Event)
	// Explain adds an Event for each file and program that the server is
	// refused. Every call that names a file then waits for the host, which makes
	// work on many small files several times slower.
	Explain bool
	// Trace is Explain with an Event for each allowed file and program too. It
	// also fills in the peaks of [Exit].
	Trace bool
	// Canaries, if not nil, plants decoys and looks for leaks of canary tokens.
	Canaries *Canaries
	// Opener serves a profile's Credentials and EgressRequests, and a plan that
	// has either needs it. Package opentls provides one.
	Opener Opener
}

// A Runtime is a way to run a plan. Only this module's packages can implement it.
type Runtime interface {
	// Name is the value of a profile's Runtime that this one serves.
	Name() policy.Runtime
	// Prepare is called by [Options.Command].
	Prepare(context.Context, *job.Job) (*exec.Cmd, error)
}

// A Guard is a further layer of enforcement. Only this module's packages can
// implement it.
type Guard interface {
	// Attach is called before the server runs.
	Attach(*job.Job, job.GuardSite) (detach func() error, err error)
}

// A Box is one confined command. Its methods are safe for concurrent use.
type Box struct {
	// Cmd has not been started. Set its Stdin, Stdout and Stderr, or let an MCP
	// client do so, and start and wait for it as usual. Leave its other fields
	// alone: use [Options.Dir] and the profile's Env.
	//
	// It exits as the server did, with 128+N if signal N ended the server, 125
	// if confinement could not be set up, and 126 or 127 if the program could
	// not be run or found.
	Cmd *exec.Cmd

	boxPart
	job   *job.Job
	close func() error
}

type boxPart = inner.Part[inner.Box]

// Command prepares name, with args, to run under plan. When ctx ends, the
// server and all that it started are killed. The caller must close the Box.
//
// A program that cannot be found gives an error that wraps [exec.ErrNotFound],
// and a promise that cannot be kept gives a [*PromiseError]. The launchers npx,
// bunx and uvx are refused: package guard starts them.
func Command(ctx context.Context, plan *policy.Plan, name string, args ...string) (*Box, error) {
	return Options{}.Command(ctx, plan, name, args...)
}

// Command is the package's [Command] with options.
func (o Options) Command(ctx context.Context, plan *policy.Plan, name string, args ...string) (*Box, error) {
	if plan == nil || plan.Fingerprint == "" {
		return nil, errors.New("enforce needs a Plan from policy.Synthesize")
	}
	if len(plan.Withheld) > 0 {
		return nil, fmt.Errorf("the plan was stored without the values of %q; give them to Plan.WithEnv", plan.Withheld)
	}
	if base := filepath.Base(name); slices.Contains([]string{"npx", "bunx", "uvx"}, base) {
		return nil, fmt.Errorf("%s fetches a package before it runs it, which a server's plan should not allow; "+
			"use guard.Start or guard.Prepare, which fetch it in a sandbox of its own, or name the installed program", base)
	}
	prepare, err := o.runtime(plan.Profile.Runtime)
	if err != nil {
		return nil, err
	}
	if err := o.checkPublish(&plan.Profile); err != nil {
		return nil, err
	}
	j, err := o.newJob(ctx, plan, name, args)
	if err != nil {
		return nil, err
	}
	j.OnClose(func() error { closeProxy(ctx, j); return nil })
	cmd, err := prepare(ctx, j)
	if err != nil {
		return nil, errors.Join(publicError(err), j.Close())
	}
	box := &Box{Cmd: cmd, job: j, close: sync.OnceValue(j.Close)}
	*inner.Of(&box.boxPart) = inner.Box{Files: j.Files, Flush: j.Flush}
	return box, nil
}

func (o Options) runtime(want policy.Runtime) (func(context.Context, *job.Job) (*exec.Cmd, error), error) {
	switch {
	case len(o.Guards) > 0 && want != policy.Native:
		return nil, fmt.Errorf("guards work with the native runtime only, and the profile asks for %q", want)
	case o.Runtime != nil && o.Runtime.Name() != want:
		return nil, fmt.Errorf("the profile asks for the %q runtime, but Options.Runtime is %q", want, o.Runtime.Name())
	case o.Runtime != nil:
		return o.Runtime.Prepare, nil
	case want != policy.Native:
		return nil, fmt.Errorf("the profile asks for the %[1]q runtime; set Options.Runtime from package policy/enforce/%[1]s", want)
	}
	return prepareNative, nil
}

func (o Options) newJob(ctx context.Context, plan *policy.Plan, name string, args []string) (*job.Job, error) {
	dir, err := filepath.Abs(o.Dir)
	if err == nil {
		_, err = os.Stat(dir + "/.")
	}
	if err != nil {
		return nil, fmt.Errorf("find the working directory: %w", err)
	}
	j := &job.Job{Plan: plan, Name: name, Args: slices.Clone(args), Dir: dir, Env: environment(plan.Profile.Env), Explain: o.Explain || o.Trace, Trace: o.Trace}
	for _, p := range o.Without {
		if !slices.Contains(job.Promises(), string(p)) {
			return nil, fmt.Errorf("unknown promise %q; the promises are %s", p, strings.Join(job.Promises(), ", "))
		}
		j.Waived = append(j.Waived, string(p))
	}
	for _, g := range o.Guards {
		j.Guards = append(j.Guards, g.Attach)
	}
	if o.OnEvent != nil {
		j.Subscribe(func(e job.Event) { o.OnEvent(publicEvent(e)) })
	}
	config := proxy.Config{
		Allowlist:  plan.Egress,
		Mode:       plan.Profile.EgressMode,
		OnDecision: func(d proxy.Decision) { j.Emit(networkEvent(d)) },
	}
	if o.Canaries == nil && len(plan.Profile.Credentials) > 0 { // whose stand-ins are canaries
		o.Canaries = &Canaries{Server: filepath.Base(name)}
	}
	if err := o.Canaries.attach(j, &config); err != nil {
		return nil, err
	}
	if err := o.open(ctx, j, &config); err != nil {
		return nil, err
	}
	j.Proxy = proxy.New(config)
	return j, nil
}

// closeProxy lets the data of a server that ended by itself reach its peers, and
// says if some did not.
func closeProxy(ctx context.Context, j *job.Job) {
	if exit := j.Status().Exit; exit == nil || exit.Reason != job.EndExit {
		j.Proxy.Close()
		return
	}
	for _, dest := range j.Proxy.Finish(ctx, proxy.DeliveryTime) {
		j.Emit(job.Event{Kind: job.KindNotice, Target: dest, Reason: fmt.Sprintf(
			"warning: %s did not get all that the server sent before it exited; delivery ends after %v, or when the run is stopped", dest, proxy.DeliveryTime)})
	}
}

// environment turns a profile's entries into NAME=value. The variables that
// every server gets say how to find programs and show text, and hold no secret.
func environment(entries []string) []string {
	var env []string
	for _, entry := range slices.Concat([]string{"PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TERM"}, entries) {
		if strings.Contains(entry, "=") {
			env = append(env, entry)
		} else if value, ok := os.LookupEnv(entry); ok {
			env = append(env, entry+"="+value)
		}
	}
	return environ.Merge(env)
}

// SetEgress replaces the allowlist and mode of the server, running or not, and
// closes its connections that are no longer allowed.
func (b *Box) SetEgress(list *egress.Allowlist, mode egress.Mode) error {
	if mode != egress.DefaultDeny && mode != egress.AuditOnly {
		return fmt.Errorf("unknown egress mode %q; use %q or %q", mode, egress.DefaultDeny, egress.AuditOnly)
	}
	if b.job.Waives(job.Network) {
		return errors.New("the server runs without the network promise, so no allowlist applies to it")
	}
	if b.job.FixedEgress != nil {
		return b.job.FixedEgress
	}
	b.job.Proxy.Replace(list, mode)
	return nil
}

// Close kills whatever still runs, removes the sandbox's cgroups and private
// directories, and returns once OnEvent has seen the last event. It does not
// call Cmd.Wait, which stays with whoever started the Cmd. Later calls return
// the same result.
//
// If the server has exited by itself, Close waits up to a minute, or until the
// context ends, for what it sent to reach a slow peer.
func (b *Box) Close() error { return b.close() }
