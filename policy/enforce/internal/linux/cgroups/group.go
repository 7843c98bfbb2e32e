//go:build linux && (amd64 || arm64)

package cgroups

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rceguard/rceguard/cgroup"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/leftover"
)

// A Request describes the cgroup of one sandbox.
type Request struct {
	Name string // from package leftover
	// Spec must hold only files of controllers that the Host has.
	Spec    cgroup.Spec
	CPUTime bool // account for it
	Unified bool // make a v2 cgroup even if the limits are in v1
	// Init returns the pid of the sandbox's init, waiting for it if need be, or
	// an error if it has exited.
	Init func() (int, error)
}

// A Group is a sandbox's cgroup, which in v1 is a directory in each hierarchy.
type Group struct {
	// Unified is its v2 directory, and Dir that, open; or "" and -1.
	Unified string
	Dir     int
	// Tasks are its v1 tasks files, open for writing.
	Tasks []int
	// SwapUnlimited says that the machine has swap, but cannot account for it.
	SwapUnlimited bool

	v1    bool
	scope *scope            // that it is in, or nil
	dirs  map[string]string // by controller
	locks map[string]int    // by directory
}

// Create makes the Group. It must be removed, also after an error.
func (h Host) Create(ctx context.Context, r Request) (*Group, error) {
	g := &Group{Dir: -1, v1: h.Kind == V1, dirs: map[string]string{}, locks: map[string]int{}}
	parents := map[string]string{}
	for file := range r.Spec {
		controller, _, _ := strings.Cut(file, ".")
		parents[controller] = h.Parents[controller]
	}
	if r.CPUTime {
		parents[CPUTime] = h.Parents[CPUTime]
	}
	const unified = ""
	if r.Unified || len(parents) > 0 && !g.v1 {
		parents[unified] = h.Unified
	}
	if h.Kind == Systemd && len(parents) > 0 {
		var err error
		if g.scope, err = h.enterScope(ctx, r); err != nil {
			return g, err
		}
		for controller := range parents {
			parents[controller] = g.scope.dir
		}
	}
	for controller, parent := range parents {
		if parent == "" {
			return g, errors.New("a guard needs a cgroup v2 directory that this user may create in; run as root, with cgroup v2 mounted")
		}
		dir, err := g.make(parent, r.Name, controller != unified && g.v1)
		if err != nil {
			return g, fmt.Errorf("create a cgroup: %w", err)
		}
		if g.dirs[controller] = dir; controller == unified {
			g.Unified, g.Dir = dir, g.locks[dir]
		}
	}
	for _, file := range slices.Sorted(maps.Keys(r.Spec)) {
		if err := g.set(file, r.Spec); err != nil {
			return g, fmt.Errorf("set %s: %w", file, err)
		}
	}
	return g, nil
}

func (g *Group) make(parent, name string, v1 bool) (string, error) {
	dir, err := cgroup.Path(parent, name)
	if _, made := g.locks[dir]; made || err != nil { // controllers may share a hierarchy
		return dir, err
	}
	lock, err := leftover.Make(dir, 0o755)
	if err != nil {
		return "", err
	}
	g.locks[dir] = lock
	if v1 {
		tasks, err := unix.Openat(lock, "tasks", unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return "", err
		}
		g.Tasks = append(g.Tasks, tasks)
	}
	return dir, nil
}

