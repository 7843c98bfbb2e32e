//go:build linux && (amd64 || arm64)

package cgroups

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"time"
)

// busctl comes with systemd. It is not looked up in PATH, where a server might
// be able to write.
func busctl() string {
	for _, p := range []string{"/usr/bin/busctl", "/bin/busctl", "/run/current-system/sw/bin/busctl"} {
		if exists(p) {
			return p
		}
	}
	return ""
}

func exists(p string) bool {
	_, err := os.Stat(p)
	return err == nil
}

// findSystemd returns the file that lists the controllers of the caller's
// service manager, and the socket of its bus.
func findSystemd() (controllerList, bus string) {
	const root = "/sys/fs/cgroup"
	controllerList, bus = root+"/cgroup.controllers", "/run/dbus/system_bus_socket"
	if uid := os.Getuid(); uid != 0 {
		controllerList = fmt.Sprintf("%s/user.slice/user-%d.slice/user@%[2]d.service/cgroup.controllers", root, uid)
		bus = fmt.Sprintf("/run/user/%d/bus", uid) // MCP clients often drop XDG_RUNTIME_DIR
	}
	if !exists("/run/systemd/system") || !writable(bus) || busctl() == "" {
		return "", ""
	}
	return controllerList, bus
}

// A scope is a unit of systemd's whose cgroup is delegated to the caller.
type scope struct {
	bus, unit string
	dir       string // once the init is there
}

// initCgroup holds the init, since a cgroup that passes controllers on cannot
// hold a process itself.
const initCgroup = "/init"

// call calls a method of the service manager about the unit.
func (s *scope) call(ctx context.Context, method, signature string, args ...string) error {
	argv := []string{"--address=unix:path=" + s.bus, "--quiet", "call",
		"org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", method, signature, s.unit}
	if out, err := exec.CommandContext(ctx, busctl(), append(argv, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(out)))
	}
	return nil
}

// enterScope has systemd move the init into a new scope, and makes that ready for
// a child with limits. The scope must be removed, also after an error.
func (h Host) enterScope(ctx context.Context, r Request) (*scope, error) {
	init, err := r.Init()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	s, pid := &scope{bus: h.bus, unit: r.Name + ".scope"}, strconv.Itoa(init)
	if err := s.call(ctx, "StartTransientUnit", "ssa(sv)a(sa(sv))", "fail",
		"3", "PIDs", "au", "1", pid, "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed", "0"); err != nil {
		return s, fmt.Errorf("ask systemd for a scope: %w", err)
	}
	// The call only queues the job.
	dir := directoriesOf(pid)[""]
	for ; path.Base(dir) != s.unit; dir = directoriesOf(pid)[""] {
		if _, err := r.Init(); err != nil {
			return s, err
		}
		if ctx.Err() != nil || dir == "" {
			return s, fmt.Errorf("systemd did not start %s", s.unit)
		}
		time.Sleep(time.Millisecond)
	}
	s.dir = dir
	if err := os.Mkdir(dir+initCgroup, 0o755); err != nil {
		return s, err
	}
	if err := write(dir+initCgroup, "cgroup.procs", pid); err != nil {
		return s, err
	}
	var enable []string
	for controller := range h.Parents {
		if controller != CPUTime {
			enable = append(enable, "+"+controller)
		}
	}
	return s, write(dir, "cgroup.subtree_control", strings.Join(enable, " "))
}

// remove ends the scope once the init has exited. systemd does that for a host
// that was killed, but cannot be relied on: it keeps a unit for ever if the init
// died before it was moved there, and it can drop a unit and leave the directory.
func (s *scope) remove() error {
	var err error
	if s.dir != "" {
		err = removeDir(s.dir + initCgroup) // which waits for the init
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = s.call(ctx, "StopUnit", "ss", "replace") // an error if systemd has dropped it already
	if s.dir != "" && err == nil {
		err = removeDir(s.dir)
	}
	return err
}
