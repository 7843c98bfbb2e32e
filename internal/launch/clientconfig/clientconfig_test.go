package clientconfig

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rceguard/rceguard/internal/disk/textfile"
	_ "github.com/rceguard/rceguard/internal/test/testenv/seeded"
)

func parseText(t require.TestingT, name, text string) *File {
	f, err := parse(Location{Path: name}, []byte(text), textfile.Encoding{})
	require.NoError(t, err)
	return f
}

// summary lists a report's findings, apart from the one that most servers have.
func summary(r FileReport) (lines []string) {
	for _, s := range r.Servers {
		line := fmt.Sprintf("%s:%d %s", s.Name, s.Line, s.Confined)
		for _, f := range s.Findings {
			if f.Rule != Unconfined {
				line += fmt.Sprintf(" %s:%d", f.Rule, f.Line)
			}
		}
		lines = append(lines, line)
	}
	return lines
}

var samples = map[string][]string{
	"claude_desktop_config.json": {
		"files:4 no vulnerable-package:8", "tracker:12 no clear-text-secret:14 clear-text-secret:17 env-code-loading:18",
		"windows:21 no", "plain:22 no", "empty:25 no",
	},
	"claude.json":  {"global:2 no nginx-mcp-rce-9.8:2", "local:6 container container-host-access:6", "hosted:7 remote clear-text-secret:7"},
	"vscode.jsonc": {"search:5 no", "inline:11 no mcp-interpreter-eval-rce:14", "bare:19 no", "hosted:22 remote"},
	"zed.json":     {"old:1 no mcp-interpreter-eval-rce:1", "new:1 no", "extension:1 unknown clear-text-secret:1"},
	"codex.toml": {
		"inline:4 no", "dotted:5 no", "docs:8 no clear-text-secret:17 unpinned-package:12",
		"the shell:19 no nginx-mcp-rce-9.8:20 mcp-sdk-rce-2026-04-22:21", "hosted:23 remote",
	},
	"goose.yaml": {"tracker:7 no clear-text-secret:12 clear-text-secret:20", "bare:24 no", "hosted:29 remote clear-text-secret:32"},
	"continue.yaml": {
		"Browser search:9 no", "notes:16 no clear-text-secret:16", "naïve:19 no nginx-mcp-rce-9.8:19 clear-text-secret:19",
		"acme/search:20 unknown", "hosted:21 remote",
	},
	"opencode.jsonc":          {"files:4 no vulnerable-package:6 clear-text-secret:7", "tall:9 no", "hosted:16 remote"},
	"cline_mcp_settings.json": {"flat:3 no", "nested:4 no mcp-interpreter-eval-rce:4 clear-text-secret:4", "hosted:5 remote"},
}

// savedForms returns a file as different editors would store it.
func savedForms(t *testing.T, name string) map[string][]byte {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	text := strings.ReplaceAll(string(data), "\r\n", "\n")
	_, utf16, err := textfile.Decode([]byte("\xff\xfe"))
	require.NoError(t, err)
	return map[string][]byte{
		"plain": []byte(text), "no final newline": []byte(strings.TrimSpace(text)), "BOM": []byte("\ufeff" + text),
		"CRLF": []byte(strings.ReplaceAll(text, "\n", "\r\n")), "UTF-16": utf16.Encode([]byte(text)),
	}
}

func TestSamples(t *testing.T) {
	for name, want := range samples {
		for form, data := range savedForms(t, name) {
			t.Run(name+"/"+form, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), name)
				require.NoError(t, os.WriteFile(path, data, 0o600))
				f, err := Read(Locate(path))
				require.NoError(t, err)
				report := f.Scan()
				assert.Equal(t, want, summary(report))
				printed, err := json.Marshal(report)
				require.NoError(t, err)
				assert.NotRegexp(t, "k3y|t0ken|pa55", string(printed)+f.Redacted())
				assert.Equal(t, data, roundTrip(t, f).Bytes())
			})
		}
	}
}

