//go:build linux && (amd64 || arm64)

// Package linux confines a command with the Linux kernel's own mechanisms.
//
// [Prepare] probes the machine (machine.go), picks a mechanism for each promise
// (choose.go) and lays out the server's files (layout.go, mounts.go, landlock.go). The Cmd
// that it returns starts package stage, and a goroutine in the host sees that
// through from start to clean-up (monitor.go), with package supervise answering
// the calls that package filter holds, and package follow keeping the mounts true.
package linux

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rceguard/rceguard/landlock"
	"github.com/rceguard/rceguard/policy/enforce/internal/job"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/bare"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/cgroups"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/filter"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/leftover"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/members"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/ports"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/stage"
)

// Describe records in j how its promises would be kept.
func Describe(j *job.Job) error {
	_, err := describe(j)
	return err
}

func describe(j *job.Job) (*choice, error) {
	c, err := choose(probe(), j)
	j.Keeps(c.guarantees...)
	j.RunsOn(c.abi, c.namespaces)
	return c, err
}

// Prepare returns the Cmd that runs j. It resolves j unless that has been done.
func Prepare(ctx context.Context, j *job.Job) (*exec.Cmd, error) {
	go probeKernel() // which forks, the first time
	if j.Files == nil {
		if err := j.Resolve(); err != nil {
			return nil, err
		}
	}
	c, err := describe(j)
	if err != nil {
		return nil, err
	}
	s := &sandbox{choice: c, ctx: ctx, job: j, mark: members.NewMark(rand.Uint64()), ended: make(chan struct{}), closed: make(chan struct{})}
	if s.layout, err = newLayout(c, j, leftover.Name(s.mark)); err != nil {
		return nil, err
	}
	if err := s.chooseFilter(); err != nil {
		return nil, err
	}
	var attr syscall.SysProcAttr
	if c.namespaces {
		attr = namespaceAttr(c.userNS)
		attr.Cloneflags |= shareMemory
	}
	var cmd *exec.Cmd
	if cmd, s.init, err = NewInit(ctx, j, stage.Role, j.Dir, attr); err != nil {
		return nil, err
	}
	if s.ports = ports.New(j, s.socket); c.namespaces && c.network && !s.filter.Alone {
		j.PortDialer = s.ports.Dialer
	}
	go s.monitor(bare.MountNamespace())
	j.OnStatus(func() { s.init.Settle(s.ended) })
	j.OnClose(s.close)
	return cmd, nil
}

// chooseFilter decides which calls are held, and says so in the Report.
func (s *sandbox) chooseFilter() error {
	c := &s.filter
	*c = filter.Config{Files: s.files, Network: s.network, Namespaces: s.namespaces, ABI: s.abi, CountTasks: s.countTasks, Watch: s.job.Explain}
	if s.files {
		s.layout.hold(c, s.job)
	}
	if s.noSupervisor != nil {
		if c.Writes || c.Metadata {
			return &job.UnkeptError{Promise: job.Files, Remedy: getSupervisor + `, or grant no protected or denied path ("fsProtect": [])`,
				Cause: "a protected or denied path in a grant needs the supervisor, and " + s.noSupervisor.Error()}
		}
		c.Alone, c.Watch, c.Programs, c.Listings = true, false, false, false
		s.job.FixedEgress = errors.New("there is no supervisor to make the server's connections: " + s.noSupervisor.Error())
	}
	s.describeSupervisor()
	return nil
}

// describeSupervisor names the supervisor in the Report if it has a part in the
// server's work on files.
func (s *sandbox) describeSupervisor() {
	g, c := s.guarantees[slices.Index(job.Promises(), job.Files)], s.filter
	g.Notes = slices.Clone(g.Notes)
	var part string
	switch {
	case !s.files:
		return
	case c.Reads:
		part = "with a denied or missing path in a grant, every open and every change passes through the supervisor"
	case c.Writes:
		part = "with protected paths in a grant, making a name and opening a file to write it pass through the supervisor"
	case c.Metadata:
		part = "changes of mode, owner and times pass through the supervisor"
	case c.Watch:
		part = "every call that names a file is held, to be explained"
	}
	if part != "" {
		g.Mechanism, g.Notes = g.Mechanism+", supervisor", append(g.Notes, part)
	}
	if s.namespaces && len(s.layout.files.Pending) > 0 {
		weaken(&g, "", "until a path in fsCreate exists at the start, the server can learn which names exist beside it")
	}
	s.job.Keeps(g)
}

func (s *sandbox) spec(hostMounts string) (stage.Spec, error) {
	j, l := s.job, s.layout
	program, err := filter.Program(s.filter)
	spec := stage.Spec{
		Path: j.Program.Path, Argv: j.Program.Argv, Env: j.Environ(l.home(), l.tmp()), Dir: j.Cwd.Real,
		Mark: s.mark, Limits: s.limits(), Tap: j.Watch.Output != nil,
		Filter: string(program), Supervised: !s.filter.Alone, ExecKey: filter.ExecKey(),
		Namespaces: s.namespaces, HostMounts: hostMounts, Network: s.namespaces && s.network,
		// The host has processes to kill, output to drain, files to scan, or a
		// scope to read that systemd removes with the init.
		Linger: !s.namespaces || j.Watch.Output != nil || j.Watch.Ended != nil || s.cgroups.Kind == cgroups.Systemd,
	}
	if wary := s.filter; s.files && !wary.Metadata && err == nil {
		wary.Metadata = true
		program, err = filter.Program(wary)
		spec.WaryFilter = string(program)
	}
	if s.namespaces {
		spec.Mounts, spec.Rules = l.mounts(s.choice, j)
		spec.User = stage.User{Own: s.userNS, UID: os.Geteuid(), GID: os.Getegid()}
	}
	if s.limitTasks {
		spec.User.Tasks = j.Plan.Profile.PidMax
	}
	if s.files {
		spec.Input = uint64((landlock.ReadFile | landlock.IoctlDev) & l.handled)
		spec.Output = uint64((landlock.WriteFile | landlock.Truncate | landlock.IoctlDev) & l.handled)
		var parents []stage.Rule
		s.followed, parents = l.followed(slices.Concat(spec.Mounts.System, spec.Mounts.Binds))
		spec.Rules = append(spec.Rules, parents...)
	}
	if s.files && !s.namespaces {
		spec.OwnProc = uint64(landlock.Read)
	}
	return spec, err
}

func (s *sandbox) limits() []stage.Limit {
	p := s.job.Plan.Profile
	limits := []stage.Limit{{Resource: unix.RLIMIT_CORE}}
	if s.watchMemory {
		// RLIMIT_AS would count V8's gigabytes of reserved addresses. This limit
		// counts only what is mapped writable, but touched or not, so it needs
		// room for each thread's stack, and for the code range that V8 maps for
		// each worker. It is the samples that keep a server to its limit.
		const jitMB, stackMB = 512, 8
		size := (2*uint64(p.MemMB) + (jitMB+stackMB)*uint64(p.PidMax)) << 20
		limits = append(limits, stage.Limit{Resource: unix.RLIMIT_DATA, Max: size})
	}
	if p.CPUMs > 0 && !s.job.Waives(job.CPU) {
		seconds := uint64(p.CPUMs)/1000 + 2 // behind the host's own count, which is exact
		limits = append(limits, stage.Limit{Resource: unix.RLIMIT_CPU, Max: seconds})
	}
	return limits
}
