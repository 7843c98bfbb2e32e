package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/rceguard/rceguard/cmd/rceguard/internal/wrapped"
	"github.com/rceguard/rceguard/egress"
	"github.com/rceguard/rceguard/internal/launch/catalogue"
	"github.com/rceguard/rceguard/internal/launch/clientconfig"
	"github.com/rceguard/rceguard/internal/machine/reach"
	"github.com/rceguard/rceguard/internal/pure/flows"
	"github.com/rceguard/rceguard/internal/pure/secrets"
	"github.com/rceguard/rceguard/internal/pure/term"
	"github.com/rceguard/rceguard/policy"
	"github.com/rceguard/rceguard/policy/enforce"
)

// A triangle is private data, a stranger's text and a way out, in one client.
type triangle struct {
	// Client is the client's name, or else the path of its file.
	Client string `json:"client"`
	*flows.Triangle
}

func clientOf(s wrapped.Server) string { return cmp.Or(s.File.Client, s.File.Path) }

// triangles looks at each client's servers together. Their findings and grants are known.
func triangles(all []*status) []triangle {
	var clients []string
	members := map[string][]flows.Member{}
	for _, s := range all {
		if s.server.Disabled() {
			continue
		}
		client := clientOf(s.server)
		if members[client] = append(members[client], s.member()); len(members[client]) == 1 {
			clients = append(clients, client)
		}
	}
	found := []triangle{}
	for _, client := range clients {
		if t := flows.Find(members[client]); t != nil {
			found = append(found, triangle{client, t})
		}
	}
	return found
}

func (s *status) member() flows.Member {
	m := flows.Member{Server: flows.Server{Name: s.Name}, Watched: s.server.Guarded, Marked: reach.Of(s.Name, s.profile).Confidential}
	m.Private = len(s.profile.Credentials) > 0 || slices.ContainsFunc(s.server.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return secrets.SensitiveName(name)
	})
	expanded, bundleErr := catalogue.Preview(s.profile, s.server.Dir())
	plan, err := policy.Synthesize(expanded)
	switch confined := clientconfig.Confinement(s.Confined); {
	case confined == clientconfig.NoCommand || cmp.Or(bundleErr, err) != nil: // it will not start
		return flows.Member{Server: flows.Server{Name: s.Name}}
	case confined == clientconfig.NotConfined, slices.Contains(s.waived, string(enforce.Files)):
		m.Unconfined = true
	case confined == clientconfig.Confined || confined == clientconfig.PartlyConfined:
		p := plan.Profile
		if slices.Contains(s.waived, string(enforce.Network)) {
			p.EgressMode = egress.AuditOnly // which reaches as far, for this purpose
		}
		m.Server = reach.Of(s.Name, p)
		// A bundle's fonts and toolchains are nobody's secret.
		own := slices.Concat(s.profile.ReadOnly, s.profile.Writable, s.profile.Create, p.Tier.Defaults().ReadOnly)
		m.Private = m.Private || len(own) > 0 || slices.ContainsFunc(s.profile.Bundles, func(name string) bool { return catalogue.BundleNamed(name).Private })
		m.Strangers = p.EgressMode == egress.AuditOnly || slices.ContainsFunc(p.Egress, func(entry string) bool {
			return !strings.HasPrefix(entry, "localhost:") && !strings.HasPrefix(entry, "127.") && !strings.HasPrefix(entry, "[::1]")
		})
	default:
		m.Strangers, m.Out = true, "no sandbox of ours holds it"
	}
	return m
}

// addTriangles gives each server the triangle that it is part of.
func addTriangles(all []*status) {
	for _, t := range triangles(all) {
		for _, s := range all {
			if clientOf(s.server) == t.Client && t.Holds(s.Name) {
				s.Triangle = &t
			}
		}
	}
}

// triangleLines describes each triangle of these servers once.
func triangleLines(all []*status, width int) (lines []string) {
	var seen []*triangle
	for _, s := range all {
		if s.Triangle != nil && !slices.Contains(seen, s.Triangle) {
			seen, lines = append(seen, s.Triangle), append(lines, s.Triangle.lines(width)...)
		}
	}
	return lines
}

func (t *triangle) lines(width int) []string {
	return slices.Concat(
		[]string{fmt.Sprintf("In %s, a stranger's text could send private data off:", term.Escape(abbreviate(t.Client)))},
		fill("  private data    ", t.Private, width, 1),
		fill("  strangers' text ", t.Strangers, width, 1),
		fill("  ways out        ", t.Out, width, 1),
		fill("  to break it     ", strings.Fields(t.Change), width, math.MaxInt))
}
