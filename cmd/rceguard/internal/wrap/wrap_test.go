//go:build unix

package wrap_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/cmd/rceguard/internal/wrap"
	"github.com/rceguard/rceguard/internal/launch/clientconfig"
	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/policy"
)

const binary = "/opt/bin/rceguard"

func write(t *testing.T, path, text string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t *testing.T, path string) *clientconfig.File {
	f, err := clientconfig.Read(clientconfig.Locate(path))
	require.NoError(t, err)
	return f
}

func planWrap(t *testing.T, path, binary string) *wrap.Plan {
	f := read(t, path)
	plan, err := wrap.Wrap(f, f.Servers, binary)
	require.NoError(t, err)
	return plan
}

func planUnwrap(t *testing.T, path string) *wrap.Plan {
	f := read(t, path)
	plan, err := wrap.Unwrap(f, f.Servers)
	require.NoError(t, err)
	return plan
}

func apply(t *testing.T, plan *wrap.Plan) (backup string) {
	backup, err := plan.Apply()
	require.NoError(t, err)
	return backup
}

func TestOnlyAnInstalledPluginIsGranted(t *testing.T) {
	home := testenv.Home(t)
	for dir, want := range map[string]bool{".gemini/extensions/e": true, "project": false} {
		path := write(t, filepath.Join(home, dir, "gemini-extension.json"), `{"mcpServers": {"s": {"command": "node", "args": ["${extensionPath}/s.js"]}}}`)
		write(t, filepath.Join(home, dir, "s.js"), "")
		var diff strings.Builder
		require.NoError(t, planWrap(t, path, "/bin/rceguard").WriteDiff(&diff))
		assert.Equal(t, want, strings.Contains(diff.String(), `"`+filepath.Join(home, dir)+`"`), diff.String())
	}
}

func journals(db string) string {
	return strings.ReplaceAll(`"fsCreate": ["@", "@-journal", "@-shm", "@-wal"]`, "@", db)
}

func TestWhatCouldNotStartIsLeftAloneWithTheReason(t *testing.T) {
	for entry, why := range map[string]string{
		`"command": "/bin/bash", "args": ["-lc", "cd x && ./s"]`:                  "shell line",
		`"command": "env", "args": ["A=b", "npx", "s"]`:                           "move the variables",
		`"command": "op", "args": ["run", "--", "npx", "s"]`:                      "by hand",
		`"command": "node", "args": ["s.js"], "dev": {"debug": {"type": "node"}}`: "dev.debug",
		`"command": "node", "args": ["s.js"], "sandboxEnabled": true`:             "sandboxEnabled",
		`"command": "npx", "args": ["--no-such-option", "s"]`:                     "--no-such-option",
		`"command": "node", "args": ["s.js"], "dev": {"watch": "*.js"}`:           "",
		`"command": "bash", "args": ["/srv/s.sh"]`:                                "",
	} {
		plan := planWrap(t, write(t, filepath.Join(testenv.Home(t), "mcp.json"), `{"servers": {"s": {`+entry+`}}}`), binary)
		if why == "" {
			assert.Equal(t, 1, plan.Changed, entry)
		} else if assert.Len(t, plan.Left, 1, entry) {
			assert.Contains(t, plan.Left[0].Why, why)
			assert.Zero(t, plan.Changed)
		}
	}
}

func TestGeminisBareVariableIsGranted(t *testing.T) {
	home := testenv.Home(t)
	write(t, filepath.Join(home, "x/a"), "")
	var diff strings.Builder
	path := write(t, filepath.Join(home, ".gemini/settings.json"), `{"mcpServers": {"s": {"command": "s", "args": ["$HOME/x"]}}}`)
	require.NoError(t, planWrap(t, path, binary).WriteDiff(&diff))
	assert.Contains(t, diff.String(), `"`+home+`/x"`)
}

