//go:build unix

package catalogue

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/internal/machine/installation"
	"github.com/rceguard/rceguard/internal/pure/paths"
	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/policy"
)

type home struct {
	*testing.T
	dir  string
	said string
}

func newHome(t *testing.T) *home {
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_DATA_HOME", "GIT_CONFIG_GLOBAL", "KUBECONFIG"} {
		t.Setenv(name, "")
		require.NoError(t, os.Unsetenv(name))
	}
	h := &home{T: t, dir: testenv.Home(t)}
	h.write("work/README", "")
	return h
}

func (h *home) write(name, text string) string {
	file := filepath.Join(h.dir, name)
	require.NoError(h, os.MkdirAll(filepath.Dir(file), 0o755))
	require.NoError(h, os.WriteFile(file, []byte(text), 0o600))
	return file
}

// expand returns p as it starts in a directory of the home.
func (h *home) expand(p policy.Profile, entry *Entry, dir string) policy.Profile {
	site := Site{Dir: filepath.Join(h.dir, dir), Say: func(text string) { h.said += text + "\n" }}
	if entry != nil {
		require.NoError(h, entry.Apply(&p, nil, site))
	}
	require.NoError(h, Expand(&p, entry, site))
	_, err := policy.Synthesize(p)
	require.NoError(h, err)
	return p
}

func bundles(names ...string) policy.Profile { return policy.Profile{Bundles: names} }

func TestNoEntryIsGrantedTheProjectOrACredentialStoreUnasked(t *testing.T) {
	require.GreaterOrEqual(t, len(Entries()), 30)
	h := newHome(t)
	stores := []string{h.write(".kube/config", "kind: Config"), h.write(".mcp-auth/token", ""), h.write(".ssh/key", ""), h.dir + "/work/README"}
	for _, entry := range Entries() {
		assert.NotEmpty(t, entry.ReadAt, entry.Name)
		assert.Contains(t, []policy.Tier{"", policy.Low, policy.Medium}, entry.Tier, entry.Name)
		require.NoError(t, CheckBundles(entry.Bundles), entry.Name)
		for _, dir := range entry.State {
			assert.True(t, paths.FromHome(dir) && installation.Grantable(paths.ExpandHome(dir, h.dir)), "%s: %s", entry.Name, dir)
		}
		p := h.expand(policy.Profile{}, entry, "work")
		for _, file := range stores {
			assert.False(t, paths.BeneathAny(slices.Concat(p.ReadOnly, p.Writable, p.Exec), file), "%s gets %s", entry.Name, file)
		}
	}
	assert.Contains(t, h.said, "add --bundle kubeconfig")

	asked := h.expand(bundles(BundleNames()...), nil, "work")
	for _, file := range stores {
		assert.Equal(t, !strings.Contains(file, ".ssh"), paths.BeneathAny(slices.Concat(asked.ReadOnly, asked.Writable), file), file)
	}
	assert.Nil(t, h.expand(bundles("project"), nil, ".").Writable, "the home is no project")
	assert.ErrorContains(t, CheckBundles([]string{"../servers/go/gopls"}), "is not one of browser, browser-only, git")
}

func TestAVariableNamesOneHost(t *testing.T) {
	jira, gitlab := Lookup(NPM, "@aashari/mcp-server-atlassian-jira"), Lookup(NPM, "@zereight/mcp-gitlab")
	for value, want := range map[string][]string{"acme": {"acme.atlassian.net:443"}, "": nil, "*": nil} {
		assert.Equal(t, want, jira.HostsWith(func(string) string { return value }), value)
	}
	for value, want := range map[string][]string{"": {"gitlab.com:443"}, "http://u:p@git.example:8080/api": {"git.example:8080"}, "https://*": nil} {
		assert.Equal(t, want, gitlab.HostsWith(func(string) string { return value }), value)
	}
}

