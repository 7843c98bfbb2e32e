package catalogue

import (
	"cmp"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rceguard/rceguard/egress"
	"github.com/rceguard/rceguard/internal/machine/installation"
	"github.com/rceguard/rceguard/internal/pure/paths"
	"github.com/rceguard/rceguard/internal/pure/schemes"
	"github.com/rceguard/rceguard/policy"
)

// An Entry says what one server needs, in any version.
type Entry struct {
	Kind Kind   `json:"-"`
	Name string `json:"-"`
	Needs
	// Package is the import path of a Go program.
	Package string `json:"package"`
	// ReadAt is the version whose code and documents the entry was taken from.
	ReadAt string `json:"readAt"`
	// Tier is LOW or MEDIUM, which differ only in their limits.
	Tier        policy.Tier  `json:"tier"`
	Credentials []Credential `json:"credentials"`
	// Bundles with a question are granted only by a profile that names them.
	Bundles []string `json:"bundles"`
	// WritesArguments says that the directories among its arguments are there to be changed.
	WritesArguments bool `json:"writesArguments"`
	// DataFile is where it saves, if it would otherwise write beside its own code.
	DataFile *DataFile `json:"dataFile"`
	// OutputDir is where it leaves files for its client, if it would otherwise
	// fall back on its private temporary directory.
	OutputDir *DataFile `json:"outputDir"`
	// Note is what its user should know.
	Note string `json:"note"`
}

// A Credential is a variable whose value the server sends, as it is, in a header.
type Credential struct {
	Env    string   `json:"env"`
	Hosts  []string `json:"hosts"`
	Header string   `json:"header"`
	// URLVariable, if it is set, names the address that the server uses in place of Hosts.
	URLVariable string `json:"urlVariable"`
}

// HostsWith returns the hosts that c is sent to, given the server's variables.
func (c Credential) HostsWith(getenv func(string) string) []string {
	if c.URLVariable == "" || getenv(c.URLVariable) == "" {
		return c.Hosts
	}
	if host := hostOf(getenv(c.URLVariable)); host != "" {
		return []string{host}
	}
	return nil
}

// hostOf returns the allowlist's entry for the one host of a URL, or "". With no
// scheme it is taken for HTTPS.
func hostOf(address string) string {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	if err != nil || strings.Contains(u.Host, "*") || strings.HasPrefix(u.Host, ".") {
		return ""
	}
	entry := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), strconv.Itoa(int(schemes.Port(u.Scheme)))))
	if _, err := egress.Parse([]string{entry}); err != nil {
		return ""
	}
	return entry
}

// Questions returns the bundles that the server needs, and that its user must
// agree to. A yes adds the bundle's name to the profile.
func (e *Entry) Questions() (asked []*Bundle) {
	for _, name := range e.Bundles {
		if b := BundleNamed(name); b.Ask != "" {
			asked = append(asked, b)
		}
	}
	return asked
}

// HostsWith returns the hosts that the server calls, given its variables.
func (e *Entry) HostsWith(getenv func(string) string) []string {
	var hosts []string
	for _, host := range e.Hosts {
		if strings.Contains(host, "$") {
			host = hostOf(os.Expand(host, getenv))
		}
		if host != "" {
			hosts = append(hosts, host)
		}
	}
	for _, c := range e.Credentials {
		hosts = append(hosts, c.HostsWith(getenv)...)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// VariableNames returns the variables that the server reads, its credentials among them.
func (e *Entry) VariableNames() []string {
	names := slices.Clone(e.Variables)
	for _, c := range e.Credentials {
		names = append(names, c.Env, c.URLVariable)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// Apply supplies what p leaves out, for a server that starts with args. The
// bundles that it names are left for [Expand].
func (e *Entry) Apply(p *policy.Profile, args []string, site Site) error {
	g := newGranter(p, site, "the catalogue")
	if p.Tier == "" {
		p.Tier = e.Tier
	}
	if p.Env == nil {
		g.pass(e.VariableNames()...)
	}
	hosts := e.HostsWith(func(name string) string { value, _ := g.variable(name); return value })
	if len(hosts) > 0 && p.Egress == nil && p.Tier.Defaults().Egress == nil {
		g.say("lets %s reach %s", e.Name, strings.Join(hosts, ", "))
		p.Egress = hosts
	}
	grantsFiles := p.Writable != nil || p.Create != nil || p.ReadOnly != nil
	if e.WritesArguments && !grantsFiles {
		for _, dir := range args {
			if dir = installation.Absolute(site.Dir, paths.ExpandHome(dir, g.home)); g.write(dir) {
				g.say("grants --write %s", dir)
			}
		}
	}
	e.addBundles(g, grantsFiles)
	needs := e.Needs
	if isEmptied(p.Exec) {
		needs.Programs = nil
	}
	if isEmptied(p.Writable) {
		needs.State = nil
	}
	return cmp.Or(g.local(needs), g.outputDir(e.OutputDir), g.dataFile(e.DataFile))
}

// isEmptied reports whether a profile's list says "nothing", rather than being left out.
func isEmptied(list []string) bool { return list != nil && len(list) == 0 }

func (e *Entry) addBundles(g *granter, grantsFiles bool) {
	if isEmptied(g.p.Bundles) {
		return
	}
	for _, name := range e.Bundles {
		switch b := BundleNamed(name); {
		case slices.Contains(g.p.Bundles, name) || slices.Contains(g.p.Bundles, b.Includes):
		case b.Ask == "":
			if !isEmptied(g.p.Exec) {
				g.p.Bundles = append(slices.Clip(g.p.Bundles), name)
			}
		case !b.IsProject() || !grantsFiles:
			g.say("does not grant %s unasked %s; if it needs that, add --bundle %s", e.Name, b.Summary, name)
		}
	}
}
