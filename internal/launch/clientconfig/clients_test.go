package clientconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/internal/pure/places"
)

// newHome makes a directory with the given files the home and the working
// directory's parent. In a file, ~/ stands for it.
func newHome(t *testing.T, files map[string]string) string {
	home, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	home = filepath.Join(home, "a [home]")
	for name := range strings.FieldsSeq("XDG_CONFIG_HOME APPDATA CLAUDE_CONFIG_DIR CODEX_HOME COPILOT_HOME CLINE_DIR CLINE_DATA_DIR OPENCODE_CONFIG CONTINUE_GLOBAL_DIR") {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	require.NoError(t, os.MkdirAll(filepath.Join(home, "here"), 0o700))
	t.Chdir(filepath.Join(home, "here"))
	for name, text := range files {
		path := filepath.Join(home, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "~/", filepath.ToSlash(home)+"/")), 0o600))
	}
	return home
}

// A server that could write one of these would choose what the client starts next.
func TestEveryProjectFileIsProtected(t *testing.T) {
	for _, files := range projectFiles {
		for pattern := range strings.FieldsSeq(files.patterns) {
			assert.True(t, slices.ContainsFunc(places.CommandFiles, func(name string) bool { return strings.HasPrefix(pattern+"/", name+"/") }), pattern)
		}
	}
}

func TestFind(t *testing.T) {
	usual := func(name string) string { return `{"mcpServers": {"` + name + `": {"command": "x"}}}` }
	home := newHome(t, map[string]string{
		".claude.json":    `{"projects": {"~/other": {}, "~/gone": {}, "~/here": {}}}`,
		"here/.mcp.json":  usual("here"),
		"other/.mcp.json": usual("other"),
		".claude/plugins/installed_plugins.json": `{"plugins": {
			"a@m": [{"installPath": "~/.claude/plugins/cache/m/a/2"}],
			"b@m": {"installPath": "~/b", "projectPath": "~/other"},
			"c@m": [{"installPath": "~/c"}]}}`,
		".claude/plugins/cache/m/a/1/.mcp.json":                  usual("replaced"),
		".claude/plugins/cache/m/a/2/.mcp.json":                  `{"flat": {"command": "${CLAUDE_PLUGIN_ROOT}/x"}, "hosted": {"url": "https://example.com"}}`,
		".claude/plugins/cache/m/a/2/.claude-plugin/plugin.json": `{"name": "a"}`,
		"b/.claude-plugin/plugin.json":                           usual("inline"),
		"c/.claude-plugin/plugin.json":                           `{"mcpServers": ["./servers.json", "../outside.json", {"listed": {"command": "x"}}]}`,
		"c/servers.json":                                         `{"named": {"command": "${CLAUDE_PLUGIN_ROOT}/x"}}`,
		"outside.json":                                           usual("outside"),
		".gemini/settings.json":                                  `{"theme": "dark", "extensions": {"disabled": []}, "mcp": {"allowed": []}}`,
		".gemini/extensions/e/gemini-extension.json":             `{"mcpServers": {"extension": {"command": "${extensionPath}/x"}}, "settings": [{"envVar": "KEY"}]}`,
		".gemini/extensions/l/.gemini-extension-install.json":    `{"type": "link", "source": "~/linked"}`,
		"linked/gemini-extension.json":                           usual("linked"),
		".copilot/mcp-config.json":                               usual("user"),
		"here/.github/mcp.json":                                  `{"bare": {"type": "local", "command": "x"}}`,
		".cline/data/settings/cline_mcp_settings.json":           usual("user"),
		".vscode-server/data/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json": usual("editor"),
		".kiro/settings/mcp.json":         `{"powers": ` + usual("power") + `}`,
		"here/.kiro/agents/a.json":        usual("agent"),
		".aws/amazonq/cli-agents/a.json":  usual("agent"),
		".aws/amazonq/cli-agents/b.json":  `{"name": "has no servers"}`,
		"here/.amazonq/mcp.json":          usual("project"),
		".lmstudio/mcp.json":              usual("user"),
		".config/opencode/opencode.json":  `{"mcp": {"servers": {"v2": {"type": "local", "command": ["x"]}}}}`,
		"here/.opencode/opencode.jsonc":   `{"mcp": {"v1": {"type": "local", "command": ["x"]}}}`,
		".continue/config.json":           `{"experimental": {"modelContextProtocolServers": [{"transport": {"command": "x"}}]}}`,
		"here/.continue/mcpServers/a.yml": "mcpServers:\n- name: block\n  command: x",
	})
	locs, err := Find()
	require.NoError(t, err)
	var got []string
	for _, loc := range locs {
		f, err := Read(loc)
		require.NoError(t, err)
		assert.Equal(t, loc, Locate(loc.Path), "a file is the same when it is named")
		assert.Equal(t, f.Bytes(), roundTrip(t, f).Bytes())
		for _, s := range f.Servers {
			line := fmt.Sprintln(loc.Client+":", s.Name, s.Argv, s.Forwarded(), s.Project)
			got = append(got, strings.TrimSpace(filepath.ToSlash(strings.ReplaceAll(line, home, "~"))))
		}
	}
	assert.ElementsMatch(t, []string{
		"Claude Code: here [x] [] ~/here", "Claude Code: other [x] [] ~/other",
		"Claude Code: flat [~/.claude/plugins/cache/m/a/2/x] [CLAUDE_PLUGIN_ROOT]", "Claude Code: hosted [] [CLAUDE_PLUGIN_ROOT]",
		"Claude Code: inline [x] [CLAUDE_PLUGIN_ROOT] ~/other",
		"Claude Code: listed [x] [CLAUDE_PLUGIN_ROOT]", "Claude Code: named [~/c/x] [CLAUDE_PLUGIN_ROOT]",
		"Gemini CLI: extension [~/.gemini/extensions/e/x] [KEY]", "Gemini CLI: linked [x] []",
		"Copilot CLI: user [x] []", "Copilot CLI: bare [x] [] ~/here",
		"Cline: user [x] []", "Cline: editor [x] []",
		"Kiro: power [x] []", "Kiro: agent [x] [] ~/here",
		"Amazon Q: agent [x] []", "Amazon Q: project [x] [] ~/here",
		"LM Studio: user [x] []",
		"opencode: v2 [x] []", "opencode: v1 [x] [] ~/here",
		"Continue: server 1 [x] []", "Continue: block [x] [] ~/here",
	}, got)

	locs, err = Locations([]string{"../c/.claude-plugin/plugin.json"})
	require.NoError(t, err)
	require.Len(t, locs, 2)
	assert.Equal(t, filepath.Join(home, "c/servers.json"), locs[1].Path)
}

