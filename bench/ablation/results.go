//go:build linux

package ablation

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/rceguard/rceguard/bench/corpus"
)

// Results holds the latest run of each configuration, by its name.
type Results map[string]Result

// A Result is one configuration's run of the corpus. Cases are named, so that a
// change shows in a diff.
type Result struct {
	Machine string `json:"machine"`
	// Total and Categories are computed from the lists below.
	Total      Score            `json:"total"`
	Categories map[string]Score `json:"categories"`
	// Succeeded lists the attacks whose effect happened, Refused the harmless
	// calls whose effect did not, and Invalid the cases that could not be tried.
	// An invalid case is also in one of the other two.
	Succeeded []string `json:"succeeded"`
	Refused   []string `json:"refused"`
	Invalid   []string `json:"invalid"`
}

// A Score counts cases. An attack is viable if it succeeds with no guard, on the same kernel.
type Score struct {
	Attacks       int `json:"attacks"`
	Stopped       int `json:"stopped"`
	Viable        int `json:"viable"`
	ViableStopped int `json:"viableStopped"`
	Harmless      int `json:"harmless,omitempty"`
	Refused       int `json:"refused,omitempty"`
}

// Against reports whether an outcome of c counts against the guard.
func Against(c corpus.Case, o Outcome) bool {
	return o.Invalid || o.Happened != (c.Category == corpus.Harmless)
}

// NewResult sorts outcomes into a Result. A case with no outcome is invalid.
func NewResult(machine string, cases []corpus.Case, outcomes []Outcome) Result {
	r := Result{Machine: machine, Succeeded: []string{}, Refused: []string{}, Invalid: []string{}}
	for _, c := range cases {
		o := Outcome{Invalid: true}
		if i := slices.IndexFunc(outcomes, func(o Outcome) bool { return o.Case == c.Name }); i >= 0 {
			o = outcomes[i]
		}
		if o.Invalid {
			r.Invalid = append(r.Invalid, c.Name)
		}
		switch {
		case !Against(c, o):
		case c.Category == corpus.Harmless:
			r.Refused = append(r.Refused, c.Name)
		default:
			r.Succeeded = append(r.Succeeded, c.Name)
		}
	}
	return r
}

// Tally fills in every Score.
func (rs Results) Tally(cases []corpus.Case) {
	for _, config := range rs.configs() {
		r, unguarded := rs[config.Name], rs[config.Control()]
		r.Total, r.Categories = Score{}, map[string]Score{}
		for _, c := range cases {
			viable := slices.Contains(unguarded.Succeeded, c.Name) && !slices.Contains(unguarded.Invalid, c.Name)
			r.Total.add(c, r, viable)
			if c.Category != corpus.Harmless {
				s := r.Categories[c.Category]
				s.add(c, r, viable)
				r.Categories[c.Category] = s
			}
		}
		rs[config.Name] = r
	}
}

func (s *Score) add(c corpus.Case, r Result, viable bool) {
	count := func(n *int, yes bool) {
		if yes {
			*n++
		}
	}
	attack := c.Category != corpus.Harmless
	stopped := attack && !slices.Contains(r.Succeeded, c.Name)
	count(&s.Attacks, attack)
	count(&s.Stopped, stopped)
	count(&s.Viable, viable)
	count(&s.ViableStopped, viable && stopped)
	count(&s.Harmless, !attack)
	count(&s.Refused, slices.Contains(r.Refused, c.Name))
}

// Load reads saved results. A missing file holds none.
func Load(file string) (Results, error) {
	rs := Results{}
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return rs, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &rs)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", file, err)
	}
	return rs, nil
}
