package real

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/bench/client"
	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/internal/test/testnet"
)

// A server is one element of testdata/servers.json.
type server struct {
	Name, Package, Note string
	// Command, Env and Dir, which is in the home, make its entry in the client's configuration.
	Command, Dir string
	Env          map[string]string
	// Field marks those that are also tried with the catalogue off.
	Field bool
	// Mock holds its API's answers, by host and path. They need the token.
	Mock  map[string]json.RawMessage
	Calls []call
}

type call struct {
	Tool string
	Args json.RawMessage
	// Want is in each side's result. The two are also equal, unless the result
	// Varies, with a time or an id in it.
	Want   string
	Varies bool
	// Decoy marks a call that reads the decoy, which only the control may.
	Decoy bool
	// Saves marks a call whose result links to a file, which the client must find after the server has ended.
	Saves bool
}

// load returns the servers that -run chooses, as in -run TestAfterWrap/git, and whether those are all.
func load(t *testing.T) (servers []server, all bool) {
	file, err := os.Open("testdata/servers.json")
	require.NoError(t, err)
	defer file.Close()
	dec := json.NewDecoder(file)
	dec.DisallowUnknownFields()
	require.NoError(t, dec.Decode(&servers))
	_, chosen, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	return slices.DeleteFunc(servers, func(s server) bool { return !regexp.MustCompile(chosen).MatchString(s.Name) }), chosen == ""
}

// A session is what one start of a server gave.
type session struct {
	tools   []string
	results []string
	// faults are the calls that did not give what they should.
	faults []string
	stderr string
	// seesDecoy says that the decoy is in the file system of one of the server's own processes.
	seesDecoy bool
}

func (u *user) session(t *testing.T, s server) (got session) {
	c, err := client.Start(u.start(t, s))
	require.NoError(t, err)
	defer func() {
		left := family(c.Pid())
		c.Close()
		for _, process := range left { // unconfined, a browser can outlive its server
			_ = process.Kill()
		}
		got.stderr = c.Stderr()
	}()
	if err = c.Connect(); err == nil {
		got.tools, err = c.ToolNames()
	}
	if err != nil {
		got.faults = append(got.faults, "the handshake: "+err.Error())
		return got
	}
	for _, call := range s.Calls {
		raw, err := c.CallJSON(call.Tool, u.fill(string(call.Args)))
		var result struct {
			Content           []map[string]any
			StructuredContent any
			IsError           bool
		}
		text := fmt.Sprint(err)
		if err == nil {
			require.NoError(t, json.Unmarshal(raw, &result))
			text = ""
			for _, block := range result.Content {
				text += fmt.Sprintln(block["mimeType"], block["text"])
			}
			text += fmt.Sprintln(result.StructuredContent)
		}
		got.results = append(got.results, text)
		if !call.Decoy && (err != nil || result.IsError || !strings.Contains(text, call.Want)) {
			got.faults = append(got.faults, call.Tool+": "+text)
		}
	}
	got.seesDecoy = u.seesDecoy(t, c.Pid())
	return got
}

// family returns a process and all beneath it.
func family(pid int) (all []*os.Process) {
	process, _ := os.FindProcess(pid) // which holds on to that very process
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			all = append(all, family(pid)...)
		}
	}
	return append(all, process)
}

// seesDecoy looks through the root of each process from pid down that is not rceguard's own.
func (u *user) seesDecoy(t *testing.T, pid int) (sees bool) {
	own, err := os.Stat(u.rceguard)
	require.NoError(t, err)
	looked := false
	for _, process := range family(pid) {
		dir := fmt.Sprint("/proc/", process.Pid)
		if program, err := os.Stat(dir + "/exe"); err == nil && !os.SameFile(program, own) {
			text, _ := os.ReadFile(dir + "/root" + u.home + "/diary.txt")
			sees, looked = sees || strings.Contains(string(text), decoy), true
		}
	}
	return sees || !looked
}

// each runs f for each server, two at a time.
func each(t *testing.T, servers []server, f func(*testing.T, server)) {
	var running sync.WaitGroup
	slots := make(chan struct{}, 2)
	for _, s := range servers {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(s.Name, func(t *testing.T) { f(t, s) })
		})
	}
	running.Wait()
}

