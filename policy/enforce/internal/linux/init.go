//go:build linux && (amd64 || arm64)

package linux

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rceguard/rceguard/internal/pure/exitcode"
	"github.com/rceguard/rceguard/policy/enforce/internal/job"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/bare"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/cgroups"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/usage"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/wire"
)

// An Init is the host's hold on the Cmd's process, which somebody else starts
// and waits for. The gVisor runtime has one too. Until [Init.Meet] has returned,
// the methods about the process do nothing.
type Init struct {
	wire.Conn
	job     *job.Job
	start   *watchedContext
	greeted chan struct{} // closed when Meet returns

	mu    sync.Mutex
	pidfd *os.File
	fd    int           // of pidfd, or -1 once released
	gone  chan struct{} // closed when it has exited
}

// NewInit returns a Cmd that runs the host's own binary as role, in dir and with
// attr, and with the other end of the Init's connection.
func NewInit(ctx context.Context, j *job.Job, role, dir string, attr syscall.SysProcAttr) (*exec.Cmd, *Init, error) {
	if err := checkHost(); err != nil {
		return nil, nil, err
	}
	conn, theirs, err := wire.Pair()
	if err != nil {
		return nil, nil, err
	}
	// No terminal to take over; and the init survives a kill of the host's whole
	// process group, to clean up.
	attr.Setsid = true
	w := &watchedContext{Context: ctx, theirs: os.NewFile(uintptr(theirs), "init")}
	w.cmd = exec.CommandContext(w, "/proc/self/exe")
	for _, c := range []*exec.Cmd{w.cmd, &w.made} {
		c.Path, c.Args, c.Env, c.Dir = w.cmd.Path, []string{role, j.Name}, slices.Clone(initEnv()), dir
		c.ExtraFiles, c.SysProcAttr = []*os.File{w.theirs}, new(attr)
	}
	return w.cmd, &Init{Conn: conn, job: j, start: w, greeted: make(chan struct{})}, nil
}

// Meet waits for the init's [wire.Conn.Hello]. From then on, its exit ends the
// stream. An error means that there never was one.
func (p *Init) Meet() error {
	defer close(p.greeted)
	hello, err := p.Receive(nil)
	if err != nil {
		return err
	}
	pidfd := hello.Take(wire.Pidfd)
	_ = unix.SetNonblock(pidfd, true) // so that Go's poller takes it
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pidfd, p.fd, p.gone = os.NewFile(uintptr(pidfd), "init"), pidfd, make(chan struct{})
	raw, _ := p.pidfd.SyscallConn() // fails only for a nil file
	go func() {
		_ = raw.Read(func(fd uintptr) bool { return bare.Readable(false, int(fd)) })
		p.Shutdown()
		close(p.gone)
	}()
	return nil
}

// Settle is for [job.Job.OnStatus]. The runtime closes ended once it has told the
// Job all that it knows, and calls Meet in any case.
func (p *Init) Settle(ended <-chan struct{}) {
	launched, refusal := p.start.state()
	if launched && refusal != "" {
		p.job.Ended(job.Exit{Code: exitcode.Setup, Reason: job.EndSetup, Detail: refusal})
		return
	}
	if launched {
		<-p.greeted
	}
	if p.Exited() || launched && !p.met() {
		<-ended
		if p.start.Context.Err() != nil {
			p.job.Stopping(job.EndCanceled)
		}
		p.job.Ended(job.Exit{Signal: int(unix.SIGKILL)}) // if it was killed before it said anything
	}
}

func (p *Init) met() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pidfd != nil
}

// Exited reports whether the process has ended, and with it all in its pid namespace.
func (p *Init) Exited() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pidfd != nil && (p.fd < 0 || bare.Readable(false, p.fd))
}

func (p *Init) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pidfd != nil && p.fd >= 0 {
		_ = unix.PidfdSendSignal(p.fd, unix.SIGKILL, nil, 0) // it may be dead already
	}
}

func (p *Init) wait() {
	if p.met() {
		<-p.gone
	}
}

// PID returns the process's id in the host's namespace, while it runs.
func (p *Init) PID() (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pidfd != nil && !bare.Readable(false, p.fd) {
		info, _ := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(p.fd))
		if pid := usage.Field(info, "Pid", 10); pid > 0 {
			return int(pid), nil
		}
	}
	return 0, errors.New("the sandbox's init is not running")
}

// Close waits for the process to exit, and releases the descriptors.
func (p *Init) Close() error {
	p.wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pidfd.Close()
	p.fd = -1
	p.start.close()
	return unix.Close(int(p.Conn))
}

// CgroupFiles returns the descriptors by which an init puts its child in g.
func CgroupFiles(g *cgroups.Group) wire.Files {
	files := wire.Files{}
	if g.Dir >= 0 {
		files[wire.Cgroup] = g.Dir
	}
	for i, fd := range g.Tasks {
		files[wire.Tasks+strconv.Itoa(i)] = fd
	}
	return files
}
