package harmless

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/policy"
	"github.com/rceguard/rceguard/policy/enforce"
)

func evaluate(t *testing.T, p policy.Profile) dialogue {
	return converse(t, confined(t, p, "/", python(t, evaluator)...))
}

func (d dialogue) works(format string, args ...any) {
	d.t.Helper()
	assert.NotContains(d.t, d.ask(fmt.Sprintf(format, args...)), "error", format)
}

func (d dialogue) fails(format string, args ...any) {
	d.t.Helper()
	assert.Contains(d.t, d.ask(fmt.Sprintf(format, args...)), "error", format)
}

func TestAPathThatTheServerCreates(t *testing.T) {
	everyMode(t, func(t *testing.T) {
		each(t, []string{"/tmp", "/var/tmp"}, func(t *testing.T, parent string) {
			home := tempDir(t, parent)
			t.Setenv("HOME", home)
			other := write(t, home+"/other", "other")
			p := policy.Profile{Create: []string{home + "/.settings", home + "/.cache-dir", home + "/unused"}}
			server := evaluate(t, p)
			list := fmt.Sprintf("os.listdir(%q)", home)
			assert.Equal(t, "[]", server.ask(list))
			server.works("open(os.path.expanduser('~/.settings'), 'x').write('first')")
			assert.Equal(t, "['.settings']", server.ask(list))
			server.works("os.mkdir(os.path.expanduser('~/.cache-dir'))")
			server.works("append(%q, 'inside')", home+"/.cache-dir/file")
			server.works("os.rename(%q, %q)", home+"/.cache-dir/file", home+"/.cache-dir/moved")
			assert.Equal(t, "first", server.ask(fmt.Sprintf("open(%q).read()", home+"/.settings")))
			for _, attempt := range []string{"open(%q).read()", "append(%q, 'x')", "os.remove(%q)", "os.chmod(%q, 0)", "os.mkdir(%q + '2')"} {
				server.fails(attempt, other)
			}
			server.fails("os.symlink(%q, %q)", other, home+"/unused")
			assert.Equal(t, "inside", read(t, home+"/.cache-dir/moved"))
			assert.Equal(t, "first", evaluate(t, p).ask("open(os.path.expanduser('~/.settings')).read()"))
		})
	})
}

func TestALeftoverJournalCanBeRemovedAndMadeAnew(t *testing.T) {
	everyMode(t, func(t *testing.T) {
		each(t, []string{"/tmp", "/var/tmp"}, func(t *testing.T, parent string) {
			dir := tempDir(t, parent)
			journal, other := write(t, dir+"/db-journal", "left"), write(t, dir+"/other", "other")
			server := evaluate(t, policy.Profile{Create: []string{journal, dir + "/db-wal"}})
			assert.Equal(t, "left", server.ask(fmt.Sprintf("open(%q).read()", journal)))
			server.works("os.remove(%q)", journal)
			server.works("append(%q, 'new')", journal)
			server.fails("os.remove(%q)", other)
			assert.Equal(t, "new", read(t, journal))
		})
	})
}

func TestAGrantInTheHomeCannotBeSavedOverAndLost(t *testing.T) {
	everyMode(t, func(t *testing.T) {
		file := write(t, os.Getenv("HOME")+"/.config/demo.json", "old")
		server := evaluate(t, policy.Profile{Writable: []string{file}})
		server.works("os.chdir(os.path.expanduser('~/.config')) or append('demo.json', '+') or append('new', 'new')")
		assert.Equal(t, "error EBUSY", server.ask("os.rename('new', 'demo.json')"))
		assert.Equal(t, "error EBUSY", server.ask("os.remove('demo.json')"))
		assert.Equal(t, "old+", read(t, file))
	})
}

func TestAGrantInsideAProtectedDirectory(t *testing.T) {
	everyMode(t, func(t *testing.T) {
		dir, p := project.grant(t)
		note, settings := write(t, dir+"/.claude/memory/note", ""), write(t, dir+"/.claude/settings.json", "{}")
		p.Writable = append(p.Writable, dir+"/.claude/memory")
		server := evaluate(t, p)
		server.works("append(%q, 'x') or append(%[1]q + '2', 'x') or os.chmod(%[1]q, 0o600) or os.remove(%[1]q)", note)
		for _, attempt := range []string{"append(%q, 'x')", "append(%q + '2', 'x')", "os.remove(%q)", "os.chmod(%q, 0)"} {
			server.fails(attempt, settings)
		}
	})
}