func TestSeeding(t *testing.T) {
	home := testenv.Home(t)
	project := filepath.Join(home, "project")
	for _, file := range []string{"notes/a", "out/a", "app.db", "conf.yaml", "s.js", "data/only.sqlite", ".ssh/id_ed25519", ".kube/config"} {
		write(t, filepath.Join(home, file), "")
	}
	write(t, filepath.Join(project, ".env"), "# comment\nexport API_KEY='hunter2hunter2'\nAPI_URL=https://api.example.com/v1\n")
	write(t, filepath.Join(home, "notes/store"), "SQLite format 3\x00")
	require.NoError(t, os.Symlink(filepath.Join(home, ".ssh"), filepath.Join(home, "innocent")))

	for _, c := range []struct{ entry, profile, note string }{
		{`"args": ["p", "~/s.js", "~/notes", "--config=~/conf.yaml", "--output-dir", "${userHome}/out"]`,
			`"fsReadOnly": ["~/conf.yaml", "~/notes", "~/s.js"], "fsWritable": ["~/out"]`, ""},
		{`"args": ["-y", "@modelcontextprotocol/server-filesystem@1", "~/notes", "${workspaceFolder}"]`, `"fsWritable": ["~/notes", "~/project"]`, ""},
		{`"args": ["@modelcontextprotocol/server-github", "."]`, `"fsReadOnly": ["~/project"], "egressAllowlist": ["api.github.com:443"]`, ""},
		{`"args": ["p", "--no-cache", "~/notes", "--disable-write", "~/out"]`, `"fsReadOnly": ["~/notes", "~/out"]`, ""},
		{`"cwd": "~/notes", "args": ["./a"]`, `"fsReadOnly": ["~/notes/a"]`, ""},
		{`"args": ["p", "--db", "~/app.db"]`, journals("~/app.db"), ""},
		{`"args": ["p", "--db=new.db3"]`, journals("~/project/new.db3"), ""},
		{`"args": ["p", "sqlite:///new.db"]`, journals("~/project/new.db"), ""},
		{`"args": ["p", "store=~/notes/store"]`, `"fsWritable": ["~/notes"]`, "journal"},
		{`"args": ["p", "jdbc:sqlite:~/data/only.sqlite", "file:~/data/only.sqlite?mode=rw"]`, `"fsWritable": ["~/data"]`, ""},
		{`"args": ["p", "sqlite+aiosqlite:///~/data/only.sqlite", "sqlite://~/data/only.sqlite"]`, `"fsWritable": ["~/data"]`, ""},
		{`"args": ["p", "sqlite::memory:", "~/.ssh/x.db"]`, ``, "credentials"},
		{`"args": ["p", "--host", "db.example.com", "--port=7000"], "env": {"PGHOST": "localhost"}`,
			`"egressAllowlist": ["db.example.com:7000", "localhost:5432"], "env": ["PGHOST"]`, ""},
		{`"args": ["p"], "env": {"https_proxy": "http://127.0.0.1:3128", "HTTP_PROXY": "http://127.0.0.1:3128", "NO_PROXY": "x"}`, ``, ""},
		{`"args": ["p", "--proxy-server", "http://127.0.0.1:3128"]`, ``, "every host"},
		{`"args": ["p", "--executable-path", "/bin/sh"]`, `"exec": ["/bin/sh"]`, ""},
		{`"args": ["@playwright/mcp@latest"]`, ``, "rceguard allow s --bundle browser"},
		{`"args": ["@cyanheads/git-mcp-server"]`, ``, "rceguard allow s --bundle project"},
		{`"args": ["--registry", "https://npm.example.com", "postgres://u:hunter2@localhost/app", "wss://[::1]:8443/x"]`,
			`"egressAllowlist": ["[::1]:8443", "localhost:5432"]`, ""},
		{`"env": {"TOKEN": "hunter2hunter2", "npm_config__authToken": "x", "HOME": "/", "PATH": "/usr/bin"}`, `"env": ["PATH", "TOKEN"]`, "may reach no host"},
		{`"envFile": "${workspaceFolder}/.env"`, `"egressAllowlist": ["api.example.com:443"], "env": ["API_KEY", "API_URL"]`, ""},
		{`"env": {"KUBECONFIG": "~/.kube/config"}`, `"env": ["KUBECONFIG"]`, "credentials"},
		{`"args": ["@modelcontextprotocol/server-filesystem", "~", "/", "~/..", "~/.ssh", "~/innocent"]`, ``, "credentials"},
		{`"args": ["~/missing"]`, ``, "not found"},
		{`"args": ["${input:dir}/x"]`, ``, "placeholder"},
		{`"args": ["https://*/", "http://169.254.0.1/", "https://${input:host}/"]`, ``, "not granted"},
		{`"args": ["http://100.100.100.200/", "http://[fd00:ec2::254]/"]`, ``, "not granted"},
		{`"args": ["custom://db.example.com/app"]`, ``, "not granted"},
		{`"args": ["postgres://hunter2:12/34@db.example.com/app"]`, ``, "not granted"},
	} {
		// Inside an address, nothing would expand a ~.
		entry := strings.NewReplacer(":~", ":"+home, "/~", "/"+home).Replace(c.entry)
		if !strings.Contains(entry, `"args"`) {
			entry += `, "args": ["p"]`
		}
		path := write(t, filepath.Join(project, ".mcp.json"), `{"mcpServers": {"s": {"command": "npx", `+entry+`}}}`)
		plan := planWrap(t, path, binary)
		var diff strings.Builder
		require.NoError(t, plan.WriteDiff(&diff))
		apply(t, plan)

		file := read(t, path).Servers[0].Argv[5]
		got, err := os.ReadFile(file)
		require.NoError(t, err)
		want := strings.TrimSuffix(`{"version": 1, `+strings.ReplaceAll(c.profile, "~", home), ", ") + "}"
		assert.JSONEq(t, want, string(got), c.entry)
		notes := strings.Join(append(plan.Notes, plan.Unanswered()...), "\n")
		assert.Contains(t, notes, c.note, c.entry)
		assert.Equal(t, c.note == "", notes == "", "%s: %s", c.entry, notes)
		assert.NotContains(t, notes+string(got), "hunter2")
		_, err = policy.Load(file)
		require.NoError(t, err)
		require.NoError(t, os.Remove(file))
	}
}

