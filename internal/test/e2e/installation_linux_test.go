package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/policy"
)

// shell runs a script unconfined in the user's working directory.
func (u *user) shell(script string, args ...string) {
	u.t.Helper()
	cmd := exec.Command("/bin/sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = u.dir
	out, err := cmd.CombinedOutput()
	require.NoError(u.t, err, string(out))
}

// prints requires that argv, confined, succeeds with that output and no complaint.
func (u *user) prints(want string, p policy.Profile, argv ...string) {
	u.t.Helper()
	out, err := u.confine(p, argv...).Cmd.CombinedOutput()
	require.NoError(u.t, err, string(out))
	assert.Equal(u.t, want, string(out))
}

func TestInstallationsInTheHomeJustStart(t *testing.T) {
	testenv.Modes(t, func(t *testing.T, _ testenv.Mode) {
		t.Run("nvm", func(t *testing.T) {
			u := newUser(t)
			bin := u.mkdir(".nvm/versions/node/v20/bin")
			t.Setenv("PATH", bin+":/usr/bin:/bin")
			u.write("work/package.json", "{}")
			u.write("work/.env", "KEY=private")
			u.write("work/node_modules/dep/index.js", `module.exports = "dep"`)
			u.write("work/dist/util.js", `module.exports = require("dep")`)
			u.write("work/dist/cli.js", "#!/usr/bin/env -S node --no-warnings\n"+
				`try { require("fs").readFileSync(".env") } catch { console.log(require("./util"), process.execPath) }`)
			u.shell(`cp "$1" "$2"; chmod +x dist/cli.js`, testenv.Tool(t, "node"), bin)
			u.prints("dep "+bin+"/node\n", policy.Profile{}, "dist/cli.js")
		})
		t.Run("venv", func(t *testing.T) {
			u := newUser(t)
			u.shell(`"$1" -m venv --without-pip .venv; echo 'name = "dep"' >"$(echo .venv/lib/python3.1?/site-packages)/dep.py"`, testenv.Python(t))
			u.write("work/.env", "KEY=private")
			u.write("work/helper.py", "import dep, mimetypes, sqlite3, ssl\nmimetypes.init()\nassert ssl.create_default_context().get_ca_certs()\n")
			u.write("work/server.py", "import helper\ntry: open('.env')\nexcept OSError: print(helper.dep.name)\n")
			u.prints("dep\n", policy.Profile{}, ".venv/bin/python", "server.py")
			u.prints("dep\n", policy.Profile{}, ".venv/bin/python", "-m", "server")
		})
	})
}

func TestSystemDefaultsSufficeForCommonPrograms(t *testing.T) {
	testenv.Modes(t, func(t *testing.T, _ testenv.Mode) {
		u := newUser(t)
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
		defer web.Close()
		u.prints("hello", policy.Profile{Egress: []string{web.URL}}, testenv.Tool(t, "curl"), "-sS", web.URL)
		u.prints("", policy.Profile{Writable: []string{u.dir}}, testenv.Tool(t, "git"), "init", "-qb", "main")
		u.prints("true\n", policy.Profile{}, testenv.Tool(t, "node"), "--use-openssl-ca", "-p",
			`tls.createSecureContext() && os.cpus().length > 0 && os.userInfo().username != "" && fs.readFileSync("/etc/ssl/certs/ca-certificates.crt").length > 0`)
		u.prints("True\n", policy.Profile{}, testenv.Tool(t, "python3"), "-c",
			`import ssl, zoneinfo; zoneinfo.ZoneInfo("UTC"); print(len(ssl.create_default_context().get_ca_certs()) > 0)`)
	})
}

func TestAProjectGrantKeepsWhatRunsLaterUnwritable(t *testing.T) {
	testenv.Modes(t, func(t *testing.T, _ testenv.Mode) {
		u, git := newUser(t), testenv.Tool(t, "git")
		u.shell(`"$1" init -q`, git)
		file := u.write("work/profile.json", `{"tier": "HIGH", "fsWritable": ["."]}`)
		p, err := policy.Load(file)
		require.NoError(t, err)
		u.prints("", p, "sh", "-ec", `mkdir src; echo x >src/a; git add src; git -c user.name=test -c user.email=test@example.com commit -qm work`)

		u.prints("", p, "sh", "-ec", `mkdir -p .github/workflows; echo x >.github/workflows/a; echo y >.github/b; mv .github/b .github/c; rm .github/c`)

		attempts := []string{
			"touch .github/mcp.json", "mkdir -p .aws/amazonq", "mkdir -p ready && mv -T .github old && mv ready .github",
			"echo >>.git/config", "touch .git/hooks/pre-commit", "touch .git/commondir", "mkdir .vscode", "touch .mcp.json",
			"echo >>profile.json", "cp .git/config c && mv c .git/config", "mv .git moved",
		}
		for _, attempt := range attempts {
			assert.Error(t, u.confine(p, "sh", "-c", attempt).Cmd.Run(), attempt)
		}
		_, err = os.Lstat(filepath.Join(u.dir, ".vscode"))
		assert.ErrorIs(t, err, os.ErrNotExist, "no placeholder is left")

		p.Protect, p.File = []string{}, ""
		for _, attempt := range attempts {
			assert.NoError(t, u.confine(p, "sh", "-c", attempt).Cmd.Run(), "the control: "+attempt)
		}
	})
}
