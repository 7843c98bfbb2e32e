package clientconfig

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/require"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

var gatewayWords = []string{"/bin/rceguard", "gateway", "--name", "s", "--profile", "/p.json"}

// decoded is what the format's own library reads in f.
func decoded(t require.TestingT, f *File) (value map[string]any) {
	switch f.format {
	case tomlFormat:
		require.NoError(t, toml.Unmarshal(f.text, &value), string(f.text))
	case yamlFormat:
		require.NoError(t, yaml.Unmarshal(f.text, &value), string(f.text))
	default:
		plain, err := hujson.Standardize(slices.Clone(f.text))
		require.NoError(t, err, string(f.text))
		require.NoError(t, json.Unmarshal(plain, &value))
	}
	return value
}

// bridgeAndBack wraps the remote entry that comes first in f, and unwraps it with
// its backup and without.
func bridgeAndBack(t require.TestingT, f *File) {
	c, err := f.Bridge(f.Servers[0], gatewayWords)
	require.NoError(t, err, string(f.text))
	wrapped, err := f.With([]Change{c})
	require.NoError(t, err)
	decoded(t, wrapped)
	for _, backups := range [][]*File{{f}, nil} {
		c, err := wrapped.Unbridge(wrapped.Servers[0], slices.Values(backups))
		require.NoError(t, err, string(wrapped.text))
		back, err := wrapped.With([]Change{c})
		require.NoError(t, err)
		if require.Equal(t, decoded(t, f), decoded(t, back), string(wrapped.text)); backups != nil {
			require.Equal(t, string(f.text), string(back.text))
		}
	}
}

func TestARemoteEntryComesBackInAnyLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "piece") }
		url := pick(`"https://h.example/mcp"`, `"https://h.example/mcp?key=a,b}"`)
		// some returns the address among any of the other members, in any order.
		some := func(address string, others ...string) []string {
			others = slices.DeleteFunc(others, func(string) bool { return rapid.Bool().Draw(t, "drop") })
			return rapid.Permutation(append(others, address)).Draw(t, "members")
		}

		gap := func() string { return pick("", " ", "\n", "\r\n\t", " /* }, */ ", " // ,\n ") }
		text := `{"mcpServers":{"s":{` + gap()
		members := some(`"url":`+gap()+url, `"type": "http"`, `"headers":`+gap()+`{"X-Key": "a\"b",`+gap()+`"Accept": "*/*"}`, `"timeout": 5`, `"autoApprove": ["a"]`)
		for i, member := range members {
			if text += member + gap(); i < len(members)-1 || pick("", ",") != "" {
				text += "," + gap()
			}
		}
		bridgeAndBack(t, parseText(t, "c.json", text+`}, "next": {"command": "x"}}}`))

		end := pick("\n", "\r\n", " # c\n")
		members = some("url = "+url, `http_headers = { X-Key = 'a"b' }`, `bearer_token_env_var = "TOKEN"`, "tool_timeout_sec = 5")
		text = pick("", "model = 'm'\n") + pick(
			"[mcp_servers.s]"+end+strings.Join(members, end)+end+"[mcp_servers.next]\ncommand = 'x'",
			"[mcp_servers.s]"+end+"url = "+url+end+end+"[mcp_servers.s.http_headers]"+end+"X-Key = 'a'"+end+"Accept = 'b'",
			"mcp_servers.s."+strings.Join(members, end+"mcp_servers.s."),
			"[mcp_servers]\ns = {"+strings.Join(members, ", ")+"}",
		) + pick("", end)
		bridgeAndBack(t, parseText(t, "c.toml", text))

		newline := pick("\n", "\r\n")
		end = pick("", " # é: -", newline) + newline + "    "
		members = some("url: "+url, "type: streamable-http", "headers:"+pick(" {X-Key: a}", end+"  X-Key: a"+end+"  Accept: b"), "timeout: 5")
		text = pick("mcpServers:"+newline+"  - ", "mcpServers:"+newline+"  s:"+end) + strings.Join(members, end) + pick("", newline, newline+"other: 1")
		bridgeAndBack(t, parseText(t, "c.yaml", text))
	})
}