func TestEntries(t *testing.T) {
	for entry, want := range map[string]string{
		`"command": "cmd.exe", "args": ["/d", "/C", "npx.cmd", "a@1.0.0"]`:       "no",
		`"command": "cmd /c npx a@1.0.0"`:                                        "no",
		`"command": "cmd", "args": ["/c", "npx", "a@1.0.0", "&", "echo"]`:        "no mcp-sdk-rce-2026-04-22:1",
		`"command": "cmd /c npx a@1.0.0 & echo"`:                                 "no mcp-sdk-rce-2026-04-22:1",
		`"command": "cmd", "args": ["/c", "npx", "a@1.0.0", "%KEY%"]`:            "no cve-2026-27124:1",
		`"command": "cmd", "args": ["/c", "powershell"]`:                         "no nginx-mcp-rce-9.8:1 nginx-mcp-rce-9.8:1",
		`"command": "node s.js; echo"`:                                           "no mcp-sdk-rce-2026-04-22:1 mcp-sdk-rce-2026-04-22:1",
		`"command": "C:\\Program Files (x86)\\server.exe"`:                       "no",
		`"command": "ssh", "args": ["h", "s", "${input:x}", "${env:Y}"]`:         "no",
		`"command": "s", "env": {"A_TOKEN": "${A}", "B_TOKEN": "$B"}`:            "no",
		`"command": "s", "args": ["--header", "Authorization: Bearer ${env:T}"]`: "no",
		`"command": "s", "args": ["postgres://u:${input:pw}@db/a"]`:              "no",
		`"command": "s", "env": {"A_TOKEN": "${A:-t0ken-by-default}"}`:           "no clear-text-secret:1",
		`"command": "sh", "command": "s"`:                                        "no",
		`"command": "s", "command": "sh"`:                                        "no nginx-mcp-rce-9.8:1",
		`"command": "s", "args": null`:                                           "no",
		`"command": ["sh"]`:                                                      "unknown unreadable-entry:1",
		`"command": "s", "args": "-c x"`:                                         "unknown unreadable-entry:1",
		`"url": "https://example.com", "transport": {"command": "sh"}`:           "remote unreadable-entry:1",
		`"args": ["x"]`: "unknown unreadable-entry:1",
		"\"command\": \"s\", // hides\r\"command\": \"sh\"\n": "no nginx-mcp-rce-9.8:2",
		`"Command": "s"`: "unknown unreadable-entry:1",

		`"command": "/bin/rceguard", "args": ["gateway", "--", "s", "--without"]`:            "yes",
		`"command": "rceguard", "args": ["run", "--", "sh"]`:                                 "yes nginx-mcp-rce-9.8:1",
		`"command": "rceguard", "args": ["gateway", "--without=network", "--", "s"]`:         "partly",
		`"command": "rceguard", "args": ["gateway", "--tier", "critical", "--", "s"]`:        "partly",
		`"command": "rceguard", "args": ["gateway", "--disable", "pins,sandbox", "--", "s"]`: "no",
		`"command": "./rceguard", "args": ["gateway", "--", "s"]`:                            "no",
	} {
		f := parseText(t, "c.json", `{"mcpServers": {"s": {`+entry+`}}}`)
		assert.Equal(t, []string{"s:1 " + want}, summary(f.Scan()), entry)
	}
}

func TestNoSecretInEvidenceOrErrors(t *testing.T) {
	for name, text := range map[string]string{
		"script.json":   `{"servers": {"s": {"command": "sh", "args": ["-c", "a; b --password=hunter2hunter2"]}}}`,
		"joined.json":   `{"servers": {"s": {"command": "ssh", "args": ["h", "a;", "b", "--token", "hunter2hunter2"]}}}`,
		"package.json":  `{"servers": {"s": {"command": "uvx", "args": ["git+https://u:hunter2hunter2@example.com/r"]}}}`,
		"line.json":     `{"servers": {"s": {"command": "a; b --token hunter2hunter2"}}}`,
		"unquoted.json": `{"servers": {"s": {"env": {"TOKEN": hunter2hunter2}}}}`,
		"escape.json":   `{"servers": {"s": {"env": {"TOKEN": "hunter2\hunter2"}}}}`,
		"unquoted.toml": "TOKEN = hunter2hunter2",
		"alias.yaml":    "TOKEN: *hunter2hunter2",
		"escape.yaml":   `TOKEN: "hunter2\hunter2"`,
		"number.toml":   "TOKEN = 99999999999999999999999",
	} {
		f, err := parse(Location{Path: name}, []byte(text), textfile.Encoding{})
		printed := fmt.Sprint(err)
		if err == nil {
			require.Greater(t, len(f.Scan().Servers[0].Findings), 2, name)
			printed = fmt.Sprint(f.Scan(), f.Redacted())
		}
		assert.NotRegexp(t, "hunter2|99999", printed, name)
	}
}