func TestFoundFilesThatHideServersAreErrors(t *testing.T) {
	newHome(t, map[string]string{
		".claude/plugins/installed_plugins.json": `{"plugins": {`,
		".cursor/mcp.json":                       `{"mcpservers": {"s": {"command": "x"}}}`,
	})
	locs, err := Find()
	require.NoError(t, err)
	require.Len(t, locs, 2)
	for _, loc := range locs {
		_, err := Read(loc)
		require.ErrorContains(t, err, loc.Path)
	}
}

func TestUserFilesOnEachSystem(t *testing.T) {
	for goos, want := range map[string][]string{
		"linux":   {"/h/.config/Claude/claude_desktop_config.json", "/h/.config/Code/User/mcp.json", "/h/.config/zed/settings.json", "/h/.config/goose/config.yaml"},
		"darwin":  {"/h/Library/Application Support/Claude/claude_desktop_config.json", "/h/.config/zed/settings.json", "/h/.config/goose/config.yaml"},
		"windows": {"/roaming/Claude/claude_desktop_config.json", "/roaming/Code/User/mcp.json", "/roaming/Zed/settings.json", "/roaming/Block/goose/config/config.yaml"},
	} {
		var got []string
		for _, loc := range userFiles(goos, "/h", func(name string) string {
			return map[string]string{"APPDATA": "/roaming", "CODEX_HOME": "/codex", "COPILOT_HOME": "/copilot"}[name]
		}) {
			got = append(got, filepath.ToSlash(loc.Path))
		}
		assert.Subset(t, got, append(want, "/codex/config.toml", "/copilot/mcp-config.json", "/h/.claude.json"), goos)
	}
}
