package standin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/internal/store"
	"github.com/rceguard/rceguard/internal/testenv"
	"github.com/rceguard/rceguard/policy"
)

func TestAServerCannotRenameItselfByMakingAFile(t *testing.T) {
	t.Chdir(t.TempDir())
	argv := []string{"npx", "-y", "notes-server", "notes.db"}
	name := defaultName(argv)
	for _, arg := range argv {
		require.NoError(t, os.WriteFile(arg, nil, 0o600))
		assert.Equal(t, name, defaultName(argv), "after making %s", arg)
	}
}

func TestOnlyARelativePathTiesANameToItsDirectory(t *testing.T) {
	here, there := t.TempDir(), t.TempDir()
	for command, tied := range map[string]bool{
		"node server.js": true, "./server": true, "node dist/main": true, "uv run --project . notes": true,
		"node /opt/server.js": false, "python3.12 -m notes": false, "npx -y @scope/notes": false, "npx notes@1.2.3": false,
		"uvx notes==1.0": false, "notes --log=a.txt https://example.com/a": false,
	} {
		t.Chdir(here)
		name := defaultName(strings.Fields(command))
		t.Chdir(there)
		assert.Equal(t, tied, name != defaultName(strings.Fields(command)), command)
	}
}

func TestAnOverrideGrantsOnlyItsSubject(t *testing.T) {
	testenv.Need(t, filepath.Separator == '/', "a system on which servers are confined")
	program := filepath.Join(testenv.TempDir(t), "tool")
	require.NoError(t, os.WriteFile(program, nil, 0o700))
	narrow := policy.Profile{Tier: policy.Critical, ReadOnly: []string{"/opt/tools"}}

	var warnings strings.Builder
	plan, err := policy.Synthesize(widen(narrow, []store.Override{{Rule: "program", Subject: program}}, &warnings))
	require.NoError(t, err)
	assert.Empty(t, warnings.String())
	assert.True(t, plan.CanExecute(program))
	assert.True(t, plan.CanExecute("/opt/tools/x"), "what the profile allowed is kept")
	assert.False(t, plan.CanRead("/home/me/x"))
}

func TestDiffShowsEveryHiddenCharacter(t *testing.T) {
	diff := Diff(store.Pin{
		Approved: `{"description":"Adds"}`,
		Pending:  "{\"description\":\"Adds\u200c\u200d\ufe01\U000e0150\u3164\u202e\"}",
	})
	assert.Contains(t, diff, `+  "description": "Adds\u200c\u200d\ufe01\U000e0150\u3164\u202e"`)
}
