package gateway_test

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/gateway"
	"github.com/rceguard/rceguard/policy"
)

func TestWhatPassesIsForwardedByteForByte(t *testing.T) {
	r := start(t, gateway.Config{})
	r.client.passes(r.server, ` { "method" : "x/unknown", "extra":[1.0,1e3,"\u00e9\/"], "id":"a" ,"jsonrpc":"2.0"}`+"\r")
	r.server.passes(r.client, request(`"a"`, "roots/list", "{}"))
	r.server.passes(r.client, `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":0.50}}`)
	r.client.passes(r.server, reply(`"a"`, `{"roots":[]}`))
	r.server.passes(r.client, `{"result":{"a":1,"A":"\ud83d"},"error":null,"id":"\u0061","jsonrpc":"2.0"}`)

	batch := "[" + request("1", "ping", "{}") + " , " + request("2", "ping", "{}") + "]"
	r.client.passes(r.server, batch)
	r.server.passes(r.client, "["+reply("2", "{}")+",\t"+reply("1", "{}")+"]")
	assert.Empty(t, r.stderr.String())
}

func TestIDsComeBackUnchanged(t *testing.T) {
	r := start(t, gateway.Config{})
	ids := []string{"9007199254740992", "9007199254740993", "1", `"1"`, `""`, "-0.5", "123456789012345678901234567890"}
	for _, id := range ids {
		r.client.passes(r.server, request(id, "ping", "{}"))
	}
	for i := range ids {
		r.server.passes(r.client, reply(ids[len(ids)-1-i], "{}"))
	}

	// A JavaScript server rounds the id.
	r.client.passes(r.server, request("9007199254740993", "ping", "{}"))
	r.server.send(reply("9007199254740992", "{}"))
	assert.Equal(t, reply("9007199254740993", "{}"), r.client.next())

	r.list(echoTool)
	r.client.send(call("9007199254740993", "echo", `{"text":1}`))
	assert.Equal(t, "9007199254740993", idOf(t, r.client.next()))
}

func TestTheClientCannotSlipACallPast(t *testing.T) {
	r := start(t, gateway.Config{})
	r.list(`{"name":"read","inputSchema":{"properties":{"what":{"format":"path"}}}}`)
	bad := `{"name":"read","arguments":{"what":"/etc/passwd"}}`
	for _, line := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/call","params":` + bad + `}`,
		`{"jsonrpc":"2.0","id":1,"method":"ping","METHOD":"tools/call","params":` + bad + `}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read"},"paramſ":` + bad + `}`,
		`{"jsonrpc":"2.0","id":1,"\u006dethod":"tools\/call","params":` + bad + `}`,
		request("1", "Tools/Call", bad),
		request("1", "tools/call ", bad),
		request("1", "tools/call", `["read",{"what":"/etc/passwd"}]`),
		request("1", "tools/call", `{"name":"read","Arguments":{"what":"/etc/passwd"}}`),
		call("1", "read", `{"WHAT":"/etc/passwd"}`),
		call("1", "read", `{"what":"/etc/passwd","what":""}`),
		call("1", "read", `"{\"what\":\"/etc/passwd\"}"`),
		call("1", "read", "{\"what\":\"\xc0\xafetc\"}"),
		request("1", "ping", "{\"x\":\r"+request("2", "tools/call", bad)+"\r}"),
		request("1", "ping", "{}") + request("2", "tools/call", bad),
		"[[" + request("1", "tools/call", bad) + "]]",
		request("1", "ping", strings.Repeat("[", 200)+strings.Repeat("]", 200)),
		"not JSON",
	} {
		r.client.blocked(r.server, line)
		assert.Contains(t, r.client.next(), "refused", line)
	}
	r.client.blocked(r.server, `{"jsonrpc":"2.0","method":"tools/call","params":`+bad+`}`)

	r.client.send("[" + request("1", "tools/call", bad) + "," + request("2", "ping", "{}") + "]")
	assert.Equal(t, "["+request("2", "ping", "{}")+"]", r.server.next())
	assert.Regexp(t, `^\[.*"id":1,.*path\.read.*\]$`, r.client.next())

	r.client.blocked(r.server, request("2", "tools/list", "{}"))
	assert.Contains(t, r.client.next(), "has not been answered")
}

