package enforce_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/internal/test/testenv/guest"
	"github.com/rceguard/rceguard/policy"
	"github.com/rceguard/rceguard/policy/enforce"
)

// These tests boot Debian's kernel with only cgroup v2, and with swap.

const (
	guestCgroups = "/sys/fs/cgroup"
	guestHog     = "dd if=/dev/zero of=/dev/null bs=96M count=1"
)

func TestGuestCgroupV2(t *testing.T) {
	guest.Run(t, guest.Config{}, func(t *testing.T) {
		t.Run("limits", func(t *testing.T) { guestLimitsBite(t, "cgroup v2") })

		t.Run("swap would have hidden the hog", func(t *testing.T) {
			dir := filepath.Join(guestCgroups, "control")
			require.NoError(t, os.Mkdir(dir, 0o755))
			require.NoError(t, os.WriteFile(dir+"/memory.max", []byte("64M"), 0))
			cgroup, err := os.Open(dir)
			require.NoError(t, err)
			defer cgroup.Close()
			cmd := exec.Command("/bin/busybox", "sh", "-c", guestHog)
			cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
			assert.NoError(t, cmd.Run())
		})

		t.Run("not delegated", func(t *testing.T) {
			testenv.As(t, testenv.User, func(t *testing.T) {
				_, err := guestShell(t, policy.Profile{CPUs: 0.5}, "true")
				var refusal *enforce.PromiseError
				require.ErrorAs(t, err, &refusal)
				assert.Equal(t, enforce.CPU, refusal.Promise)

				box, err := guestShell(t, policy.Profile{}, "true")
				require.NoError(t, err)
				require.NoError(t, box.Cmd.Run())
				assert.Equal(t, enforce.Weaker, box.Report().Guarantee(enforce.Memory).Strength)
			})
		})

		// Truncation is the first right that Landlock's second ABI lacks.
		t.Run("older Landlock", func(t *testing.T) {
			testenv.Modes(t, func(t *testing.T, _ testenv.Mode) {
				dir := testenv.TempDir(t)
				require.NoError(t, os.WriteFile(dir+"/file", []byte("text"), 0o644))
				box, err := guestShell(t, policy.Profile{ReadOnly: []string{dir}}, "cat "+dir+"/file")
				require.NoError(t, err)
				require.NoError(t, box.Cmd.Run())
				report := box.Report()
				assert.Equal(t, 2, report.LandlockABI)
				assert.Contains(t, strings.Join(report.Guarantee(enforce.Files).Notes, " "), "truncation")
			})
		})
	})
}

func TestGuestSystemdScope(t *testing.T) {
	guest.Run(t, guest.Config{Systemd: true}, func(t *testing.T) {
		testenv.Modes(t, func(t *testing.T, m testenv.Mode) {
			guestLimitsBite(t, "cgroup v2 in a systemd scope")
			manager := "--system"
			if m != testenv.Root { // whose manager is process 1, and cannot be paused
				manager = "--user"
				t.Run("killed before it has a scope", guestKillBeforeScope)
			}
			assert.EventuallyWithT(t, func(t *assert.CollectT) {
				list := exec.Command("systemctl", manager, "list-units", "--all", "--no-legend", "rceguard-*")
				list.Env = []string{"XDG_RUNTIME_DIR=" + guest.UserRuntimeDir}
				units, err := list.CombinedOutput()
				assert.NoError(t, err)
				assert.Empty(t, string(units))
				assert.Empty(t, guestSandboxCgroups())
			}, time.Minute, 100*time.Millisecond)
		})
	})
}

// guestKillBeforeScope has systemd start a scope for an init that is a zombie.
// Such a scope never becomes empty, for it never held anything.
func guestKillBeforeScope(t *testing.T) {
	procs, err := os.ReadFile(guestCgroups + "/user.slice/user-65534.slice/user@65534.service/init.scope/cgroup.procs")
	require.NoError(t, err)
	manager, err := strconv.Atoi(strings.TrimSpace(string(procs)))
	require.NoError(t, err)
	box, err := guestShell(t, policy.Profile{}, "true")
	require.NoError(t, err)

	require.NoError(t, unix.Kill(manager, unix.SIGSTOP))
	defer unix.Kill(manager, unix.SIGCONT) //nolint:errcheck // for a failure before the one below
	require.NoError(t, box.Cmd.Start())
	require.Eventually(t, func() bool { return exec.Command("pidof", "busctl").Run() == nil }, time.Minute, 10*time.Millisecond)
	require.NoError(t, box.Cmd.Process.Kill())
	require.NoError(t, unix.Waitid(unix.P_PID, box.Cmd.Process.Pid, nil, unix.WEXITED|unix.WNOWAIT, nil))
	require.NoError(t, unix.Kill(manager, unix.SIGCONT))

	assert.NoError(t, box.Close())
	assert.Error(t, box.Cmd.Wait())
}

