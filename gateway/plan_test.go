package gateway_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/gateway"
	"github.com/rceguard/rceguard/internal/machine/inner"
	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/policy"
)

func TestAnotherPlanHoldsLaterCallsAndKeepsOldSecrets(t *testing.T) {
	testenv.Home(t)
	g := open(t, gateway.Config{Plan: planOf(t, policy.Profile{Egress: []string{"a.example"}, Env: []string{"API_KEY=first-secret-value"}})})
	_, err := g.CheckTools([]byte(`{"tools":[{"name":"fetch","inputSchema":{"type":"object"}}]}`))
	require.NoError(t, err)
	fetch := func(host string) error { return g.CheckCall("fetch", []byte(`{"url":"https://`+host+`"}`)) }
	assert.NoError(t, fetch("a.example"))
	assert.Error(t, fetch("b.example"))

	assert.Error(t, g.SetPlan(&policy.Plan{}))
	require.NoError(t, g.SetPlan(planOf(t, policy.Profile{Egress: []string{"b.example"}, Env: []string{"API_KEY=second-secret-value"}})))
	assert.Error(t, fetch("a.example"))
	assert.NoError(t, fetch("b.example"))
	result, err := g.CheckResult("fetch", []byte(`{"content":[{"type":"text","text":"first-secret-value second-secret-value"}]}`))
	require.NoError(t, err)
	assert.NotContains(t, string(result), "secret-value")
}

func TestANoteFollowsAFailureAndNothingElse(t *testing.T) {
	var config gateway.Config
	inner.Of(&config).OnFailure = func(f inner.Failure) string {
		if f.Unmarked {
			return "unmarked"
		}
		return "about " + f.Text[:2] + "\n" + token
	}
	r := start(t, config)
	for said, want := range map[string]string{
		`"result":{"content":[{"type":"text","text":"no"}],"isError":true}`: `"text":"no"},{"type":"text","text":"about no\\n[^g]+"}\],"isError":true`,
		`"result":{"content":[{"type":"text","text":"Error: no"}]}`:         `"Error: no"},{"type":"text","text":"unmarked"}\]`,
		`"result":{"content":[{"type":"text","text":"fine"}]}`:              `"fine"}\]}}$`,
		`"error":{"code":1,"message":"no"}`:                                 `"message":"no\\n\\nabout `,
		`"error":{"code":-32601,"message":"no"}`:                            `"message":"no"}}$`,
	} {
		r.client.passes(r.server, `{"jsonrpc":"2.0","id":1,"method":"x"}`)
		r.server.send(`{"jsonrpc":"2.0","id":1,` + said + `}`)
		assert.Regexp(t, want, r.client.next())
	}
}