func TestGit(t *testing.T) {
	h, git := newHome(t), testenv.Tool(t, "git")
	own := h.write(".gitconfig", "[user]\nname = Sam\nemail = sam@example.test\n[include]\npath = ~/more\npath = ~/keyed\npath = ~/.ssh/key\n")
	more := h.write("more", "")
	h.write("keyed", "[github]\ntoken = ghp_"+"Zq8vK2mX9rT4bN7cW1yH5jL3pD6sF0gA8uEe\n")
	for _, line := range []string{"init -q trunk", "-C trunk commit -q --allow-empty -m a", "-C trunk worktree add -q ../feature"} {
		out, err := exec.Command(git, append([]string{"-C", h.dir}, strings.Fields(line)...)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	h.write(".ssh/key", "")
	p := h.expand(bundles("git", "project"), nil, "feature")
	assert.ElementsMatch(t, []string{h.dir + "/feature", h.dir + "/trunk/.git"}, p.Writable)
	assert.ElementsMatch(t, []string{own, more}, p.ReadOnly)
	assert.Contains(t, h.said, "seems to hold a credential")

	h.write("work/.git", "gitdir: "+h.dir+"/trunk/.git/worktrees/feature\n")
	assert.Equal(t, []string{h.dir + "/work"}, h.expand(bundles("git", "project"), nil, "work").Writable, "a server may have written that pointer")

	feature := policy.Profile{Writable: []string{h.dir + "/feature"}}
	for refused, want := range map[string]string{git: "git", own: "git", h.dir + "/trunk/.git/index.lock": "git", "/usr/bin/chromium": "browser"} {
		assert.Equal(t, want, Suggest(refused, feature, h.dir+"/feature").Name, refused)
	}
	assert.Nil(t, Suggest(h.dir+"/.ssh/key", feature, h.dir+"/feature"))
}

func TestTheBrowserLeavesItsSavedLoginsAlone(t *testing.T) {
	h := newHome(t)
	program, cookies := h.write(".cache/ms-playwright/chromium-1/chrome", ""), h.write(".cache/ms-playwright/mcp-chrome-1/Cookies", "")
	for name, hosts := range map[string][]string{"browser": {"*:443", "*:80"}, "browser-only": nil} {
		p := h.expand(bundles(name), nil, "work")
		assert.Equal(t, hosts, p.Egress)
		assert.True(t, paths.BeneathAny(p.Exec, program))
		assert.False(t, paths.BeneathAny(p.Exec, cookies))
	}
}

func TestKubeconfig(t *testing.T) {
	h := newHome(t)
	const text = "\ufeffclusters:\r\n- cluster: {server: 'https://kube.example:6443', certificate-authority: ca.pem}\r\n" +
		"users:\r\n- user: {client-key: /, exec: {command: aws}}\r\n"
	config, ca := h.write(".kube/config", text), h.write(".kube/ca.pem", "x")
	p := h.expand(bundles("kubeconfig"), nil, "work")
	assert.Equal(t, []string{config, ca}, p.ReadOnly)
	assert.Equal(t, []string{"kube.example:6443"}, p.Egress)
	assert.Contains(t, h.said, "does not grant aws")

	t.Setenv("KUBECONFIG", h.write("work/config", text))
	assert.Nil(t, h.expand(bundles("kubeconfig", "project"), nil, "work").Egress, "the server could choose the hosts")
}

func TestSavedFilesGetAPlaceThatLasts(t *testing.T) {
	h, entry := newHome(t), Lookup(NPM, "@playwright/mcp")
	h.write("other/README", "")
	here, there := h.expand(policy.Profile{}, entry, "work"), h.expand(policy.Profile{}, entry, "other")
	require.Len(t, here.Writable, 1)
	assert.DirExists(t, here.Writable[0])
	assert.Contains(t, here.Env, "PLAYWRIGHT_MCP_OUTPUT_DIR="+here.Writable[0])
	assert.NotEqual(t, here.Writable, there.Writable)

	for name, p := range map[string]policy.Profile{
		"it may write the project": bundles("project"),
		"it may write nothing":     {Writable: []string{}},
		"the user named a place":   {Env: []string{"PLAYWRIGHT_MCP_OUTPUT_DIR=/srv/shots"}},
	} {
		p = h.expand(p, entry, "work")
		assert.NotContains(t, strings.Join(slices.Concat(p.Writable, p.Env), " "), ".local/share", name)
	}
}
