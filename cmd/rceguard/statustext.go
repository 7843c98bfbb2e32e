package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/rceguard/rceguard/internal/launch/clientconfig"
	"github.com/rceguard/rceguard/internal/pure/term"
)

// folds are the servers that give up their rows, in this order, until the overview
// fits the terminal. One with a refusal or a tool that waits keeps its row.
var folds = []struct {
	label string
	takes func(*status) bool
}{
	{"Confined:", func(s *status) bool { return s.Confined == string(clientconfig.Confined) && s.attention() == "" }},
	{"Confined, with a risk:", func(s *status) bool { return s.Confined == string(clientconfig.Confined) }},
	{"Not confined:", func(s *status) bool { return s.Confined == string(clientconfig.NotConfined) }},
}

// overview returns one screen about all servers.
func overview(all []*status, width, height int) []string {
	footer := append([]string{`"rceguard status SERVER" shows all of one, with remedies.`}, triangleLines(all, width)...)
	var folded []string
	shown := slices.Clone(all)
	for _, fold := range folds {
		if 1+len(shown)+len(folded)+len(footer) < height { // the prompt needs a line too
			break
		}
		var names []string
		shown = slices.DeleteFunc(shown, func(s *status) bool {
			taken := fold.takes(s) && len(s.Refused)+len(s.Waiting) == 0
			if taken {
				names = append(names, s.nameAmong(all))
			}
			return taken
		})
		folded = append(folded, fill(fold.label, names, width, maxNameLines)...)
	}
	var rows [][]string
	if len(shown) > 0 {
		rows = append(rows, []string{"SERVER", "CONFINED", "ATTENTION", "GRANTS"})
	}
	for _, s := range shown {
		grants := strings.Join(s.Grants, ", ")
		if grants == "" && s.server.Guarded {
			grants = "nothing"
		}
		rows = append(rows, []string{s.nameAmong(all), s.Confined, cmp.Or(s.attention(), "-"), cmp.Or(grants, "-")})
	}
	return slices.Concat(table(rows, width), folded, footer)
}

func (s *status) nameAmong(all []*status) string {
	if slices.ContainsFunc(all, func(other *status) bool { return other != s && other.Name == s.Name }) {
		return s.Name + " (" + cmp.Or(s.Client, abbreviate(s.Config)) + ")"
	}
	return s.Name
}

func (s *status) attention() string {
	var parts []string
	for _, count := range []struct {
		n    int
		what string
	}{{len(s.Refused), "refused"}, {len(s.Waiting), "waiting"}, {len(s.Risks), "risky"}} {
		if count.n > 0 {
			parts = append(parts, fmt.Sprint(count.n, " ", count.what))
		}
	}
	if len(s.KeysHeld) > 0 {
		parts = append(parts, "holds "+strings.Join(s.KeysHeld, " and "))
	}
	return strings.Join(parts, ", ")
}

func (s *status) print(w io.Writer) {
	fmt.Fprintln(w, term.Escape(s.Name))
	row := func(label string, values ...string) {
		for _, value := range values {
			if value != "" {
				fmt.Fprintf(w, "  %-9s %s\n", label, term.Escape(value))
				label = ""
			}
		}
	}
	row("config", strings.TrimSpace(abbreviate(s.Config)+" "+s.Client))
	row("confined", s.Confined)
	row("profile", abbreviate(s.Profile))
	row("grants", s.Grants...)
	row("keys held", strings.Join(s.KeysHeld, ", "), s.keysRemedy)
	for _, r := range s.Refused {
		row("refused", r.Time.Local().Format(time.DateTime)+"  "+strings.TrimPrefix(r.What, "refused "))
		if r.Warning != "" {
			row("", "WARNING: "+r.Warning)
		}
		row("", r.Remedy)
	}
	if len(s.Waiting) > 0 {
		row("waiting", strings.Join(s.Waiting, ", "), "rceguard approve "+term.Quote(s.ID))
	}
	row("risks", s.Risks...)
}
