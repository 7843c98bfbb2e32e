package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rceguard/rceguard/egress"
)

// A Tier is how far a server is trusted. It supplies a Profile's defaults.
type Tier string

// The tiers, from least trusted to most.
const (
	Low      Tier = "LOW"      // an untrusted server from a registry
	Medium   Tier = "MEDIUM"   // a known vendor, with limited scope
	High     Tier = "HIGH"     // your own reviewed server
	Critical Tier = "CRITICAL" // an OS-integrated server whose source you own
)

// ParseTier returns the tier called name, in any letter case.
func ParseTier(name string) (Tier, error) {
	for _, t := range [...]Tier{Low, Medium, High, Critical} {
		// The length keeps out letters such as ſ that only fold to ASCII.
		if len(name) == len(t) && strings.EqualFold(name, string(t)) {
			return t, nil
		}
	}
	return "", fmt.Errorf("%.80q is not a tier; use LOW, MEDIUM, HIGH or CRITICAL", name)
}

// systemPrograms is what High may execute. Programs in /usr/bin hand much of
// their work to helpers under /usr/lib and /usr/libexec.
var systemPrograms = []string{"/bin", "/sbin", "/usr/bin", "/usr/lib", "/usr/libexec", "/usr/local/bin", "/usr/sbin"}

// Defaults returns what t grants where a Profile says nothing. To add to one of
// a tier's lists rather than replace it, append to the list returned here.
// For a name that is no tier, it returns a Profile that Synthesize refuses.
//
// Critical's Exec is "/", which grants reading too. If you narrow its ReadOnly,
// leave Exec nil, and it narrows to match.
func (t Tier) Defaults() Profile {
	if t == "" {
		t = Low
	} else if known, err := ParseTier(string(t)); err == nil {
		t = known
	}
	p := Profile{Tier: t, EgressMode: egress.DefaultDeny, Runtime: Native}
	switch t {
	case Low:
		p.MemMB, p.PidMax, p.CPUs = 256, 32, 1
	case Medium:
		p.MemMB, p.PidMax, p.CPUs = 512, 64, 1
	case High:
		p.MemMB, p.PidMax, p.CPUs = 1024, 128, 2
		p.Egress = []string{"*:443"}
		p.Exec = slices.Clone(systemPrograms)
	case Critical:
		p.MemMB, p.PidMax = 2048, 256
		p.Egress = []string{"*"}
		p.ReadOnly = []string{"/"}
		p.Exec = []string{"/"}
	}
	return p
}
