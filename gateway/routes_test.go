package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/gateway"
	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/policy"
)

const plainTool = `{"name":"plain","inputSchema":{"type":"object"}}`

// A played is an instance that the test plays.
type played struct {
	*end
	killed <-chan struct{}
}

// A routed is a rig whose tool echo has a sandbox.
type routed struct {
	*rig
	asked chan chan pipes
	lives chan (<-chan struct{})
}

func sandboxedEcho(t *testing.T, s policy.ToolSandbox) *policy.Plan {
	return planOf(t, policy.Profile{Tools: map[string]policy.ToolRule{"echo": {Sandbox: &s}}})
}

func startRouted(t *testing.T, s policy.ToolSandbox) routed {
	r := routed{asked: make(chan chan pipes), lives: make(chan (<-chan struct{}))}
	config := gateway.Config{Plan: sandboxedEcho(t, s)}
	inner.Of(&config).Instance = func(ctx context.Context, _ string) (io.ReadWriteCloser, error) {
		conn := make(chan pipes)
		select {
		case r.asked <- conn:
			r.lives <- ctx.Done()
			return <-conn, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	r.rig = start(t, config)
	r.list(echoTool, plainTool)
	return r
}

// instance plays the next instance that is started, as far as its listing.
func (r routed) instance(tools ...string) played {
	conn, killed := <-r.asked, <-r.lives
	e, p := newEnd(r.client.t)
	conn <- p
	e.send(reply(idOf(e.t, e.next()), `{"tools":[`+strings.Join(tools, ",")+`]}`))
	return played{e, killed}
}

func notification(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/%s","params":%s}`, method, params)
}

func TestAGatewayAloneRefusesAToolsSandbox(t *testing.T) {
	_, err := gateway.New(gateway.Config{Server: "s", StateDir: t.TempDir() + "/state", Plan: sandboxedEcho(t, policy.ToolSandbox{Fresh: true})})
	assert.ErrorContains(t, err, "use guard.Start")
}

func TestEachInstanceSpeaksOnlyForItsOwnCalls(t *testing.T) {
	r := startRouted(t, policy.ToolSandbox{})
	in := r.instance(echoTool)
	r.client.passes(in.end, request("1", "tools/call", `{"name":"echo","_meta":{"progressToken":"a"}}`))
	r.client.passes(r.server, request("2", "tools/call", `{"name":"plain","_meta":{"progressToken":"b"}}`))
	progress := func(token string) string { return notification("progress", `{"progressToken":`+token+`,"progress":1}`) }

	r.server.blocked(r.client, reply("1", text("forged")))
	r.server.blocked(r.client, progress(`"a"`))
	in.send(reply("2", text("forged")))
	in.send(progress(`"b"`))
	in.send(notification("resources/updated", `{"uri":"file:///a"}`))
	in.passes(r.client, progress(`"a"`))
	r.server.passes(r.client, progress(`"b"`))

	// Both ask the client something, under the same id and token.
	ask := request("7", "ping", `{"_meta":{"progressToken":7}}`)
	r.server.passes(r.client, ask)
	in.send(ask)
	alias := idOf(t, r.client.next())
	r.client.send(progress(alias))
	assert.Equal(t, progress("7"), in.next())
	r.client.send(reply(alias, `{"for":"instance"}`))
	assert.Equal(t, reply("7", `{"for":"instance"}`), in.next())
	r.client.passes(r.server, reply("7", "{}"))
	in.send(request("8", "ping", "{}"))
	alias = idOf(t, r.client.next())
	in.send(notification("cancelled", `{"requestId":8}`))
	assert.Equal(t, notification("cancelled", `{"requestId":`+alias+`}`), r.client.next())

	r.client.passes(r.server, `{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
	assert.Contains(t, in.next(), "roots/list_changed")
	r.client.passes(in.end, notification("cancelled", `{"requestId":1}`))
	r.client.passes(r.server, notification("cancelled", `{"requestId":2}`))

	// Its results are checked like the server's, and a batch is split.
	r.client.send("[" + call("3", "echo", "{}") + "," + call("4", "plain", "{}") + "]")
	assert.Equal(t, call("3", "echo", "{}"), in.next())
	assert.Equal(t, "["+call("4", "plain", "{}")+"]", r.server.next())
	in.send(reply("3", text(token)))
	assert.NotContains(t, r.client.next(), token)

	r.client.blocked(r.server, `{"jsonrpc":"2.0","method":"tools/call","params":{"name":"echo"}}`)
	r.refused("capability", request("5", "tools/call", `{"name":"echo","task":{}}`))

	// An instance that dies fails its own calls, and the next call gets another.
	r.client.passes(in.end, call("6", "echo", "{}"))
	in.out.Close()
	assert.Contains(t, r.client.next(), "in the tool's own sandbox, the server closed its output")
	r.client.send(call("9", "echo", "{}"))
	assert.Equal(t, call("9", "echo", "{}"), r.instance(echoTool).next())
}

func TestAnInstanceMustOfferThePinnedTool(t *testing.T) {
	other := strings.Replace(echoTool, "string", "number", 1)
	r := startRouted(t, policy.ToolSandbox{})
	in := r.instance(other)
	offers := func(id, tool string) {
		r.client.send(call(id, "echo", "{}"))
		line := in.next()
		require.Contains(t, line, "tools/list")
		in.send(reply(idOf(t, line), `{"tools":[`+tool+`]}`))
	}
	offers("1", other)
	assert.Contains(t, r.client.next(), "rule tool.invalid")
	offers("2", echoTool)
	assert.Equal(t, call("2", "echo", "{}"), in.next())
	in.send(notification("tools/list_changed", "{}"))
	in.passes(r.client, reply("2", text("a")))
	offers("3", other)
	assert.Contains(t, r.client.next(), "rule tool.invalid")
}

func TestAFreshInstanceServesOneCall(t *testing.T) {
	r := startRouted(t, policy.ToolSandbox{Fresh: true})
	const most = 4
	running := map[string]played{}
	for i := range most {
		in := r.instance(echoTool) // a spare, started before its call
		r.client.passes(in.end, call(fmt.Sprint(i), "echo", "{}"))
		running[fmt.Sprint(i)] = in
	}
	spare := r.instance(echoTool)
	r.client.blocked(r.server, call("9", "echo", "{}"))
	running["1"].passes(r.client, notification("message", `{"level":"info","data":"busy"}`))
	assert.Empty(t, spare.lines, "the fifth call waits")

	running["0"].passes(r.client, reply("0", text("a")))
	assert.Equal(t, "9", idOf(t, spare.next()))
	select {
	case <-running["0"].killed:
	default:
		t.Error("the next call began while the last one's instance lived")
	}
	r.client.passes(running["1"].end, notification("cancelled", `{"requestId":1}`))
	<-running["1"].killed
}

func TestAnInstanceIsDestroyedWhenItsCallTimesOut(t *testing.T) {
	r := startRouted(t, policy.ToolSandbox{TimeoutMs: 20})
	in := r.instance(echoTool)
	r.client.passes(in.end, call("1", "echo", "{}"))
	var got struct{ Error struct{ Code int } }
	require.NoError(t, json.Unmarshal([]byte(r.client.next()), &got))
	assert.Equal(t, -32001, got.Error.Code)
	<-in.killed
}
