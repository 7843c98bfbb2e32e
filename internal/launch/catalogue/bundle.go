package catalogue

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/rceguard/rceguard/internal/launch/grant"
	"github.com/rceguard/rceguard/internal/pure/paths"
	"github.com/rceguard/rceguard/policy"
)

// A Bundle is a named set of grants, which a profile asks for under "bundles".
type Bundle struct {
	Name string `json:"-"`
	Needs
	// Summary says what is granted, as a noun phrase.
	Summary string `json:"summary"`
	// Ask, if it is not empty, is the risk that the user must agree to.
	Ask string `json:"ask"`
	// Private says that it gives the server the user's own data or logins.
	Private bool `json:"private"`
	// Includes names a narrower bundle, which is granted with this one.
	Includes string `json:"includes"`
	// Read and Exec hold paths, which may start with ~/ and hold *. One that is missing is left out.
	Read []string `json:"read"`
	Exec []string `json:"exec"`
	// ExecTmp is the profile's key.
	ExecTmp bool `json:"execTmp"`
	// Finder names the code that adds what only this machine's files can tell.
	Finder string `json:"finder"`
	// For names the programs whose refusal this bundle is the answer to.
	For []string `json:"for"`
}

// finders are in the order in which they run: git looks at the project's grant.
var finders = []struct {
	name string
	find func(*granter)
}{
	{"project", func(g *granter) { g.write(g.Dir) }},
	{"project-read", (*granter).readProject},
	{"git", (*granter).git},
	{"go", (*granter).goToolchain},
	{"kubeconfig", (*granter).kubeconfig},
}

// IsProject reports whether b grants the directory that the server starts in.
func (b *Bundle) IsProject() bool { return strings.HasPrefix(b.Finder, "project") }

// BundleNamed returns a bundle, or nil.
func BundleNamed(name string) *Bundle {
	b := &Bundle{Name: name}
	if strings.Contains(name, "/") || !load("bundles/"+name+".json", b, &b.Version) {
		return nil
	}
	return b
}

// BundleNames returns the name of every bundle, in order.
func BundleNames() (names []string) {
	entries, _ := fs.ReadDir(files, "bundles")
	for _, e := range entries {
		names = append(names, strings.TrimSuffix(e.Name(), ".json"))
	}
	slices.Sort(names)
	return names
}

// CheckBundles returns an error if one of the names is not a bundle's.
func CheckBundles(names []string) error {
	for _, name := range names {
		if BundleNamed(name) == nil {
			return fmt.Errorf("bundles: %.80q is not one of %s", name, strings.Join(BundleNames(), ", "))
		}
	}
	return nil
}

// Expand replaces p's bundles by what they grant on this machine, and raises its
// limits to theirs and to those of the server's entry, which may be nil.
func Expand(p *policy.Profile, entry *Entry, site Site) error { return expand(p, entry, site, false) }

// Preview returns p as [Expand] would leave it for a server that starts in dir. It
// makes no directory.
func Preview(p policy.Profile, dir string) (policy.Profile, error) {
	err := expand(&p, nil, Site{Dir: dir}, true)
	return p, err
}

func expand(p *policy.Profile, entry *Entry, site Site, dry bool) error {
	if err := CheckBundles(p.Bundles); err != nil {
		return err
	}
	var needs []Needs
	if entry != nil {
		needs = append(needs, entry.Needs)
	}
	using := map[string]*granter{}
	for queue := slices.Clone(p.Bundles); len(queue) > 0; queue = queue[1:] {
		b, g := BundleNamed(queue[0]), newGranter(p, site, "the "+queue[0]+" bundle")
		if b.Includes != "" {
			queue = append(queue, b.Includes)
		}
		g.dry, using[b.Finder], needs = dry, g, append(needs, b.Needs)
		g.pass(b.Variables...)
		// These are the bundle's own words, so they may name what many programs share.
		grant.Extend(p, policy.Profile{Egress: b.Hosts, ExecTmp: b.ExecTmp, Exec: g.matching(b.Exec), ReadOnly: g.matching(b.Read)})
		if err := g.local(b.Needs); err != nil {
			return err
		}
	}
	for _, f := range finders {
		if g := using[f.name]; g != nil {
			f.find(g)
		}
	}
	raise(p, needs...)
	p.Bundles = nil
	return nil
}

// Suggest returns the bundle that ends the matter for a server under p that was
// refused the file or program at the path given, or nil. It changes nothing.
func Suggest(refused string, p policy.Profile, dir string) *Bundle {
	for _, name := range BundleNames() {
		if b := BundleNamed(name); slices.Contains(b.For, path.Base(refused)) {
			return b
		}
	}
	// Of the others, only what is particular to a bundle speaks for it.
	for _, name := range []string{"git", "kubeconfig", "mcp-auth", "go", "project"} {
		p.Bundles = []string{name}
		wider, err := Preview(p, dir)
		if err != nil {
			continue
		}
		added := slices.DeleteFunc(slices.Concat(wider.ReadOnly, wider.Writable), func(entry string) bool {
			return slices.Contains(p.ReadOnly, entry) || slices.Contains(p.Writable, entry)
		})
		if slices.ContainsFunc(added, func(entry string) bool {
			return paths.Beneath(entry, refused) || paths.Beneath(resolved(entry), refused)
		}) {
			return BundleNamed(name)
		}
	}
	return nil
}

func (g *granter) readProject() {
	if len(g.unasked(g.Dir)) == 0 {
		g.say("does not grant %s, which is shared, denied, or holds your home or credentials; name the project with --read", g.Dir)
	}
	g.read(g.Dir)
}
