package real

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/internal/launch/catalogue"
	"github.com/rceguard/rceguard/internal/pure/paths"
	"github.com/rceguard/rceguard/policy"
)

const (
	page = "../../docs/servers.md"
	// writeVar, if it is set, has the table written to the page.
	writeVar = "RCEGUARD_BENCH_WRITE"
)

func (s server) known() *catalogue.Entry {
	program, _, _ := strings.Cut(s.Command, " ")
	return cmp.Or(catalogue.Lookup(catalogue.NPM, s.Package), catalogue.Lookup(catalogue.Python, program), catalogue.Lookup(catalogue.Go, program))
}

// checkTable holds the manual's table to what this run granted and called.
func checkTable(t *testing.T, u *user, servers []server) {
	var rows []string
	for _, s := range servers {
		version := installed(s.Package).Version
		if entry := s.known(); entry != nil && version == "" {
			version = entry.ReadAt
		}
		var tools []string
		for _, call := range s.Calls {
			if !call.Decoy {
				tools = append(tools, call.Tool)
			}
		}
		tested := "listed only"
		if tools != nil {
			tested = "called " + quoted(tools)
		}
		if s.Mock != nil || s.usesTLS() {
			tested += " on a mock"
		}
		name := strings.TrimSpace("`" + s.Package + "` " + s.Note)
		rows = append(rows, fmt.Sprintf("| %s | %s | %s | %s |\n", name, version, u.grants(t, s), tested))
	}
	slices.Sort(rows)
	table := "| Server | Version | Grants | Tested |\n|---|---|---|---|\n" + strings.Join(rows, "")

	text, err := os.ReadFile(page)
	require.NoError(t, err)
	shown := regexp.MustCompile(`\| Server \| Version .*\n(\|.*\n)*`).FindString(string(text))
	require.NotEmpty(t, shown)
	if os.Getenv(writeVar) != "" && !t.Failed() {
		require.NoError(t, os.WriteFile(page, []byte(strings.Replace(string(text), shown, table, 1)), 0o644))
		return
	}
	assert.Equal(t, table, shown, "to rewrite %s, run this again with %s=1", page, writeVar)
}

func quoted(words []string) string { return "`" + strings.Join(words, "`, `") + "`" }

// grants describes the profile that wrap wrote for s, with what the catalogue adds to it.
func (u *user) grants(t *testing.T, s server) string {
	e := u.entry(t, s.Name)
	p, err := policy.Load(paths.ExpandHome(e.Args[slices.Index(e.Args, "--profile")+1], u.home))
	require.NoError(t, err)
	if entry := s.known(); entry != nil {
		p.Bundles, p.Writable = append(p.Bundles, entry.Bundles...), append(p.Writable, entry.State...)
		if entry.DataFile != nil {
			p.Writable = append(p.Writable, filepath.Dir(e.Env[entry.DataFile.Variable]))
		}
		if entry.OutputDir != nil {
			p.Writable = append(p.Writable, "~/.local/share/rceguard/"+entry.OutputDir.Default+"/...")
		}
		p.Egress = append(p.Egress, entry.HostsWith(func(name string) string { return e.Env[name] })...)
	}
	var parts []string
	for i, list := range [][]string{p.Bundles, p.Egress, p.ReadOnly, slices.Concat(p.Writable, p.Create)} {
		var items []string
		for _, item := range list {
			if item != u.web.CAFile {
				items = append(items, strings.Replace(item, u.home, "~", 1))
			}
		}
		if slices.Sort(items); items != nil {
			parts = append(parts, []string{"bundles", "reaches", "reads", "writes"}[i]+" "+quoted(slices.Compact(items)))
		}
	}
	return cmp.Or(strings.Join(parts, "; "), "nothing")
}

// An entry that no test has started would be a guess.
func TestEveryEntryIsInTheSuite(t *testing.T) {
	servers, _ := load(t)
	for _, entry := range catalogue.Entries() {
		at := slices.IndexFunc(servers, func(s server) bool { return s.known() != nil && s.known().Name == entry.Name })
		assert.GreaterOrEqual(t, at, 0, "add %s to testdata/servers.json", entry.Name)
	}
}
