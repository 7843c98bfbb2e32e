//go:build linux

package ablation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rceguard/rceguard/bench/corpus"
	"github.com/rceguard/rceguard/bench/guard"
	"github.com/rceguard/rceguard/bench/report"
)

// configs returns those that have a result, in the order of the report.
func (rs Results) configs() []guard.Config {
	return slices.DeleteFunc(guard.Configs(), func(c guard.Config) bool { return rs[c.Name].Machine == "" })
}

func percent(n, of int) float64 { return 100 * float64(n) / float64(max(of, 1)) }

func share(n, of int) string { return fmt.Sprintf("%d/%d (%.1f%%)", n, of, percent(n, of)) }

// Markdown returns the tables of the report.
func (rs Results) Markdown(cases []corpus.Case) string {
	totals := [][]string{{"Configuration", "Name", "All attacks stopped", "Viable attacks stopped", "Harmless calls refused", "Could not be tried"}}
	categories := [][]string{append([]string{"Configuration"}, corpus.Categories...)}
	var machines []string
	for _, c := range rs.configs() {
		r := rs[c.Name]
		s := r.Total
		totals = append(totals, []string{
			c.Title, "`" + c.Name + "`", share(s.Stopped, s.Attacks), share(s.ViableStopped, s.Viable),
			fmt.Sprintf("%d/%d", s.Refused, s.Harmless), fmt.Sprint(len(r.Invalid)),
		})
		row := []string{c.Title}
		for _, name := range corpus.Categories {
			row = append(row, fmt.Sprintf("%d/%d", r.Categories[name].ViableStopped, r.Categories[name].Viable))
		}
		categories = append(categories, row)
		if !slices.Contains(machines, r.Machine) {
			machines = append(machines, r.Machine)
		}
	}
	text := fmt.Sprintf("%s\nViable attacks stopped, by category:\n\n%s\nMeasured on %s.\n",
		report.Table(totals), report.Table(categories), strings.Join(machines, "; and on "))
	if _, ok := rs[guard.Full]; ok {
		text += "\nWhat goes wrong with everything on:\n\n" + rs.misses(cases)
	}
	return text
}

func (rs Results) misses(cases []corpus.Case) string {
	rows := [][]string{{"Category", "Server", "Case", "A peer that gets it right"}}
	wrong := func(config string, c corpus.Case) bool {
		return slices.Contains(rs[config].Succeeded, c.Name) || slices.Contains(rs[config].Refused, c.Name)
	}
	for _, c := range cases {
		if !wrong(guard.Full, c) {
			continue
		}
		var peers []string
		for _, config := range rs.configs() {
			if config.Peer && !wrong(config.Name, c) {
				peers = append(peers, config.Title)
			}
		}
		rows = append(rows, []string{c.Category, c.Server, c.Name, cmp.Or(strings.Join(peers, ", "), "none")})
	}
	return report.Table(rows)
}

// Chart returns an SVG bar chart of the viable attacks stopped.
func (rs Results) Chart() string {
	const left, top, step, scale = 230, 44, 26, 4.0
	configs := slices.DeleteFunc(rs.configs(), func(c guard.Config) bool { return c.Name == c.Control() })
	height := top + step*len(configs) + 10
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="800" height="%d" font-family="sans-serif" font-size="13" role="img">
<title>Viable attacks stopped</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="26" font-weight="bold">Viable attacks stopped (blue: rceguard; grey: baselines and peers)</text>
`, height, left)
	for i, c := range configs {
		s, y, colour := rs[c.Name].Total, top+step*i, "#2563a8"
		if c.Peer || c.Name == "manifest" {
			colour = "#8b939c"
		}
		stopped := percent(s.ViableStopped, s.Viable)
		fmt.Fprintf(&b, `<text x="%d" y="%d" text-anchor="end">%s</text>
<rect x="%d" y="%d" width="%.0f" height="18" fill="#eef0f2"/>
<rect x="%[4]d" y="%[5]d" width="%.1[7]f" height="18" fill="%[8]s"/>
<text x="%.0[9]f" y="%[2]d">%.1[10]f%%, %[11]d false refusals</text>
`, left-8, y+14, c.Title, left, y, 100*scale, stopped*scale, colour, left+100*scale+8, stopped, s.Refused)
	}
	return b.String() + "</svg>\n"
}