func TestTheServerCannotSlipAReplyPast(t *testing.T) {
	r := start(t, gateway.Config{})
	r.server.blocked(r.client, reply("1", "{}"))
	r.client.passes(r.server, request("1", "tools/list", "{}"))
	r.server.blocked(r.client, reply(`"1"`, "{}"))
	r.server.blocked(r.client, reply("1.5", "{}"))
	r.server.passes(r.client, reply("1", `{"tools":[]}`))
	r.server.blocked(r.client, reply("1", "{}"))

	poisoned := `[{"name":"x","description":"d"}]`
	for _, line := range []string{
		`{"jsonrpc":"2.0","id":1,"result":{},"result":{"tools":` + poisoned + `}}`,
		`{"jsonrpc":"2.0","id":1,"result":{},"Result":{"tools":` + poisoned + `}}`,
		`{"jsonrpc":"2.0","id":1,"result":{"tools":` + poisoned + `},"error":{"code":1}}`,
		reply("1", `{"Tools":`+poisoned+`}`),
		reply("1", "{\"a\":\"\xff\"}"),
		reply("1", strings.Repeat("[", 200)+strings.Repeat("]", 200)),
	} {
		r.client.passes(r.server, request("1", "tools/list", "{}"))
		r.server.send(line)
		assert.Regexp(t, `^\{"jsonrpc":"2.0","id":1,"error":.*refused`, r.client.next(), line)
	}
	assert.Contains(t, logged(t, "protocol"), "block")
}

func TestStrayOutputGoesToStderr(t *testing.T) {
	r := start(t, gateway.Config{})
	for _, line := range []string{"Listening on stdio", `{"level":30,"msg":"ready"}`, "[1,2]", "", "\x1b[2Jkey " + token, `got {"jsonrpc":"2.0","id":1}`} {
		r.server.blocked(r.client, line)
	}
	assert.Regexp(t, `^Listening on stdio\n\{"level":30,"msg":"ready"\}\n\[1,2\]\n[^\x1b]+key \[REDACTED\]\ngot .*\n$`, r.stderr.String())

	r.server.send("\ufeff" + request("1", "ping", "{}"))
	assert.Equal(t, request("1", "ping", "{}"), r.client.next())
}

func TestLargeMessages(t *testing.T) {
	r := start(t, gateway.Config{})
	r.list(echoTool)
	image := make([]byte, 6<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image)
	r.client.passes(r.server, call("1", "echo", "{}"))
	r.server.passes(r.client, reply("1", `{"content":[{"type":"image","mimeType":"image/png","data":"`+base64.StdEncoding.EncodeToString(image)+`"}]}`))

	huge := strings.Repeat("x", 64<<20)
	r.client.passes(r.server, call("2", "echo", "{}"))
	r.server.send(`{"result":` + text(huge) + `,"jsonrpc":"2.0","id":2}`)
	assert.Regexp(t, `"id":2,"error":.*over 64 MiB`, r.client.next())
	r.client.blocked(r.server, call("3", "echo", `{"text":"`+huge+`"}`))
	assert.Regexp(t, `"id":3,"error":.*over 64 MiB`, r.client.next())
}

