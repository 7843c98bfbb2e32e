package gateway_test

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/gateway"
	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/policy"
)

var (
	private = policy.Profile{Confidential: true}
	online  = policy.Profile{Egress: []string{"mail.example:443"}}
)

// member starts one of a client's gateways. The function calls a tool, and returns its refusal.
func member(t *testing.T, c gateway.Config, p policy.Profile) func(tool string) *gateway.Refusal {
	var err error
	c.Plan, err = policy.Synthesize(p)
	require.NoError(t, err)
	c.Sandboxed = !c.Remote
	g := open(t, c)
	_, err = g.CheckTools([]byte(`{"tools":[` + tool("read_note", "Reads") + `,` + tool("list_notes", "Lists") + `,` + tool("send", "Sends") + `]}`))
	require.NoError(t, err)
	return func(name string) (r *gateway.Refusal) {
		if err := g.CheckCall(name, json.RawMessage(`{"text":"hello"}`)); err != nil {
			require.True(t, errors.As(err, &r))
			require.Equal(t, gateway.RuleFlow, r.Rule, r.Reason)
		}
		return r
	}
}

func TestConfidentialDataStaysLocal(t *testing.T) {
	testenv.Home(t)
	notes := member(t, gateway.Config{Server: "notes"}, private)
	mail := member(t, gateway.Config{Server: "mail"}, online)
	remote := member(t, gateway.Config{Server: "remote", Remote: true}, policy.Profile{})
	calc := member(t, gateway.Config{Server: "calc"}, policy.Profile{})
	elsewhere := member(t, gateway.Config{Server: "mail", Client: "another"}, online)

	assert.Nil(t, mail("send"), "nothing confidential has been read")
	assert.Nil(t, notes("read_note"))
	assert.Nil(t, notes("send"), "it has no way out")
	assert.Nil(t, calc("send"))
	assert.Nil(t, elsewhere("send"))
	assert.NotNil(t, remote("read_note"))
	assert.NotNil(t, member(t, gateway.Config{Server: "page"}, policy.Profile{Publish: []int{8810}})("send"))
	assert.NotNil(t, member(t, gateway.Config{Server: "late"}, online)("send"))
	r := mail("send")
	require.NotNil(t, r)
	assert.Equal(t, "notes", r.Subject)

	_, err := gateway.State{}.AddOverride(r, 0)
	require.NoError(t, err)
	assert.Nil(t, mail("send"))
	assert.NotNil(t, mail("read_note"), "the approval was for one tool")

	assert.Nil(t, member(t, gateway.Config{Server: "diary"}, private)("read_note"))
	assert.Equal(t, "diary", mail("send").Subject, "and for one source")

	require.NoError(t, gateway.State{}.ClearMarks(""))
	assert.Nil(t, remote("read_note"))
}

func TestOneApprovalCoversSeveralSources(t *testing.T) {
	testenv.Home(t)
	require.Nil(t, member(t, gateway.Config{Server: "a"}, private)("read_note"))
	require.Nil(t, member(t, gateway.Config{Server: "b"}, private)("read_note"))
	var asked []string
	mail := member(t, gateway.Config{Server: "mail", OnRefusal: func(r *gateway.Refusal) bool {
		asked = append(asked, r.Subject)
		return len(asked) == 1
	}}, online)
	assert.Nil(t, mail("send"))
	assert.NotNil(t, mail("send"))
	assert.Equal(t, []string{"a, b", "a, b"}, asked)
}

func TestAConfidentialToolStopsItsOwnServersSending(t *testing.T) {
	testenv.Home(t)
	p := online
	p.Tools = map[string]policy.ToolRule{"read_note": {Confidential: true}}
	mail := member(t, gateway.Config{Server: "mail"}, p)
	assert.Nil(t, mail("list_notes"))
	assert.Nil(t, mail("send"))
	assert.Nil(t, mail("read_note"))
	assert.Nil(t, mail("list_notes"))
	assert.NotNil(t, mail("send"))
}

func TestASharedDirectoryIsAFlow(t *testing.T) {
	testenv.Home(t)
	diary, outbox, link := t.TempDir(), t.TempDir(), t.TempDir()+"/link"
	require.NoError(t, os.Symlink(outbox, link))
	member(t, gateway.Config{Server: "diary"}, policy.Profile{Confidential: true, Writable: []string{diary}})
	reader := member(t, gateway.Config{Server: "reader"}, policy.Profile{ReadOnly: []string{diary}})
	writer := member(t, gateway.Config{Server: "writer"}, policy.Profile{Writable: []string{outbox}})

	assert.Nil(t, reader("read_note"))
	assert.Nil(t, writer("send"), "nobody takes files from there yet")
	member(t, gateway.Config{Server: "upload"}, policy.Profile{ReadOnly: []string{link}, Egress: online.Egress})
	r := writer("send")
	require.NotNil(t, r)
	assert.Equal(t, "diary", r.Subject)
	assert.Contains(t, r.Reason, "server upload")
}

func TestAResourcesAddressCarriesDataToo(t *testing.T) {
	r := start(t, gateway.Config{Server: "web", Remote: true})
	require.Nil(t, member(t, gateway.Config{Server: "notes"}, private)("read_note"))
	r.client.passes(r.server, `{"jsonrpc":"2.0","id":1,"method":"resources/list"}`)
	r.client.send(`{"jsonrpc":"2.0","id":2,"method":"resources/read","params":{"uri":"page://what-the-notes-said"}}`)
	assert.Contains(t, r.client.next(), "rule flow")
	r.client.passes(r.server, request("3", "subscriptions/listen", `{"notifications":{"toolsListChanged":true,"resourceSubscriptions":[]}}`))
	r.refused("flow", request("4", "subscriptions/listen", `{"notifications":{"resourceSubscriptions":["page://what-the-notes-said"]}}`))
}