// set writes one entry of a v2 spec, or what means the same in v1.
func (g *Group) set(file string, spec cgroup.Spec) error {
	controller, _, _ := strings.Cut(file, ".")
	dir, value := g.dirs[controller], spec[file]
	var err error
	switch {
	case !g.v1 || file == "pids.max":
		err = write(dir, file, value)
	case strings.HasPrefix(value, "max"):
	case file == "memory.max":
		err = write(dir, "memory.limit_in_bytes", value)
	case file == "memory.swap.max":
		memory, _ := strconv.ParseInt(spec["memory.max"], 10, 64)
		swap, _ := strconv.ParseInt(value, 10, 64)
		err = write(dir, "memory.memsw.limit_in_bytes", strconv.FormatInt(memory+swap, 10))
	case file == "cpu.max":
		quota, period, _ := strings.Cut(value, " ")
		if period != "100000" { // the default, and a write is slow
			err = write(dir, "cpu.cfs_period_us", period)
		}
		// v1 refuses a rate above a parent's, and that lower one then applies.
		if err == nil {
			if err = write(dir, "cpu.cfs_quota_us", quota); errors.Is(err, unix.EINVAL) {
				err = nil
			}
		}
	default:
		err = errors.New("cgroup v1 has no such limit")
	}
	if file == "memory.swap.max" && errors.Is(err, fs.ErrNotExist) {
		swaps, _ := os.ReadFile("/proc/swaps")
		g.SwapUnlimited = bytes.Count(swaps, []byte("\n")) > 1
		return nil
	}
	return err
}

func write(dir, file, value string) error {
	fd, err := unix.Open(dir+"/"+file, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		for err = unix.EINTR; err == unix.EINTR; { // which a memory limit gives, even with SA_RESTART
			_, err = unix.Write(fd, []byte(value))
		}
		unix.Close(fd)
	}
	if err != nil {
		return &fs.PathError{Op: "write", Path: dir + "/" + file, Err: err}
	}
	return nil
}

// count reads the number after key in a control file, or the whole file's if
// key is empty. It is 0 if there is none.
func (g *Group) count(controller, file, key string) int64 {
	if g.dirs[controller] == "" {
		return 0
	}
	text, _ := os.ReadFile(g.dirs[controller] + "/" + file)
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, key); ok {
			n, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			return n
		}
	}
	return 0
}

// OutOfMemory reports whether the kernel has killed a process for the limit.
func (g *Group) OutOfMemory() bool {
	if g.v1 {
		return g.count(Memory, "memory.oom_control", "oom_kill ") > 0
	}
	return g.count(Memory, "memory.events", "oom_kill ") > 0
}

// RefusedTask reports whether the kernel has refused a process or thread.
func (g *Group) RefusedTask() bool { return g.count(Pids, "pids.events", "max ") > 0 }

// CPUTime returns the time used so far, if the Request asked for it.
func (g *Group) CPUTime() time.Duration {
	if g.v1 {
		return time.Duration(g.count(CPUTime, "cpuacct.usage", ""))
	}
	return time.Duration(g.count(CPUTime, "cpu.stat", "usage_usec ")) * time.Microsecond
}

// Remove deletes the Group, whose processes must have been killed, and whose
// init must have been told to exit.
func (g *Group) Remove() error {
	for _, fd := range g.Tasks {
		unix.Close(fd)
	}
	var errs []error
	for dir, lock := range g.locks {
		errs = append(errs, removeDir(dir))
		unix.Close(lock)
	}
	if g.scope != nil {
		errs = append(errs, g.scope.remove())
	}
	return errors.Join(errs...)
}

// removeDir removes a cgroup if it is there. It waits for processes that are
// dying, which still count.
func removeDir(dir string) error {
	err := unix.Rmdir(dir)
	for deadline := time.Now().Add(10 * time.Second); err == unix.EBUSY && time.Now().Before(deadline); err = unix.Rmdir(dir) {
		time.Sleep(time.Millisecond)
	}
	if err != nil && err != unix.ENOENT {
		return &fs.PathError{Op: "remove cgroup", Path: dir, Err: err}
	}
	return nil
}

// Sweep removes the cgroups of hosts that were killed.
func (h Host) Sweep() {
	for _, parent := range slices.Compact(slices.Sorted(maps.Values(h.Parents))) {
		leftover.Sweep(parent, unix.Rmdir)
	}
	if h.Kind != V2 {
		leftover.Sweep(h.Unified, unix.Rmdir)
	}
}