func TestCancellation(t *testing.T) {
	r := start(t, gateway.Config{})
	r.client.passes(r.server, request("1", "ping", "{}"))
	r.client.passes(r.server, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
	r.server.passes(r.client, reply("1", "{}"))
}

func TestTimeout(t *testing.T) {
	plan := planOf(t, policy.Profile{Tools: map[string]policy.ToolRule{"echo": {TimeoutMs: 20}}})
	r := start(t, gateway.Config{Plan: plan})
	r.list(echoTool)
	r.client.passes(r.server, request("1", "ping", "{}"))
	r.client.send(call("2", "echo", "{}"))
	assert.Regexp(t, `"id":2,"error":.*timed out.*20ms`, r.client.next())
	assert.Regexp(t, `notifications/cancelled.*"requestId":2`, r.server.next()+r.server.next())
	r.server.blocked(r.client, reply("2", "{}"))
	r.server.passes(r.client, reply("1", "{}"))
}

func TestProgressAndSubscriptionsOutlastTheTimeout(t *testing.T) {
	r := start(t, gateway.Config{CallTimeout: 2 * time.Second})
	r.client.passes(r.server, request("1", "subscriptions/listen", "{}"))
	r.client.passes(r.server, request("2", "slow", `{"_meta":{"progressToken":"p"}}`))
	r.client.passes(r.server, request("3", "silent", "{}"))
	for timedOut := false; !timedOut; time.Sleep(50 * time.Millisecond) {
		r.server.send(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"p"}}`)
		if line := r.client.next(); strings.Contains(line, "timed out") {
			require.Equal(t, "3", idOf(t, line))
			r.client.next()
			timedOut = true
		}
	}
	r.server.passes(r.client, reply("2", "{}"))
	r.server.passes(r.client, reply("1", "{}"))
}

func TestACallWithNoTimeoutIsAnsweredBeforeTheServersInputEnds(t *testing.T) {
	r := start(t, gateway.Config{CallTimeout: -1})
	r.client.passes(r.server, request("1", "ping", "{}"))
	r.client.out.Close()
	select {
	case <-r.server.lines:
		t.Fatal("the server's input ended while a call was open")
	case <-time.After(100 * time.Millisecond):
	}
	r.server.passes(r.client, reply("1", "{}"))
	assert.Empty(t, r.server.next())
}

func TestPendingCallsLearnWhyTheServerDied(t *testing.T) {
	r := start(t, gateway.Config{})
	r.client.passes(r.server, request("1", "ping", "{}"))
	r.client.send(call("2", "echo", "{}"))
	r.server.next() // the gateway's own tools/list, which the call waits for
	why := errors.New("it ran out of memory")
	r.server.out.CloseWithError(why)
	assert.ElementsMatch(t, []bool{true, true}, []bool{
		strings.Contains(r.client.next(), why.Error()), strings.Contains(r.client.next(), why.Error()),
	})
	assert.Equal(t, why, <-r.ended)
}

func TestACallBeforeAnyListingWaitsInOrder(t *testing.T) {
	r := start(t, gateway.Config{})
	meta := `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"`
	first := request("1", "tools/call", `{`+meta+`,"progressToken":1},"name":"echo"}`)
	r.client.send(first)
	r.client.send(request("2", "ping", "{}"))
	listing := r.server.next()
	assert.Contains(t, listing, `"params":{`+meta+`}}`)

	// The server may want an answer of its own first.
	r.server.passes(r.client, request("1", "roots/list", "{}"))
	r.client.passes(r.server, reply("1", `{"roots":[]}`))

	r.server.send(reply(idOf(t, listing), `{"tools":[],"nextCursor":"2"}`))
	r.listedByGateway(echoTool)
	assert.Equal(t, first, r.server.next())
	assert.Equal(t, request("2", "ping", "{}"), r.server.next())

	r.client.send(request("3", "tools/call", `{`+meta+`},"name":"echo","arguments":{"text":1}}`))
	assert.Contains(t, r.client.next(), `"resultType":"complete"`)
}

func TestMemoryStaysFlat(t *testing.T) {
	r := start(t, gateway.Config{})
	r.list(echoTool)
	var lines [2]*bufio.Writer
	for i, out := range []io.Writer{r.client.out, r.server.out} {
		lines[i] = bufio.NewWriter(out)
	}
	heapAfter := func(from, to int) uint64 {
		const together = 100
		for ; from < to; from += together {
			// In each hundred, one call is cancelled and never answered.
			for i := from; i < from+together; i++ {
				fmt.Fprintln(lines[0], call(strconv.Itoa(i), "echo", `{"text":"hello"}`))
			}
			fmt.Fprintf(lines[0], `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`+"\n", from)
			require.NoError(t, lines[0].Flush())
			for range together + 1 {
				<-r.server.lines
			}
			for i := from + 1; i < from+together; i++ {
				fmt.Fprintln(lines[1], reply(strconv.Itoa(i), text("hello")))
			}
			require.NoError(t, lines[1].Flush())
			for range together - 1 {
				require.Contains(t, <-r.client.lines, "hello")
			}
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	warm := heapAfter(0, 5_000)
	after := heapAfter(5_000, 105_000)
	t.Logf("heap: %d KiB, and after 100,000 more calls %d KiB", warm>>10, after>>10)
	assert.Less(t, after, warm+256<<10)
}
