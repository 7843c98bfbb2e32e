package marks

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/internal/pure/flows"
)

var notes = flows.Server{Name: "notes", Confidential: true, Out: "it is remote", Reads: []string{"/r"}, Writes: []string{"/w"}}

func open(t *testing.T, dir, name string) *Client {
	c, err := Open(filepath.Join(dir, "state"), name)
	require.NoError(t, err)
	return c
}

func TestVersion1OpensWhole(t *testing.T) {
	dir := t.TempDir()
	c := open(t, dir, "editor")
	require.NoError(t, os.CopyFS(filepath.Dir(c.dir), os.DirFS("testdata/version1")))
	got, err := c.Servers()
	require.NoError(t, err)
	assert.Equal(t, []flows.Server{notes}, got)
	names, err := c.Marks()
	require.NoError(t, err)
	assert.Equal(t, []string{"notes"}, names)

	require.NoError(t, os.WriteFile(filepath.Join(c.marks, "x"), []byte(`{"version":2}`), 0o600))
	_, err = c.Marks()
	assert.ErrorContains(t, err, "later release")
}

func TestAClientThatMarksNothingLeavesNothing(t *testing.T) {
	c := open(t, t.TempDir(), "")
	require.NoError(t, c.Announce(flows.Server{Name: "files", Writes: []string{"/w"}}))
	assert.False(t, c.Watched())
	c.Close()
	assert.NoDirExists(t, c.dir)
}

func TestANameStaysText(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"../../x", "process-1-2/../../x"} {
		assert.Equal(t, filepath.Join(dir, "state", "clients"), filepath.Dir(open(t, dir, name).dir))
	}
}

func TestOnlyProcessesLongGoneArePruned(t *testing.T) {
	dir := t.TempDir()
	const gone = "process-2147483647-1"
	long := time.Now().Add(-2 * keptFor)
	for _, name := range []string{gone, Process(os.Getpid()), "editor"} {
		c := open(t, dir, name)
		require.NoError(t, c.Mark("notes"))
		require.NoError(t, os.Chtimes(c.dir, long, long))
		require.NoError(t, open(t, dir, "other").Announce(notes))
		assert.Equal(t, name != gone, c.Watched(), name)
	}
}

func announced(t *testing.T, dir string, s flows.Server) *Client {
	c := open(t, dir, "editor")
	require.NoError(t, c.Announce(s))
	return c
}

func servers(t *testing.T, c *Client) []flows.Server {
	all, err := c.Servers()
	require.NoError(t, err)
	return all
}

func TestRestartsAddNothing(t *testing.T) {
	dir := t.TempDir()
	files := flows.Server{Name: "files", Writes: []string{"/w"}}
	c := announced(t, dir, notes)
	announced(t, dir, files)
	first := servers(t, c)
	for range 3 {
		announced(t, dir, notes).Close()
		announced(t, dir, files) // and is killed
	}
	assert.Equal(t, first, servers(t, c))
}

func TestAWayOutThatWasTakenAwayIsForgotten(t *testing.T) {
	editor := flows.Server{Name: "editor", Writes: []string{"/shared"}}
	mail := flows.Server{Name: "mail", Out: "it has hosts", Reads: []string{"/shared"}}
	for name, narrower := range map[string]flows.Server{
		"no network": {Name: "mail", Reads: mail.Reads}, "no files": {Name: "mail", Out: mail.Out},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			early := announced(t, dir, mail) // before the client has a confidential server
			c := announced(t, dir, notes)
			early.Close()
			assert.NotEmpty(t, flows.WayOut(editor, servers(t, c)), "it may be started again")
			announced(t, dir, mail).Close()

			announced(t, dir, narrower)
			assert.Empty(t, flows.WayOut(editor, servers(t, c)))
		})
	}
}

func TestWhereAConfidentialServerWroteIsRemembered(t *testing.T) {
	c := announced(t, t.TempDir(), notes)
	require.NoError(t, c.Announce(flows.Server{Name: "notes", Confidential: true}))
	assert.Equal(t, []string{"notes"}, flows.Sources(flows.Server{Name: "files", Reads: notes.Writes}, servers(t, c)))
}

func TestOneSessionsEndLeavesAnothersAnnouncement(t *testing.T) {
	dir := t.TempDir()
	files := flows.Server{Name: "files", Writes: []string{"/w"}}
	c := announced(t, dir, files)
	announced(t, dir, files).Close()
	assert.Equal(t, []flows.Server{files}, servers(t, c))
}
