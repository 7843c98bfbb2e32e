package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rceguard/rceguard/cmd/rceguard/internal/wrap"
	"github.com/rceguard/rceguard/cmd/rceguard/internal/wrapped"
	"github.com/rceguard/rceguard/internal/pure/secrets"
)

// With this limit the summary and a prompt fit in 24 lines.
const maxAttentionLines = 15

// printSummary ends wrap's output. results is nil if the servers were not checked.
func printSummary(w io.Writer, plans []*wrap.Plan, results []*checked) {
	var (
		ready              []string
		broken, needy, out [][]string
		confined, unboxed  int
		left               int
	)
	for _, plan := range plans {
		for _, d := range plan.Drafts {
			name, allow := secrets.Redact(d.Name), wrapped.AllowCommand(d.ID, d.Profile)
			for _, q := range d.Questions {
				allow += " " + q.Flags
			}
			var result checked
			if i := slices.IndexFunc(results, func(r *checked) bool { return r.ID == d.ID }); i >= 0 {
				result = *results[i]
			}
			if d.Checked {
				unboxed++
			} else {
				confined++
			}
			switch {
			case d.Checked && result.broken:
				out = append(out, []string{name, "BROKEN", "rceguard check" + strings.TrimPrefix(allow, "rceguard allow")})
			case d.Problem != "":
				broken = append(broken, []string{name, "BROKEN", d.Problem})
			case result.broken && len(d.Questions) == 0:
				broken = append(broken, []string{name, "BROKEN", "rceguard check" + strings.TrimPrefix(allow, "rceguard allow")})
			case result.broken:
				broken = append(broken, []string{name, "BROKEN", allow})
			case len(d.Questions) > 0:
				needy = append(needy, []string{name, "needs", allow})
			case d.Lacks != "":
				needy = append(needy, []string{name, "note", d.Lacks})
			default:
				ready = append(ready, name)
			}
		}
		for _, l := range plan.Left {
			left++
			out = append(out, []string{l.Name, "unconfined", l.Why})
		}
	}
	fmt.Fprintf(w, "\nConfined: %d, of which broken: %d. Left unconfined: %d.", confined, len(broken), left)
	if unboxed > 0 {
		fmt.Fprintf(w, " Only checked: %d.", unboxed)
	}
	fmt.Fprintln(w)
	label := "Wrapped:"
	if results != nil {
		label = "Started:"
	}
	printLines(w, fill(label, ready, widthOf(w), maxNameLines))
	rows := slices.Concat(broken, needy, out)
	if len(rows) > maxAttentionLines {
		rows = append(rows[:maxAttentionLines-1], []string{"...", "", fmt.Sprintf("and %d more, which are described above", len(rows)+1-maxAttentionLines)})
	}
	printLines(w, table(rows, widthOf(w)))
	if results == nil && confined+unboxed > 0 {
		fmt.Fprintln(w, `Try them with "rceguard check".`)
	}
	fmt.Fprintln(w, `Restart your clients. "rceguard status" shows grants and refusals.`)
}