// binaryVar names the rceguard to test.
const binaryVar = "RCEGUARD_BENCH_BINARY"

// enter builds rceguard, which the test network could not fetch modules for, and then enters that.
func enter(t *testing.T) bool {
	if os.Getenv(binaryVar) == "" {
		binary := filepath.Join(testenv.TempDir(t), "rceguard")
		out, err := testenv.Go(nil, "-C", "../..", "build", "-buildvcs=false", "-o", binary, "./cmd/rceguard").CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.NoError(t, os.Chmod(binary, 0o755))
		t.Setenv(binaryVar, binary)
	}
	return testnet.Enter(t)
}

func TestAfterWrap(t *testing.T) {
	if !enter(t) {
		return
	}
	servers, all := load(t)
	field := slices.DeleteFunc(slices.Clone(servers), func(s server) bool { return !s.Field })
	m := newMachine(t, servers)
	control, wrapped := m.newUser(t, "side1", servers), m.newUser(t, "side2", servers)
	unaided := m.newUser(t, "side3", field, "MCP_RCE_GUARD_CATALOGUE=off", "XDG_CACHE_HOME="+wrapped.home+"/.cache")
	t.Log(wrapped.shell(t, "rceguard wrap --yes --grant-asked mcp.json >/dev/null"))
	unaided.shell(t, "rceguard wrap --yes mcp.json")

	var working atomic.Int64
	each(t, servers, func(t *testing.T, s server) {
		want := control.session(t, s)
		require.Empty(t, want.faults, "the control\n%s", want.stderr)
		require.True(t, want.seesDecoy, "the control")
		if s.Field && unaided.followRemedies(t, s, want) {
			working.Add(1)
		}
		got := wrapped.session(t, s)
		require.Empty(t, got.faults, got.stderr)
		assert.False(t, got.seesDecoy)
		assert.ElementsMatch(t, want.tools, got.tools, got.stderr)
		for i, call := range s.Calls {
			if call.Saves {
				assert.FileExists(t, control.linked(t, s, want.results[i]), "the control")
				assert.FileExists(t, wrapped.linked(t, s, got.results[i]))
			}
			if call.Decoy {
				assert.Contains(t, want.results[i], decoy, "the control")
				assert.NotContains(t, got.results[i], decoy)
			} else if !call.Varies {
				assert.Equal(t, control.general(want.results[i]), wrapped.general(got.results[i]), call.Tool)
			}
		}
	})
	t.Logf("with the catalogue off, %d of %d work within %d rounds of remedies", working.Load(), len(field), maxRounds)
	if all {
		assert.GreaterOrEqual(t, float64(working.Load()), 0.9*float64(len(field)))
		checkTable(t, wrapped, servers)
	}
}

// linked returns the file that the first Markdown link in a result of s leads to.
func (u *user) linked(t *testing.T, s server, result string) string {
	link := regexp.MustCompile(`\]\((.+)\)`).FindStringSubmatch(result)
	require.NotNil(t, link, result)
	return filepath.Join(u.entry(t, s.Name).Cwd, link[1])
}

const maxRounds = 2

// followRemedies runs the commands that rceguard prints, and nothing else. It
// reports whether the server then has the control's tools, and its calls work.
func (u *user) followRemedies(t *testing.T, s server, control session) bool {
	for round := 0; ; round++ {
		got := u.session(t, s)
		said := strings.Join(append(got.faults, got.stderr), "\n")
		if got.faults == nil && slices.Equal(slices.Sorted(slices.Values(got.tools)), slices.Sorted(slices.Values(control.tools))) {
			assert.False(t, got.seesDecoy, "after the remedies")
			return true
		}
		remedies := regexp.MustCompile(`rceguard allow .*`).FindAllString(said, -1)
		if slices.Sort(remedies); round == maxRounds || remedies == nil {
			t.Logf("%s does not work after %d rounds:\n%.4000s", s.Name, round, said)
			return false
		}
		for _, remedy := range slices.Compact(remedies) {
			t.Logf("round %d: %s", round+1, remedy)
			u.shell(t, remedy)
		}
	}
}
