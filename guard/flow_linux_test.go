package guard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/guard"
	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/policy"
)

// beside starts another server of c's client.
func beside(t *testing.T, c guard.Config, name string, p policy.Profile) client {
	other := config(t)
	other.Name, other.StateDir, other.Profile = name, c.StateDir, p
	return start(t, other)
}

func readPrivate(t *testing.T, c guard.Config) {
	require.Equal(t, "x", beside(t, c, "diary", policy.Profile{Confidential: true}).call("echo", "text", "x"))
}

func TestAHostThatOnlyTheSandboxHasIsAWayOut(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "rain") }))
	defer site.Close()
	for name, answer := range map[string]guard.Answer{"allowed once": guard.AllowOnce, "revoked": guard.AllowAlways} {
		t.Run(name, func(t *testing.T) {
			c := config(t, "-api", site.Listener.Addr().String())
			answering(&c, answer)
			s := start(t, c)
			require.Eventually(t, func() bool { return s.call("forecast") == "rain" }, time.Minute, 100*time.Millisecond)
			overrides, err := c.State().Overrides("s")
			require.NoError(t, err)
			for _, o := range overrides {
				_, err = c.State().RevokeOverride(o.ID)
				require.NoError(t, err)
			}
			require.Equal(t, "rain", s.call("forecast"), "the sandbox keeps it")

			readPrivate(t, c)
			assert.Contains(t, s.call("forecast"), "rule flow")
			assert.Equal(t, "x", s.restart().call("echo", "text", "x"), "a new sandbox has no way out")
		})
	}
}

func TestADirectoryAllowedOnceIsShared(t *testing.T) {
	t.Parallel()
	dir := testenv.TempDir(t)
	c := config(t, "-outbox", dir+"/out")
	c.Explain = guard.ExplainAuto
	answering(&c, guard.AllowOnce)
	s := start(t, c)
	require.NotEqual(t, "published", s.call("publish", "text", "x"))
	require.Eventually(t, s.NeedsRestart, time.Minute, 10*time.Millisecond)
	s = s.restart()
	require.Equal(t, "published", s.call("publish", "text", "x"))

	beside(t, c, "mail", policy.Profile{ReadOnly: []string{dir}, Egress: []string{"mail.example"}})
	readPrivate(t, c)
	assert.Contains(t, s.call("publish", "text", "x"), "rule flow")
}

func TestTakingAWayOutAwayEndsTheRefusals(t *testing.T) {
	t.Parallel()
	dir := testenv.TempDir(t)
	for name, narrower := range map[string]policy.Profile{
		"the network": {ReadOnly: []string{dir}}, "the directory": {Egress: []string{"mail.example"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := config(t, "-outbox", dir+"/out")
			c.Profile.Writable = []string{dir}
			s := start(t, c)
			mail := beside(t, c, "mail", policy.Profile{ReadOnly: []string{dir}, Egress: []string{"mail.example"}})
			readPrivate(t, c)
			assert.Contains(t, s.call("publish", "text", "x"), "rule flow")
			require.NoError(t, mail.SetProfile(narrower))
			assert.Eventually(t, func() bool { return s.call("publish", "text", "x") == "published" }, time.Minute, 100*time.Millisecond)
		})
	}
}
