//go:build unix

package launcher

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rceguard/rceguard/policy"
)

func TestEnvFiles(t *testing.T) {
	u := newUser(t)
	t.Setenv("HOSTS_OWN", "private")
	t.Setenv("PASSED", "from the host")
	l := &launch{Result: Result{Dir: u.home, Profile: policy.Profile{Env: []string{"PASSED"}}}}
	u.write("a.env", "\ufeff# keys\r\nA=1\r\nB = \"x\\n${A}$HOSTS_OWN\" # note\r\n\r\nexport C='$A\n'\r\nD=\r\nPASSED=no\r\nE=a#b")
	u.write("b.env", "A=2\n")
	require.NoError(t, l.envFiles([]string{"a.env", "b.env"}))
	assert.ElementsMatch(t, []string{"PASSED", "A=2", "B=x\n1", "C=$A\n", "D=", "E=a#b"}, l.Profile.Env)

	require.NoError(t, os.Symlink(u.write(".aws/credentials", "key=private\n"), u.home+"/planted.env"))
	assert.ErrorContains(t, l.envFiles([]string{"planted.env"}), "not a plain file")
	u.write("bad.env", "A=1\nKEY=two words\n")
	assert.EqualError(t, l.envFiles([]string{"bad.env"}), u.home+"/bad.env: line 2 is not NAME=value; a value with spaces needs quotes")
	u.write("huge.env", "Z=zzzz\n"+strings.Repeat("Z=$Z$Z$Z$Z\n", 40))
	assert.ErrorContains(t, l.envFiles([]string{"huge.env"}), "more than 1 MiB")
}

func TestAQuotedValueStaysAsItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`[^'\r]*`).Draw(t, "value")
		entries, err := parseEnvFile("KEY='"+value+"'\n", nil, os.Getenv)
		require.NoError(t, err)
		assert.Equal(t, []string{"KEY=" + value}, entries)
	})
}

func FuzzEnvFile(f *testing.F) {
	f.Add("export A=\"x\\n$B\" # c\nB='y'")
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := parseEnvFile(text, nil, func(string) string { return "" })
		for _, entry := range entries {
			assert.Regexp(t, `^[\w.]+=`, entry)
		}
	})
}
