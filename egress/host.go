package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	localhost   = "localhost"
	maxNameLen  = 253
	maxLabelLen = 63
)

// A host is a name or an address.
type host struct {
	name   string
	addr   netip.Addr
	legacy bool // addr was not written in dotted decimal
}

// CanonicalHost returns the form in which hosts are compared. A name is folded
// to lower case, converted by IDNA and stripped of its trailing dot. An address
// in any spelling comes back as [netip.Addr] prints it, with IPv4-mapped
// addresses as IPv4. Anything else, an address with a zone included, is an
// error. Resolve or dial this form, so that the host is the one that was judged.
func CanonicalHost(host string) (string, error) {
	h, err := parseHost(host)
	if h.addr.IsValid() {
		return h.addr.String(), nil
	}
	return h.name, err
}

// Unlike idna.Lookup, this lets underscores and hyphens in any position
// through, which real hosts have. checkName is the judge of characters.
var idnaProfile = sync.OnceValue(func() *idna.Profile {
	return idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
})

func parseHost(s string) (host, error) {
	if len(s) > maxNameLen*utf8.UTFMax {
		return host{}, errors.New("the host name is too long")
	}
	if inner, bracketed := unbracket(s); bracketed || strings.Contains(s, ":") {
		addr, err := netip.ParseAddr(inner)
		if err != nil || !addr.Is6() {
			return host{}, errors.New("not a host name or an IPv6 address")
		}
		if addr.Zone() != "" {
			return host{}, errors.New("an address with a zone is never allowed")
		}
		return host{addr: addr.Unmap()}, nil
	}
	// IDNA comes before the test for an address: it maps full-width and circled
	// digits to plain ones, as URL parsers do.
	if strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) {
		ascii, err := idnaProfile().ToASCII(s)
		if err != nil || !utf8.ValidString(s) {
			return host{}, errors.New("not a valid international host name")
		}
		s = ascii
	}
	s = strings.TrimSuffix(strings.ToLower(s), ".")
	if err := checkName(s); err != nil {
		return host{}, err
	}
	if !endsInNumber(s) {
		return host{name: s}, nil
	}
	if addr, err := netip.ParseAddr(s); err == nil {
		return host{addr: addr}, nil
	}
	if addr, ok := parseLegacyIPv4(s); ok {
		return host{addr: addr, legacy: true}, nil
	}
	return host{}, errors.New("ends in a number but is not an IPv4 address")
}

func unbracket(s string) (string, bool) {
	if len(s) >= 2 && s[0] == '[' && s[len(s)-1] == ']' {
		return s[1 : len(s)-1], true
	}
	return s, false
}

func checkName(name string) error {
	if name == "" {
		return errors.New("the host is empty")
	}
	if len(name) > maxNameLen {
		return fmt.Errorf("the host name is longer than %d bytes", maxNameLen)
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelLen {
			return fmt.Errorf("each label of a host name takes 1 to %d bytes", maxLabelLen)
		}
		for _, c := range []byte(label) {
			if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' && c != '_' {
				return fmt.Errorf("a host name cannot hold %q", c)
			}
		}
	}
	return nil
}

// endsInNumber is the URL Standard's test for a host that must be an address.
func endsInNumber(name string) bool {
	last := name[strings.LastIndexByte(name, '.')+1:]
	if hex, ok := strings.CutPrefix(last, "0x"); ok {
		return strings.Trim(hex, "0123456789abcdef") == ""
	}
	return last[0] <= '9' && strings.Trim(last, "0123456789") == ""
}

// parseLegacyIPv4 reads the forms of inet_aton(3): one to four numbers in
// decimal, octal or hex, the last of which fills the remaining bytes.
func parseLegacyIPv4(s string) (netip.Addr, bool) {
	parts := strings.Split(s, ".")
	if len(parts) > 4 {
		return netip.Addr{}, false
	}
	var value uint64
	for i, part := range parts {
		base, bits := 10, 8
		if hex, ok := strings.CutPrefix(part, "0x"); ok {
			base, part = 16, "0"+hex
		} else if part[0] == '0' {
			base = 8
		}
		if i == len(parts)-1 {
			bits = 32 - 8*i
		}
		n, err := strconv.ParseUint(part, base, bits)
		if err != nil {
			return netip.Addr{}, false
		}
		value = value<<bits | n
	}
	return netip.AddrFrom4([4]byte{byte(value >> 24), byte(value >> 16), byte(value >> 8), byte(value)}), true
}

// isMetadataName reports whether name is a cloud's metadata service, which no
// wildcard matches.
func isMetadataName(name string) bool {
	switch name {
	case "metadata", "metadata.google.internal", "metadata.goog",
		"instance-data", "instance-data.ec2.internal",
		"metadata.tencentyun.com", "api.metadata.cloud.ibm.com",
		"metadata.platformequinix.com", "metadata.packet.net":
		return true
	}
	return false
}
