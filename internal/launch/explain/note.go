package explain

import (
	"slices"
	"strings"
	"time"

	"github.com/rceguard/rceguard/internal/pure/paths"
	"github.com/rceguard/rceguard/internal/pure/term"
	"github.com/rceguard/rceguard/policy/enforce"
)

// notable returns the refusals that are not routine, oldest first.
func (r *Recorder) notable() []enforce.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(e enforce.Event) bool { return e.Allowed || Routine(e) })
}

// advise returns remedies for the latest of events, in their order, and how many
// events those account for.
func (r *Recorder) advise(events []enforce.Event) (advice []Advice, covered int) {
	for _, e := range slices.Backward(events) {
		if len(advice) == maxShown {
			break
		}
		// A program that is out of sight also looks like a missing file.
		if e.Kind == enforce.EventRead && slices.ContainsFunc(events, func(o enforce.Event) bool { return o.Kind == enforce.EventExec && o.Target == e.Target }) {
			covered++
			continue
		}
		a := r.Remedy(e)
		if covered++; slices.ContainsFunc(advice, func(have Advice) bool {
			return have == a || a.Grant.Key != "" && a.Warning == have.Warning && have.Grant.covers(a.Grant)
		}) {
			continue
		}
		advice = append(advice, a)
	}
	slices.Reverse(advice)
	return advice, covered
}

// lines says what was refused and how to allow it: with one command if there is
// a Command, and otherwise with a flag for each.
func (r *Recorder) lines(advice []Advice) (lines []string) {
	for _, a := range advice {
		if r.Command != "" {
			a.Grant, a.Also = Grant{}, Grant{}
		}
		lines = append(lines, "  "+a.String())
	}
	if command := r.CommandFor(advice...); command != "" {
		lines = append(lines, "  Only the user can allow it, with: "+command)
	}
	return lines
}

// CommandFor returns the command that grants all of advice, or "".
func (r *Recorder) CommandFor(advice ...Advice) string {
	var flags []string
	for _, a := range advice {
		for _, g := range a.Grants() {
			if !slices.Contains(flags, g.flag()) {
				flags = append(flags, g.flag())
			}
		}
	}
	if r.Command == "" || flags == nil {
		return ""
	}
	return term.Escape(r.Command + " " + strings.Join(flags, " "))
}

// Line says on one line what e refused, and how to allow it.
func (r *Recorder) Line(e enforce.Event) string {
	lines := r.lines([]Advice{r.Remedy(e)})
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
		if i < len(lines)-1 {
			lines[i] = strings.TrimSuffix(lines[i], ".")
		}
	}
	return strings.Join(lines, ". ")
}

// Causes returns the lines of a Summary that name refusals and their remedy.
func (r *Recorder) Causes() []string {
	advice, _ := r.advise(r.notable())
	return r.lines(advice)
}

// During returns Causes for the refusals that the sandbox has told of since a time.
func (r *Recorder) During(since time.Time) []string {
	advice, _ := r.advise(r.recent(since, false))
	return r.lines(advice)
}

// Failure returns Causes for a request that was sent at a time, and failed with
// text. They are the refusals since then, earlier ones that no failure has told of,
// and those that text or standard error points to. It also returns the guesses that are new.
func (r *Recorder) Failure(sent time.Time, text string) (lines []string, guessed []enforce.Event) {
	events := r.recent(sent, true)
	var reply stderr
	reply.add([]byte(strings.ReplaceAll(text, `\n`, "\n") + "\n"))
	named := r.accountFor(reply.all())
	for _, e := range slices.Concat(r.accountFor(r.stderr.takeNew()), named) {
		// A look at /sys is routine, until a call fails with its name.
		if Routine(e) && (!paths.Beneath("/sys", e.Target) || !slices.Contains(named, e)) {
			continue
		}
		if events = append(events, e); r.Add(e) {
			guessed = append(guessed, e)
		}
	}
	r.recent(sent, true) // the guesses have now been told of too
	advice, _ := r.advise(events)
	return r.lines(advice), guessed
}

// recent returns the notable refusals that came since a time, and marks them as
// told. With untold, it adds the earlier ones that have no such mark.
func (r *Recorder) recent(since time.Time, untold bool) []enforce.Event {
	events := r.notable()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(events, func(e enforce.Event) bool {
		s := r.seen[attempt{e.Kind, e.Target}]
		if s == nil || s.last.Before(since) && (s.told || !untold) {
			return true
		}
		s.told = true
		return false
	})
}