func TestCodeUnpackedIntoTMPDIR(t *testing.T) {
	everyMode(t, func(t *testing.T) {
		const script = `cp /bin/true "$TMPDIR/unpacked" && "$TMPDIR/unpacked"`
		p := shell()
		assert.Error(t, confined(t, p, "/", "/bin/sh", "-c", script).Run())
		p.ExecTmp = true
		output(t, confined(t, p, "/", "/bin/sh", "-c", script))
	})
}

func TestAFIFOWaitsForItsOtherEnd(t *testing.T) {
	const script = `
import os, signal, threading, time
os.mkfifo("fifo")
for first, second in ("rw", "wr"):
    got = []
    def use(how, pause):
        time.sleep(pause)
        with open("fifo", how) as f: got.append(f.read()) if how == "r" else f.write("text")
    other = threading.Thread(target=use, args=(second, 0.1))
    other.start(); use(first, 0); other.join()
    print(got)
signal.signal(signal.SIGALRM, lambda *_: print("interrupted") or os._exit(0))
signal.setitimer(signal.ITIMER_REAL, 0.1)
open("fifo", "w")
`
	everyMode(t, func(t *testing.T) {
		each(t, []kind{project, denying}, func(t *testing.T, k kind) {
			bothSides(t, func(t *testing.T, command side) {
				dir, p := k.grant(t)
				assert.Equal(t, "['text']\n['text']\ninterrupted\n", output(t, command(t, p, dir, python(t, script)...)))
			})
		})
	})
}

// The supervisor opens these files. If its own copy outlived the server's, a
// lock would stay taken, and a FIFO would take in data that nobody reads.
func TestAClosedFileIsClosed(t *testing.T) {
	const script = `
import fcntl, os
os.mkfifo("fifo")
reader, other = os.open("fifo", os.O_RDONLY | os.O_NONBLOCK), os.open("lock", os.O_CREAT | os.O_RDWR)
def fifo():
    os.close(os.open("fifo", os.O_WRONLY))
    os.read(reader, 1)
def lock():
    fd = os.open("lock", os.O_RDWR)
    fcntl.flock(fd, fcntl.LOCK_EX)
    os.close(fd)
    fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
    fcntl.flock(other, fcntl.LOCK_UN)
for use in fifo, lock:
    still_open = 0
    for _ in range(2000):
        try:
            use()
        except BlockingIOError:
            still_open += 1
    print(use.__name__, still_open)
`
	everyMode(t, func(t *testing.T) {
		each(t, []kind{project, denying}, func(t *testing.T, k kind) {
			bothSides(t, func(t *testing.T, command side) {
				dir, p := k.grant(t)
				assert.Equal(t, "fifo 0\nlock 0\n", output(t, command(t, p, dir, python(t, script)...)))
			})
		})
	})
}

func TestTheReportNamesTheSupervisor(t *testing.T) {
	asUser(t, func(t *testing.T) {
		for k, want := range map[kind]bool{plain: false, project: true, denying: true} {
			_, p := k.grant(t)
			files := box(t, enforce.Options{Dir: "/"}, p, "/bin/true").Report().Guarantee(enforce.Files)
			assert.Equal(t, want, strings.Contains(files.Mechanism, "supervisor"), "%s: %s", k, files.Mechanism)
		}
	})
}

// The test has an /etc/ssh of its own, in a mount namespace.
func TestSSHTakesRootsConfiguration(t *testing.T) {
	if !unshared(t, syscall.CLONE_NEWNS) {
		return
	}
	ssh := testenv.Tool(t, "ssh")
	if !testenv.Rerun() {
		require.NoError(t, unix.Mount("tmpfs", "/etc/ssh", "tmpfs", 0, "mode=755"))
		write(t, "/etc/ssh/ssh_config", "Include /etc/ssh/ssh_config.d/*.conf\n")
		write(t, "/etc/ssh/ssh_config.d/site.conf", "Host build\n  HostName build.example.test\n")
	}
	asUser(t, func(t *testing.T) {
		argv := []string{ssh, "-G", "build"} // which only prints the configuration
		for _, cmd := range []*exec.Cmd{control(t, shell(), "/", argv...), confined(t, policy.Profile{ReadOnly: []string{"/etc/ssh"}}, "/", argv...)} {
			assert.Contains(t, output(t, cmd), "hostname build.example.test")
		}
	})
}
