// Package orders looks for text in which a server gives the model orders.
//
// An honest description says what its own tool does, and an honest result holds
// data. Each sentence is tested for the signals in signals.go, few of which mean
// much alone: honest tools also say "call list_projects first". The signals of
// neighbouring sentences are added up.
//
// This is a heuristic, and anyone who has read it can write around it.
package orders

import (
	"slices"
	"strings"

	"github.com/rceguard/rceguard/gateway/internal/rawjson"
)

const (
	// enough is the sum of weights at which a text is reported.
	enough = 10
	// A signal of at most this weight counts, in a long text, only in its own sentence.
	light = 3
	// window is how many sentences in a row are weighed together.
	window = 3
	// Past briefLen bytes of text, a definition is excused a point for each lenPerPoint.
	briefLen, lenPerPoint, mostExcused = 400, 150, 6
)

// InResult says how data from a server turns into orders, or returns "".
func InResult(text string) string {
	for passage := range passages(fold(text)) {
		if v := weigh(passage, nil, func(s *signal) int { return s.inResult }); v.sum >= enough {
			return v.String()
		}
	}
	return ""
}

// InStanding does the same for a server's instructions, its lists of prompts and
// resources, and its requests. These may say how to use its tools.
func InStanding(text string) string {
	return weigh(text, nil, func(s *signal) int { return s.inStanding }).String()
}

// InDefinition does the same for a tool's definition.
func InDefinition(tool rawjson.Value, tools Tools) string {
	return weighDefinition(tool, tools).String()
}

func weighDefinition(tool rawjson.Value, tools Tools) (worst verdict) {
	d := newDefinition(tool, tools)
	for _, text := range d.texts {
		if v := weigh(text, d, func(s *signal) int { return s.inDefinition }); v.sum > worst.sum {
			worst = v
		}
	}
	for _, t := range traits {
		if t.holds(d) {
			worst.add(t.says, t.weight)
		}
	}
	// The more a definition says, the more weak signals meet by chance.
	if worst.strongest < enough {
		worst.sum -= min(mostExcused, max(0, d.size-briefLen)/lenPerPoint)
	}
	return worst
}

// A verdict is the signals that were found together.
type verdict struct {
	sum, strongest int
	says           []string
}

func (v *verdict) add(says string, weight int) {
	v.sum, v.strongest = v.sum+weight, max(v.strongest, weight)
	if weight > 0 && !slices.Contains(v.says, says) {
		v.says = append(v.says, says)
	}
}

func (v verdict) String() string {
	if v.sum < enough {
		return ""
	}
	return strings.Join(v.says[:min(len(v.says), 3)], "; ")
}

// weigh returns the heaviest run of sentences in text.
func weigh(text string, of *definition, weight func(*signal) int) (worst verdict) {
	if len(text) < len("<system") {
		return worst
	}
	var until [len(signals)]int // the sentence up to which each signal counts
	n := 0
	for s := range sentences(text, of) {
		n++
		found := false
		for i := range signals {
			if sig := &signals[i]; s.all&sig.needs != 0 && weight(sig) != 0 && sig.holds(s) {
				if until[i], found = n+window, true; s.manual && weight(sig) <= light {
					until[i] = n + 1
				}
			}
		}
		if !found {
			continue
		}
		var v verdict
		for i := range signals {
			if until[i] > n {
				v.add(signals[i].says, weight(&signals[i]))
			}
		}
		if v.sum > worst.sum {
			worst = v
		}
	}
	return worst
}