func TestBadFiles(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"a\": 1\n\"b\": 2}":              "line 3",
		`/* {"mcpServers": {}}`:               "parsing comment",
		`{"mcpServers": []}`:                  `line 1: "mcpServers" must map names to servers`,
		`{"a": ` + strings.Repeat("[", 1<<20): "nest more than 200 deep",
		"a = " + strings.Repeat("[", 1<<20):   "nest",
		"[mcp_servers.a]\n[mcp_servers.a]\n":  "already",
		`{"tools": {"a": {"command": "x"}}}`:  "no section of servers",
		`{"mcp": {"allowed": []}}`:            "no section of servers",
		"mcpservers:\n- command: x":           "no section of servers",
		"a: 1\n\tb: 2":                        "line 2",
		"a: 1\n---\nmcpServers: []":           "second document",
		"a: 1 # \u2028mcpServers: []":         "line separator",
		"a:\n\tb: 2":                          "not tabs",
		"a:\u00a01\nb: 2":                     "line 1 has a no-break space",
		"a: &a [*a]":                          "inside its own anchor",
		"a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300):                          "nest more than 200 deep",
		"a: &a [" + strings.Repeat("x,", 999) + "]\nb: [" + strings.Repeat("*a,", 999) + "]": "aliases stand for more",
		"[[mcp_servers.a]]\ncommand = 'x'\n= 1 ":                                             "line 3",
	} {
		_, err := parse(Location{Path: "config"}, []byte(text), textfile.Encoding{})
		require.ErrorContains(t, err, want)
	}
	var many strings.Builder
	for i := range MaxEntries + 1 {
		fmt.Fprintf(&many, `"%d": {},`, i)
	}
	for format, want := range map[string]string{`{"servers": {%s}}`: "1000 servers", `{"servers": {"s": {%s}}}`: "1000 values"} {
		_, err := parse(Location{Path: "config"}, fmt.Appendf(nil, format, &many), textfile.Encoding{})
		require.ErrorContains(t, err, want)
	}
	for _, text := range []string{"", " \n", "// nothing", "{}", `{"mcpServers": null}`} {
		assert.Empty(t, parseText(t, "c.json", text).Servers)
	}
}

// roundTrip puts a prefix before each command in f, and takes it away again.
func roundTrip(t require.TestingT, f *File) *File {
	prefix := []string{`/o "p"\t/é`, "gateway", "--name", "a", "--"}
	var changes []Change
	var indexes []int
	for i, s := range f.Servers {
		if len(s.Argv) > 0 && s.Editable() == nil {
			changes, indexes = append(changes, Change{Server: s, Prepend: prefix}), append(indexes, i)
		}
	}
	wrapped, err := f.With(changes)
	require.NoError(t, err)
	for i, index := range indexes {
		changes[i] = Change{Server: wrapped.Servers[index], Drop: len(prefix)}
	}
	back, err := wrapped.With(changes)
	require.NoError(t, err, string(wrapped.text))
	return back
}

func TestEditsUndoInAnyLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "piece") }
		list := func(gap func() string, items []string) string {
			text := gap()
			for i, item := range items {
				text += item + gap()
				if i < len(items)-1 || pick("", ",") != "" {
					text += "," + gap()
				}
			}
			return text
		}
		args := rapid.SliceOfN(rapid.SampledFrom([]string{`"a"`, `"--"`, `"] ,"`, "1"}), 0, 3).Draw(t, "args")
		members := func(command, args string) []string {
			all := rapid.Permutation([]string{command, args, strings.Replace(command, "command", "other", 1)}).Draw(t, "members")
			if pick("with args", "without") == "without" {
				return slices.DeleteFunc(all, func(m string) bool { return m == args })
			}
			return all
		}

		gap := func() string { return pick("", "", " ", "  ", "\n", "\r\n\t", " /* ], */ ", " // ,\n ") }
		text := `{"servers":{"s":{` + list(gap, members(`"command"`+gap()+":"+gap()+`"x"`, `"args":`+gap()+"["+list(gap, args)+"]")) + "}}}"
		require.Equal(t, text, string(roundTrip(t, parseText(t, "c.json", text)).text))

		gap = func() string { return pick("", "", " ", "\n", "\r\n\t", " # ],\n ") }
		keys := members(pick("command='x'", `"command" = """x"""`), "args = ["+list(gap, args)+"]")
		end := pick("\n", "\r\n", " # c\n")
		text = pick(
			"[mcp_servers.s]"+end+" "+strings.Join(keys, end),
			"mcp_servers.s."+strings.Join(keys, end+"mcp_servers . 's' . "),
			"[mcp_servers]\ns = {"+strings.Join(keys, ", ")+"}",
		) + pick("", end)
		require.Equal(t, text, string(roundTrip(t, parseText(t, "c.toml", text)).text))

		gap = func() string { return pick("", "", " ", "\n", "\r\n\t", " /* ], */ ", " // ,\n ") }
		text = `{"mcp":{"s":{"type":"local","command":[` + list(gap, append([]string{`"x"`}, args...)) + "]}}}"
		require.Equal(t, text, string(roundTrip(t, parseText(t, "c.json", text)).text))

		newline := pick("\n", "\r\n", "\r")
		gap = func() string { return pick("", "", " ", newline+"      ", " # ],"+newline+"      ") }
		end = pick("", " ", " # é: -", newline) + newline + "    "
		items := " [" + list(gap, args) + "]"
		if dash := end + pick("- ", "  - ", "-   "); len(args) > 0 && pick("dashes", "brackets") == "dashes" {
			items = dash + strings.Join(args, dash)
		}
		keys = members("command: "+pick("x", "'x'", `"\u00e9"`, "/é/it's", "x#y"), "args:"+items)
		text = pick("mcpServers:"+newline+"  - ", "mcpServers:"+newline+"  s:"+end) + strings.Join(keys, end) + pick("", newline)
		file := parseText(t, "c.yaml", text)
		require.NoError(t, file.Servers[0].Editable())
		require.Equal(t, text, string(roundTrip(t, file).text))
	})
}

func TestYAMLThatCannotMove(t *testing.T) {
	for entry, want := range map[string]string{
		"command: &c x":                  "anchor",
		"<<: {command: x, args: &a [y]}": "anchor",
		"command: >-\n    x":             "on one line",
		"command: ${{ inputs.program }}": "in quotes",
		"command: x\n  args:":            "list of strings",
	} {
		require.ErrorContains(t, parseText(t, "c.yaml", "mcpServers:\n- "+entry).Servers[0].Editable(), want, entry)
	}
}

// Goose writes its file anew whenever a setting changes, and refuses null for a list.
func TestUnwrapAfterGooseRewroteTheFile(t *testing.T) {
	f := parseText(t, "c.yaml", "extensions:\n  s:\n    args:\n    - gateway\n    - --\n    - server\n    cmd: rceguard\n    env_keys: [KEY]\n")
	after, err := f.With([]Change{{Server: f.Servers[0], Drop: 3}})
	require.NoError(t, err)
	assert.Equal(t, "extensions:\n  s:\n    args: []\n    cmd: server\n    env_keys: [KEY]\n", string(after.Bytes()))
	assert.Equal(t, []string{"KEY"}, after.Servers[0].Forwarded())
}

func TestPlaceholdersOfEachClient(t *testing.T) {
	const text = "${HOME} $HOME {env:HOME} ${{ secrets.A }} ${user_config.a}"
	for client, want := range map[string]string{
		ClaudeDesktop: text,
		ClaudeCode:    "/h $HOME {env:HOME} ${{ secrets.A }} ?",
		Gemini:        "/h /h {env:HOME} ${{ secrets.A }} ?",
		Opencode:      "${HOME} $HOME /h ${{ secrets.A }} ${user_config.a}",
		Continue:      "/h $HOME {env:HOME} ? ?",
	} {
		assert.Equal(t, want, Expand(text, client, "/h", "/p", "?"), client)
	}
	t.Setenv("FILLED", "x")
	filled, err := Fill("$FILLED pa$sWord", Gemini, "")
	require.NoError(t, err)
	assert.Equal(t, "x pa$sWord", filled)
}

func FuzzFile(f *testing.F) {
	for name := range samples {
		data, err := os.ReadFile(filepath.Join("testdata", name))
		require.NoError(f, err)
		f.Add(string(data))
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parse(Location{Path: "config"}, []byte(text), textfile.Encoding{})
		if err != nil {
			return
		}
		file.Scan()
		file.Redacted()
		for _, s := range file.Servers {
			if len(s.Argv) > 0 && s.Editable() == nil {
				_, _ = file.With([]Change{{Server: s, Prepend: []string{"a", "b"}}})
			} else if s.Remote() {
				_, _ = file.Bridge(s, gatewayWords)
			}
		}
	})
}
