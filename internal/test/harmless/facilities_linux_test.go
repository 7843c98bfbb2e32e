package harmless

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/policy"
)

func TestOrdinaryFacilitiesWork(t *testing.T) {
	const echo = `
os.write(master, b"hello\n")
assert os.isatty(slave)
print(os.read(slave, 5).decode())`
	everyMode(t, func(t *testing.T) {
		for _, c := range []struct{ name, script string }{
			{"openpty", "master, slave = os.openpty()" + echo},
			{"ptsname", `
import ctypes
libc = ctypes.CDLL(None)
libc.ptsname.restype = ctypes.c_char_p
master = os.open("/dev/ptmx", os.O_RDWR | os.O_NOCTTY)
assert libc.grantpt(master) == 0 and libc.unlockpt(master) == 0
slave = os.open(libc.ptsname(master), os.O_RDWR | os.O_NOCTTY)` + echo},
			{"multiprocessing.Lock", "import multiprocessing\nwith multiprocessing.Lock(): print('hello')"},
		} {
			t.Run(c.name, func(t *testing.T) {
				bothSides(t, func(t *testing.T, command side) {
					dir, p := plain.grant(t)
					assert.Equal(t, "hello\n", output(t, command(t, p, dir, python(t, "import os\n"+c.script)...)))
				})
			})
		}
	})
}

func TestAServerReachesItsOwnSockets(t *testing.T) {
	const script = `
import os, socket, tempfile
def talk():
    listener, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    listener.bind(os.path.abspath("socket"))
    listener.listen()
    try:
        client.connect("socket")
    except PermissionError:
        return "refused"
    client.send(b"hello")
    return listener.accept()[0].recv(5).decode()
print("grant:", talk())
with tempfile.TemporaryDirectory() as private:
    os.chdir(private)
    print("private:", talk())`
	const both = "grant: hello\nprivate: hello\n"
	everyMode(t, func(t *testing.T) {
		want := both
		if testenv.Current() == testenv.NoUserNS && !landlockJudgesSockets(t) {
			want = "grant: refused\nprivate: hello\n" // nothing tells its own from another program's
		}
		for _, k := range []kind{plain, project} {
			dir, p := k.grant(t)
			assert.Equal(t, both, output(t, control(t, p, dir, python(t, script)...)), k)
			dir, p = k.grant(t)
			assert.Equal(t, want, output(t, confined(t, p, dir, python(t, script)...)), k)
		}
	})
}

// Where the ordinary user has no cgroup, the total is sampled.
func TestSharedMemoryCountsOnce(t *testing.T) {
	const script = `
import os, time
shared = b"x" * (100 << 20)
for i in range(3):
    if os.fork() == 0:
        time.sleep(1)
        os._exit(0)
print([os.wait()[1] for i in range(3)])`
	everyMode(t, func(t *testing.T) {
		bothSides(t, func(t *testing.T, command side) {
			assert.Equal(t, "[0, 0, 0]\n", output(t, command(t, policy.Profile{MemMB: 256}, "/", python(t, script)...)))
		})
	})
}

func TestStdoutCanBeReopened(t *testing.T) {
	everyMode(t, func(t *testing.T) {
		each(t, []kind{plain, project, denying}, func(t *testing.T, k kind) {
			each(t, []string{"by the host", "by the server"}, func(t *testing.T, redirected string) {
				bothSides(t, func(t *testing.T, command side) {
					dir, p := k.grant(t)
					script, log := "echo one >/dev/stdout; echo two >>/dev/fd/1", dir+"/log"
					if redirected == "by the server" {
						output(t, command(t, p, dir, "/bin/sh", "-ec", "exec >log; "+script))
					} else {
						file, err := os.Create(log)
						require.NoError(t, err)
						defer file.Close()
						cmd := command(t, p, dir, "/bin/sh", "-ec", script)
						cmd.Stdout, cmd.Stderr = file, t.Output()
						require.NoError(t, cmd.Run())
					}
					assert.Equal(t, "one\ntwo\n", read(t, log))
				})
			})
		})
	})
}

// A stream comes from the host's own mounts, which are not read-only.
func TestStreamsKeepTheirMode(t *testing.T) {
	const script = `
import os, sys
fd = int(sys.argv[1])
for way in fd, f"/proc/self/fd/{fd}", ["/dev/stdin", "/dev/stdout"][fd]:
    try:
        os.chmod(way, 0o707)
        print("changed", file=sys.stderr)
    except OSError:
        print("refused", file=sys.stderr)`
	// Only root can make a device, so it makes one for each identity.
	const devicesVar = "RCEGUARD_TEST_DEVICES"
	if !testenv.Rerun() {
		testenv.Need(t, os.Getuid() == 0, "root, to make a device")
		t.Setenv(devicesVar, tempDir(t, "/var/tmp"))
		for _, m := range []testenv.Mode{testenv.Root, testenv.User, testenv.NoUserNS} {
			null := os.Getenv(devicesVar) + "/" + string(m)
			require.NoError(t, unix.Mknod(null, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 3))))
			testenv.Chown(t, m, null)
		}
	}
	open := func(t *testing.T, path string, flags int) *os.File {
		f, err := os.OpenFile(path, flags|unix.O_NOCTTY, 0)
		require.NoError(t, err)
		t.Cleanup(func() { f.Close() })
		return f
	}
	everyMode(t, func(t *testing.T) {
		each(t, []string{"null in", "null out", "terminal in", "terminal out", "file in"}, func(t *testing.T, name string) {
			var stream *os.File
			switch strings.Fields(name)[0] {
			case "null":
				stream = open(t, os.Getenv(devicesVar)+"/"+string(testenv.Current()), os.O_RDWR)
			case "file":
				stream = open(t, write(t, tempDir(t, "/var/tmp")+"/file", "text"), os.O_RDONLY)
			case "terminal":
				master := int(open(t, "/dev/ptmx", os.O_RDWR).Fd())
				require.NoError(t, unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
				number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
				require.NoError(t, err)
				stream = open(t, fmt.Sprint("/dev/pts/", number), os.O_RDWR)
			}
			try := func(command side) (said string, mode os.FileMode) {
				require.NoError(t, stream.Chmod(0o600))
				dir, p := plain.grant(t)
				fd := map[string]string{"in": "0", "out": "1"}[strings.Fields(name)[1]]
				cmd := command(t, p, dir, python(t, script, fd)...)
				var stderr strings.Builder
				// Pipes for the other streams, or os/exec would hand over the machine's /dev/null.
				cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(""), &stderr, &stderr
				if fd == "0" {
					cmd.Stdin = stream
				} else {
					cmd.Stdout = stream
				}
				require.NoError(t, cmd.Run(), &stderr)
				info, err := stream.Stat()
				require.NoError(t, err)
				return stderr.String(), info.Mode().Perm()
			}
			said, mode := try(control)
			require.Equal(t, "changed\nchanged\nchanged\n", said)
			require.EqualValues(t, 0o707, mode)
			said, mode = try(confined)
			require.Equal(t, 3, strings.Count(said, "\n"), said)
			assert.EqualValues(t, 0o600, mode, said)
		})
	})
}
