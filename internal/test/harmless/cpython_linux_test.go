package harmless

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rceguard/rceguard/internal/test/testenv"
)

const differencesFile = "testdata/cpython-differences.txt"

// TestCPython runs tests that somebody else wrote for an unconfined program. A
// case may differ from the control only if differencesFile says why.
func TestCPython(t *testing.T) {
	if testing.Short() {
		t.Skip("takes minutes")
	}
	_, err := os.Stat("/usr/lib/python3.11/test/test_os.py")
	testenv.Need(t, err == nil, "libpython3.11-testsuite (run .ci/deps)")
	if !offline(t) {
		return
	}
	asUser(t, func(t *testing.T) {
		patterns := knownDifferences(t)
		want, got := cpython(t, strings.Fields(`test.test_os test.test_posix test.test_shutil test.test_tempfile
			test.test_fcntl test.test_pty test.test_subprocess test.test_socket test.test_asyncio`))
		require.Greater(t, len(want), 3000, "cases in the control")
		differing := func() []string {
			all := maps.Clone(want)
			maps.Copy(all, got)
			return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(id string) bool { return want[id].Verdict == got[id].Verdict })
		}
		listed := func(id string) bool {
			return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(id) })
		}

		// Some cases are timed, and fail on a busy machine. A name with a space is a fixture's.
		if retry := slices.DeleteFunc(differing(), func(id string) bool { return listed(id) || strings.Contains(id, " ") }); len(retry) > 0 {
			t.Logf("trying %d cases again", len(retry))
			wantAgain, gotAgain := cpython(t, []string{strings.Join(retry, " ")})
			maps.Copy(want, wantAgain)
			maps.Copy(got, gotAgain)
		}
		ids := differing()
		t.Logf("%d of %d cases differ", len(ids), len(want))
		for _, id := range ids {
			if !listed(id) {
				t.Errorf("%s: unconfined %v, confined %v", id, want[id], got[id])
			}
		}
		for _, p := range patterns {
			assert.True(t, slices.ContainsFunc(ids, p.MatchString), "no case that differs matches %s: remove it from %s", p, differencesFile)
		}
	})
}

// knownDifferences returns the patterns that apply to this kernel.
func knownDifferences(t *testing.T) (patterns []*regexp.Regexp) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.IPPROTO_UDPLITE)
	if err == nil {
		unix.Close(fd)
	}
	conditions := map[string]bool{"with UDP-Lite": err == nil, "before Landlock ABI 9": !landlockJudgesSockets(t)}
	reason := false
	for line := range strings.Lines(read(t, differencesFile)) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			reason = line != ""
			continue
		}
		require.True(t, reason, "%s has no reason above it", line)
		pattern, condition, conditional := strings.Cut(line, " only ")
		if conditional {
			require.Contains(t, conditions, condition)
		}
		if !conditional || conditions[condition] {
			patterns = append(patterns, regexp.MustCompile("^(?:"+pattern+")$"))
		}
	}
	return patterns
}

type outcomes map[string]struct{ Verdict, Detail string }

// cpython runs each batch of names on both sides, each in a project of its own.
// They mostly sleep, so all run at once.
func cpython(t *testing.T, batches []string) (want, got outcomes) {
	want, got = outcomes{}, outcomes{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	defer wg.Wait()
	start := func(command side, batch string, into outcomes) {
		dir, p := project.grant(t)
		script := write(t, dir+"/cpython.py", read(t, "testdata/cpython.py"))
		cmd := command(t, p, dir, append([]string{"/usr/bin/python3.11", "-B", script}, strings.Fields(batch)...)...)
		wg.Go(func() {
			began := time.Now()
			out, err := cmd.CombinedOutput()
			t.Logf("%.40s took %.0f s", batch, time.Since(began).Seconds())
			if !assert.NoError(t, err, "%.100s:\n%s", batch, out[max(0, len(out)-3000):]) {
				return
			}
			text, err := os.ReadFile(dir + "/outcomes.json")
			mu.Lock()
			defer mu.Unlock()
			assert.NoError(t, err)
			assert.NoError(t, json.Unmarshal(text, &into))
		})
	}
	for _, batch := range batches {
		start(control, batch, want)
		start(confined, batch, got)
	}
	wg.Wait()
	if t.Failed() {
		t.FailNow()
	}
	return want, got
}
