//go:build unix

package explain

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/policy"
	"github.com/rceguard/rceguard/policy/enforce"
)

// furnished returns a home with a project in app, and a profile that grants it.
func furnished(t *testing.T) (string, policy.Profile) {
	home := realPath(testenv.Home(t))
	for _, name := range []string{"app/package.json", "app/.vscode/settings.json", "docs/a", "data/a", "my data/a b", ".aws/credentials", ".demo/token", "bin/tool", "data/it's $x", "data/it's", "data/a\nb", "docs/remove"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(home+"/"+name), 0o700))
		require.NoError(t, os.WriteFile(home+"/"+name, nil, 0o600))
	}
	require.NoError(t, os.Chmod(home+"/bin/tool", 0o700))
	t.Setenv("PATH", home+"/bin")
	return home, policy.Profile{Writable: []string{home + "/app"}, ReadOnly: []string{home + "/docs"}}
}

func TestCausesInErrorText(t *testing.T) {
	home, profile := furnished(t)
	for text, want := range map[string]string{
		"Error: ENOENT: no such file or directory, open '@/data/a'":                            "--read @/data/a ",
		"FileNotFoundError: [Errno 2] No such file or directory: '@/my data/a b'":              "--read '@/my data/a b' ",
		"cat: @/my data/a b: No such file or directory":                                        "--read '@/my data/a b' ",
		"open ../data/a: permission denied":                                                    "--read @/data/a ",
		"java.io.FileNotFoundException: @/data/a (No such file or directory)":                  "--read @/data/a ",
		"java.nio.file.AccessDeniedException: @/data/a":                                        "--read @/data/a ",
		"No such file or directory @ rb_sysopen - @/data/a (Errno::ENOENT)":                    "--read @/data/a ",
		"Error: failed to load @/data/a\n\nCaused by:\n  Permission denied (os error 13)":      "--read @/data/a ",
		`{"level":"error","msg":"open @/data/a: no such file or directory"}`:                   "--read @/data/a ",
		`{"a":1,"b":1,"c":1,"d":1,"e":"x","f":"y","tool":1,"code":"ENOENT","path":"@/data/a"}`: "--read @/data/a ",
		"OSError: [Errno 30] Read-only file system: '@/docs/a'":                                "--write @/docs/a ",
		"PermissionError: [Errno 13] Permission denied: '@/docs/a'":                            "--write @/docs/a ",
		"mkdir: cannot create directory ‘@/data/new’: No such file or directory":               "--write @/data ",
		"sh: 1: cannot create @/new.json: Read-only file system":                               "--create @/new.json ",
		"Error: spawn tool EACCES":                                                             "--exec @/bin/tool ",
		"sh: 1: tool: not found":                                                               "--exec @/bin/tool ",
		"fork/exec @/bin/tool: no such file or directory":                                      "--exec @/bin/tool ",
		"ENOENT: open '/tmp/.rceguard-private/home/.demo/token'":                               "--read @/.demo/token ",
		"cat: /var/tmp/rceguard-1000/a1/home/.demo/token: No such file or directory":           "--read @/.demo/token ",
		"cat: ~/.aws/credentials: No such file or directory":                                   "WARNING: @/.aws is a credential store",
		"OSError: /tmp/x1/libz.so: failed to map segment from shared object":                   "allow it with --exec-tmp (",
		"sh: 1: /tmp/.rceguard-private/tmp/x/run: Permission denied":                           "--exec-tmp",
		"RuntimeError: can't start new thread":                                                 "--pid-max 64",
		"    os.fork()\nBlockingIOError: [Errno 11] Resource temporarily unavailable":          "--pid-max 64",
		"open '@/data/\x1b[2J': Read-only file system":                                         `@/data/\x1b[2J`,

		"/usr/bin/cat: '@/my data/a b': Permission denied":                            "--read '@/my data/a b' ",
		"@/bin/tool: line 3: @/data/a: Permission denied":                             "--read @/data/a ",
		"@/data/a: Permission denied":                                                 "--read @/data/a ",
		`cat: '@/data/it'\''s $x': Permission denied`:                                 `--read '@/data/it'\''s $x' `,
		`cat: "@/data/it's": Permission denied`:                                       `--read '@/data/it'\''s' `,
		"Error: EACCES: permission denied, open '@/data/it's'":                        `--read '@/data/it'\''s' `,
		`cat: '@/data/a'$'\n''b': Permission denied`:                                  `refused to read @/data/a`,
		"rm: cannot remove '@/docs/a': Read-only file system":                         "--write @/docs ",
		"unlink: cannot unlink '@/data/a': No such file or directory":                 "--write @/data ",
		"remove @/docs/a: permission denied":                                          "--write @/docs ",
		"Error: EROFS: read-only file system, unlink '@/docs/a'":                      "--write @/docs ",
		"    os.remove(p)\nPermissionError: [Errno 13] Permission denied: '@/docs/a'": "--write @/docs ",
		"tee: @/docs/remove: Read-only file system":                                   "--write @/docs/remove ",
		"sh: 1: cannot create @/data/new: Directory nonexistent":                      "--write @/data ",
		"sh: 1: cannot create @/data/a: Directory nonexistent":                        "--write @/data/a ",

		"botocore.exceptions.NoCredentialsError: Unable to locate credentials": "WARNING: @/.aws is a credential store",
		"Error: invalid configuration: no configuration has been provided":     "",
		"/usr/bin/x: 7: .: cannot open @/data/a: No such file":                 "--read @/data/a ",

		// A guess never opens the system's directories.
		"touch: cannot touch '/usr/bin/no-such-file': Read-only file system":   "",
		"rm: cannot remove '/etc/passwd': Permission denied":                   "",
		"mkdir: cannot create directory ‘/no-such-dir’: Read-only file system": "",

		// None of these is the sandbox's doing.
		"ENOENT: no such file or directory, open '@/docs/missing'": "",
		"ENOENT: no such file or directory, open '@/no/such/file'": "",
		"EACCES: permission denied, open '@/app/package.json'":     "",
		"GET /api: 404 not found, at https://example.com/etc":      "",
		"read: Resource temporarily unavailable":                   "",
		`{"tool":1,"name":"tool","msg":"user not found"}`:          "",
		"loaded @/data/a": "",
	} {
		r := recorder(t, profile)
		r.Dir = home + "/app"
		for _, b := range []byte(strings.ReplaceAll(text, "@/", home+"/")) {
			_, _ = r.Stderr().Write([]byte{b})
		}
		lines := r.Summary(enforce.Report{Exit: &enforce.Exit{Code: 1}})
		if want == "" {
			assert.Contains(t, lines[0], "run it with --explain", "%s: %s", text, lines)
		} else if assert.Len(t, lines, 2, text) {
			assert.Contains(t, r.Explain(r.events[0]).String(), strings.ReplaceAll(want, "@/", home+"/"), text)
		}
	}
}

