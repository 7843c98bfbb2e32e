package harmless

import (
	"bufio"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/internal/test/testenv/rerun"
	"github.com/rceguard/rceguard/landlock"
	"github.com/rceguard/rceguard/policy"
	"github.com/rceguard/rceguard/policy/enforce"
)

// A kind is a kind of writable grant.
type kind string

const (
	plain   kind = "plain"
	project kind = "project" // a git checkout, with the default protection
	denying kind = "denying" // it holds an fsDeny path
)

// fill makes the directory dir a grant of this kind, and returns its profile.
func (k kind) fill(t testing.TB, dir string) policy.Profile {
	p := shell()
	p.Writable = []string{dir}
	switch k {
	case project:
		git(t, dir, "init", "-q")
	case denying:
		p.Deny = []string{write(t, dir+"/secret", "secret")}
	}
	return p
}

func (k kind) grant(t testing.TB) (string, policy.Profile) {
	dir := tempDir(t, "/var/tmp")
	return dir, k.fill(t, dir)
}

// shell is a profile that may run the system's programs, and reach nothing.
func shell() policy.Profile { return policy.Profile{Tier: policy.High, Egress: []string{}} }

// A side returns a command that runs argv in dir, under p or not.
type side func(t testing.TB, p policy.Profile, dir string, argv ...string) *exec.Cmd

func confined(t testing.TB, p policy.Profile, dir string, argv ...string) *exec.Cmd {
	return box(t, enforce.Options{Dir: dir}, p, argv...).Cmd
}

// control confines nothing. Like a server, it has no capabilities under root.
func control(t testing.TB, _ policy.Profile, dir string, argv ...string) *exec.Cmd {
	if os.Getuid() == 0 {
		argv = slices.Concat([]string{testenv.Tool(t, "setpriv"), "--securebits=+noroot", "--bounding-set=-all", "--inh-caps=-all"}, argv)
	}
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}
	return cmd
}

func bothSides(t *testing.T, f func(t *testing.T, command side)) {
	t.Run("control", func(t *testing.T) { f(t, control) })
	t.Run("confined", func(t *testing.T) { f(t, confined) })
}

func box(t testing.TB, o enforce.Options, p policy.Profile, argv ...string) *enforce.Box {
	plan, err := policy.Synthesize(p)
	require.NoError(t, err)
	b, err := o.Command(t.Context(), plan, argv[0], argv[1:]...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	return b
}

// prepare gives the test a home, and checks that the machine can confine.
func prepare(t testing.TB) {
	testenv.Home(t)
	t.Setenv("PATH", "/usr/bin:/bin:/usr/sbin:/sbin")
	report, err := enforce.Platform()
	testenv.Need(t, err == nil, "Landlock")
	testenv.Need(t, report.Namespaces || testenv.Current() == testenv.NoUserNS, "user namespaces")
}

// landlockJudgesSockets reports whether this kernel's Landlock has rules for Unix sockets.
func landlockJudgesSockets(t testing.TB) bool {
	report, err := enforce.Platform()
	require.NoError(t, err)
	return landlock.DenyAll(report.LandlockABI).HandledFS&landlock.ResolveUnix != 0
}

func everyMode(t *testing.T, f func(t *testing.T)) {
	testenv.Modes(t, func(t *testing.T, _ testenv.Mode) { prepare(t); f(t) })
}

func asUser(t *testing.T, f func(t *testing.T)) {
	testenv.As(t, testenv.User, func(t *testing.T) { prepare(t); f(t) })
}

// unshared reports whether t runs in new namespaces of the kinds in flags. If it
// does not, it is run again there, and the caller must return.
func unshared(t *testing.T, flags uintptr) bool {
	testenv.Need(t, testenv.Rerun() || os.Getuid() == 0, "root, to make a namespace")
	// With Unshareflags, Go also makes every mount private.
	return again(t, &syscall.SysProcAttr{Unshareflags: flags})
}

// again reports whether t has a process of its own. If it does not, it is run
// again in one, and the caller must return.
func again(t *testing.T, attr *syscall.SysProcAttr) bool {
	const inside = "RCEGUARD_TEST_AGAIN"
	if os.Getenv(inside) != "" {
		return true
	}
	cmd := exec.Command("/proc/self/exe", rerun.Args(t)...)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), inside+"=1"), attr
	out, err := cmd.CombinedOutput()
	rerun.Judge(t, string(out), err)
	return false
}

// offline is unshared for a network namespace that has only loopback.
func offline(t *testing.T) bool {
	inside := unshared(t, syscall.CLONE_NEWNET)
	if inside && !testenv.Rerun() {
		output(t, exec.Command(testenv.Tool(t, "ip"), "link", "set", "lo", "up"))
	}
	return inside
}

func each[T ~string](t *testing.T, values []T, f func(t *testing.T, value T)) {
	for _, v := range values {
		t.Run(strings.ReplaceAll(strings.Trim(string(v), "/"), "/", "-"), func(t *testing.T) { f(t, v) })
	}
}

// tempDir makes a directory in parent. With namespaces /tmp is private, so
// grants there and elsewhere are laid out differently.
func tempDir(t testing.TB, parent string) string {
	dir, err := os.MkdirTemp(parent, "harmless")
	require.NoError(t, err)
	t.Cleanup(func() { removeAll(t, dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

// removeAll also removes directories that their owner cannot enter.
func removeAll(t testing.TB, dir string) {
	if os.RemoveAll(dir) == nil {
		return
	}
	assert.NoError(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.IsDir() {
			return err
		}
		return os.Chmod(path, 0o700)
	}))
	assert.NoError(t, os.RemoveAll(dir))
}

func write(t testing.TB, path, text string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func read(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// output requires that cmd succeeds.
func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func git(t testing.TB, dir string, args ...string) {
	settings := []string{"-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "gc.auto=0"}
	output(t, exec.Command(testenv.Tool(t, "git"), append(settings, args...)...))
}

func python(t testing.TB, script string, args ...string) []string {
	return append([]string{testenv.Tool(t, "python3"), "-BIuc", script}, args...)
}

// A dialogue is a started command that answers each line with one.
type dialogue struct {
	t     testing.TB
	stdin io.WriteCloser
	lines *bufio.Reader
}

func converse(t testing.TB, cmd *exec.Cmd) dialogue {
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = os.Stderr
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { stdin.Close(); _ = cmd.Wait() }) // by now the context has killed it
	return dialogue{t, stdin, bufio.NewReader(stdout)}
}

func (d dialogue) ask(line string) string {
	d.t.Helper()
	_, err := io.WriteString(d.stdin, line+"\n")
	require.NoError(d.t, err)
	answer, err := d.lines.ReadString('\n')
	require.NoError(d.t, err)
	return strings.TrimSuffix(answer, "\n")
}