func TestGuestWithoutLandlock(t *testing.T) {
	guest.Run(t, guest.Config{LSM: "yama"}, func(t *testing.T) {
		testenv.Modes(t, func(t *testing.T, m testenv.Mode) {
			_, err := guestShell(t, policy.Profile{}, "true")
			var refusal *enforce.PromiseError
			require.ErrorAs(t, err, &refusal)
			assert.Equal(t, enforce.Files, refusal.Promise)
			assert.Contains(t, refusal.Remedy, "landlock")

			box, err := guestShell(t, policy.Profile{}, "true", enforce.Files)
			if m == testenv.NoUserNS { // nothing is left to shield other processes
				require.ErrorAs(t, err, &refusal)
				assert.Equal(t, enforce.Processes, refusal.Promise)
				return
			}
			require.NoError(t, err)
			require.NoError(t, box.Cmd.Run())
			assert.Equal(t, enforce.Waived, box.Report().Guarantee(enforce.Files).Strength)
		})
	})
}

// guestShell prepares a script for busybox's shell, which has its commands
// built in.
func guestShell(t *testing.T, profile policy.Profile, script string, without ...enforce.Promise) (*enforce.Box, error) {
	t.Helper()
	testenv.Home(t)
	plan, err := policy.Synthesize(profile)
	require.NoError(t, err)
	box, err := enforce.Options{Without: without}.Command(t.Context(), plan, "/bin/busybox", "sh", "-c", script)
	if err == nil {
		box.Cmd.Stderr = t.Output()
		t.Cleanup(func() { assert.NoError(t, box.Close()) })
	}
	return box, err
}

func guestLimitsBite(t *testing.T, mechanism string) {
	run := func(t *testing.T, profile policy.Profile, script string) enforce.Report {
		box, err := guestShell(t, profile, script)
		require.NoError(t, err)
		_ = box.Cmd.Run() // the Report says how it ended
		assert.NoError(t, box.Close())
		assert.Empty(t, guestSandboxCgroups())
		return box.Report()
	}
	succeeded := &enforce.Exit{Reason: enforce.ExitNormal}

	t.Run("memory", func(t *testing.T) {
		report := run(t, policy.Profile{MemMB: 64}, guestHog)
		assert.Equal(t, enforce.ExitMemory, report.Exit.Reason)
		assert.Equal(t, mechanism, report.Guarantee(enforce.Memory).Mechanism)
		assert.Equal(t, succeeded, run(t, policy.Profile{MemMB: 200}, guestHog).Exit)
	})

	t.Run("pids", func(t *testing.T) {
		const forks = "for i in 1 2 3 4 5 6 7 8; do sleep 600 & done"
		report := run(t, policy.Profile{PidMax: 6}, forks)
		assert.Equal(t, enforce.ExitPids, report.Exit.Reason)
		assert.Contains(t, report.Guarantee(enforce.Processes).Mechanism, mechanism)
		assert.Equal(t, succeeded, run(t, policy.Profile{PidMax: 12}, forks).Exit)
	})

	t.Run("cpu", func(t *testing.T) {
		box, err := guestShell(t, policy.Profile{CPUs: 0.1}, "while :; do :; done")
		require.NoError(t, err)
		require.NoError(t, box.Cmd.Start())
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			dirs := guestSandboxCgroups()
			require.NotEmpty(t, dirs)
			stat := guestCPUStat(dirs[len(dirs)-1])
			assert.Greater(t, stat["nr_throttled"], 10)
			assert.Greater(t, stat["throttled_usec"], 2*stat["usage_usec"])
		}, 2*time.Minute, 500*time.Millisecond)
		assert.NoError(t, box.Close())
		assert.Error(t, box.Cmd.Wait())
		assert.Empty(t, guestSandboxCgroups())
	})
}

// guestSandboxCgroups lists the cgroups and scopes of sandboxes, outer first.
func guestSandboxCgroups() (dirs []string) {
	_ = filepath.WalkDir(guestCgroups, func(path string, d fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(d.Name(), "rceguard-") {
			dirs = append(dirs, path)
		}
		return nil // one may vanish meanwhile
	})
	return dirs
}

func guestCPUStat(dir string) map[string]int {
	text, _ := os.ReadFile(dir + "/cpu.stat")
	stat := map[string]int{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		stat[key], _ = strconv.Atoi(value)
	}
	return stat
}