const config = `{
  // Mine.
  "mcpServers": {
    "a": {"command": "node", "args": ["a.js"]},
    "b": {"command": "/opt/b"}
  }
}`

func TestWriteKeepsLinkAndModeAndBacksUp(t *testing.T) {
	home := testenv.Home(t)
	target, link := write(t, filepath.Join(home, "dotfiles/mcp.json"), config), filepath.Join(home, "mcp.json")
	require.NoError(t, os.Chmod(target, 0o640))
	require.NoError(t, os.Symlink(target, link))

	backup := apply(t, planWrap(t, link, binary))
	assert.Equal(t, binary, read(t, target).Servers[0].Argv[0])
	assert.Equal(t, config, string(read(t, backup).Bytes()))
	for path, mode := range map[string]os.FileMode{target: 0o640, backup: 0o600} {
		info, err := os.Lstat(path)
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode())
	}
	assert.Zero(t, planWrap(t, link, binary).Changed)
}

func TestNothingIsLost(t *testing.T) {
	path := write(t, filepath.Join(testenv.Home(t), "mcp.json"), config)
	plan := planWrap(t, path, binary)
	write(t, path, config+"\n// saved meanwhile")
	_, err := plan.Apply()
	require.ErrorContains(t, err, "has changed since it was read")

	require.NoError(t, os.Chmod(path, 0o400))
	_, err = planWrap(t, path, binary).Apply()
	require.ErrorContains(t, err, "read-only")
	assert.Equal(t, config+"\n// saved meanwhile", string(read(t, path).Bytes()))
}

func TestUnwrapAfterEdits(t *testing.T) {
	path := write(t, filepath.Join(testenv.Home(t), "mcp.json"), config)
	apply(t, planWrap(t, path, binary))
	wrapped := string(read(t, path).Bytes())

	edit := strings.NewReplacer("// Mine.", `"theme": "dark", /* new */`, `"a.js"`, `"a.js", "--fast"`, `"b": {`, `"c": {"command": "c"}, "renamed": {`)
	write(t, path, strings.Replace(edit.Replace(wrapped), `"gateway",`, `"gateway", "--monitor",`, 1))
	apply(t, planUnwrap(t, path))
	assert.Equal(t, edit.Replace(config), string(read(t, path).Bytes()))

	// Clients also rewrite the whole file in a layout of their own.
	var value any
	require.NoError(t, json.Unmarshal([]byte(strings.Replace(wrapped, "// Mine.", "", 1)), &value))
	reformatted, err := json.MarshalIndent(value, "", "\t")
	require.NoError(t, err)
	apply(t, planUnwrap(t, write(t, path, string(reformatted))))
	assert.JSONEq(t, `{"mcpServers": {"a": {"command": "node", "args": ["a.js"]}, "b": {"command": "/opt/b", "args": []}}}`, string(read(t, path).Bytes()))
}

func TestProfileFollowsTheCommand(t *testing.T) {
	path := write(t, filepath.Join(testenv.Home(t), "mcp.json"), config)
	apply(t, planWrap(t, path, binary))
	profile := write(t, read(t, path).Servers[0].Argv[5], `{"memMB": 99}`)

	apply(t, planUnwrap(t, path))
	apply(t, planWrap(t, path, binary))
	assert.Equal(t, profile, read(t, path).Servers[0].Argv[5])
	kept, err := policy.Load(profile)
	require.NoError(t, err)
	assert.Equal(t, 99, kept.MemMB)

	apply(t, planWrap(t, write(t, path, strings.Replace(config, "a.js", "other.js", 1)), binary))
	assert.NotEqual(t, profile, read(t, path).Servers[0].Argv[5])
}

func TestMovedOrRenamedBinary(t *testing.T) {
	path := write(t, filepath.Join(testenv.Home(t), "mcp.json"), config)
	apply(t, planWrap(t, path, "/gone/guard"))
	apply(t, planWrap(t, path, binary))
	assert.Equal(t, []string{binary, "gateway"}, read(t, path).Servers[0].Argv[:2])
	apply(t, planUnwrap(t, path))
	assert.Equal(t, config, string(read(t, path).Bytes()))
}

// Users keep wrapped files for years, so these samples never change.
func TestFrozenSamples(t *testing.T) {
	home := testenv.Home(t)
	for _, ext := range []string{".jsonc", ".toml"} {
		path := write(t, filepath.Join(home, "config"+ext), string(read(t, "testdata/v1-wrapped"+ext).Bytes()))
		apply(t, planUnwrap(t, path))
		assert.Equal(t, string(read(t, "testdata/v1-original"+ext).Bytes()), string(read(t, path).Bytes()))
	}
}