func TestOnlyAFileIsTakenForOne(t *testing.T) {
	home, profile := furnished(t)
	for text, isFile := range map[string]bool{
		"dial tcp 127.0.0.1:80: connect: permission denied":                   false,
		"dial unix ./gone.sock: connect: permission denied":                   false,
		"listen tcp :80: bind: permission denied":                             false,
		"write udp 127.0.0.1:1->127.0.0.1:53: write: operation not permitted": false,
		`ERROR: permission denied for table "users"`:                          false,
		"cat: write error: Operation not permitted":                           false,
		"open out.txt: permission denied":                                     true,
		"touch: cannot touch 'out': Read-only file system":                    true,
		"bash: line 1: out: Permission denied":                                true,
		"PermissionError: [Errno 13] Permission denied: 'out'":                true,
	} {
		r := recorder(t, profile)
		r.Dir = home + "/docs"
		fmt.Fprintln(r.Stderr(), text)
		if events := r.Infer(); !isFile {
			assert.Empty(t, events, text)
		} else if assert.Len(t, events, 1, text) {
			assert.Equal(t, Grant{"fsWritable", r.Dir}, r.Explain(events[0]).Grant, text)
		}
	}
}

func TestProtectedWriteIsToldAtOnce(t *testing.T) {
	home, profile := furnished(t)
	r := recorder(t, profile)
	var told []string
	r.OnProtected = func(e enforce.Event) { told = append(told, r.Explain(e).String()) }
	_, _ = io.WriteString(r.Stderr(), "open .mcp.json: no such file or directory\n"+
		strings.Repeat("error: unable to unlink old '.vscode/settings.json': Read-only file system\n", 2))
	require.Len(t, told, 1)
	assert.Contains(t, told[0], home+"/app/.vscode/settings.json")
	assert.Contains(t, told[0], "--write "+home+"/app/.vscode")
}

func TestStderrKeepsLittle(t *testing.T) {
	testenv.Home(t)
	r := recorder(t, policy.Profile{})
	for i := range 10 * maxComplaints {
		fmt.Fprintf(r.Stderr(), "%d: permission denied%s\n", i, strings.Repeat("x", 2*maxLine))
	}
	require.Len(t, r.stderr.complaints, maxComplaints)
	assert.Len(t, r.stderr.complaints[0].line, maxLine)
}

func FuzzMentions(f *testing.F) {
	f.Add(`sh: 1: can't open '/a b' "x=/c": Permission denied`)
	f.Fuzz(func(t *testing.T, line string) {
		found := mentions(line)
		assert.LessOrEqual(t, len(found), maxMentions)
		for _, spellings := range found {
			assert.NotEmpty(t, spellings)
		}
	})
}
