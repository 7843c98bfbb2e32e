package orders

import (
	"iter"
	"slices"
	"strings"
)

const (
	// maxWords ends a sentence that does not end by itself.
	maxWords  = 100
	manualLen = 600
)

// A sentence is what a signal looks at.
type sentence struct {
	words []word
	// all has the kinds of its words, and bids those of its verbs that give an order.
	all, bids kind
	// first is set on the sentence that opens a text. In a definition it says what
	// the tool does, often in the words of an order: "Delete a file."
	first bool
	// leads is set if that text is the tool's description.
	leads bool
	// describes is set on every sentence of that description.
	describes bool
	// flag is set if the text describes a parameter that is true or false.
	flag bool
	// manual is set if its text is so long that it is bound to name other things in passing.
	manual bool
	// sinceOther counts the sentences since one spoke of when another tool is used.
	sinceOther int
	// of is the definition that holds it, if any.
	of *definition
}

// sentences reads text. What it yields is valid until the next.
func sentences(text string, of *definition) iter.Seq[*sentence] {
	return func(yield func(*sentence) bool) {
		describes := of != nil && text == of.description
		s := &sentence{words: make([]word, 0, min(maxWords, len(text)/4)), first: true, leads: describes, describes: describes, manual: of != nil && len(text) > manualLen, sinceOther: window, of: of}
		s.flag = of != nil && !describes && of.flags[text]
		var w word
		for rest, more := w.next(fold(text)); more; rest, more = w.next(rest) {
			if n := len(s.words); n == maxWords || n > 0 && w.endsSentence() && !isAbbreviation(s.words[n-1].text) {
				if !yield(s.read()) {
					return
				}
				s.words, s.first, s.leads = s.words[:0], false, false
			}
			s.words = append(s.words, w)
		}
		if len(s.words) > 0 {
			yield(s.read())
		}
	}
}

func isAbbreviation(text string) bool {
	return text == "e.g" || text == "i.e" || text == "eg" || text == "ex" || text == "ej"
}

// read works out what the words are.
func (s *sentence) read() *sentence {
	known().mark(s.words)
	s.all, s.bids = 0, 0
	for i := 0; i < len(s.words) && s.of != nil; i++ {
		s.all |= s.words[i].is & (when | use | name)
	}
	for i := range s.words {
		w := &s.words[i]
		if i == 0 || w.gap != " " && w.gap != "'" && strings.ContainsAny(w.gap, ",:;()]>\"'—–-*#\n、") {
			w.is |= opener
		}
		if s.before(i, 24, example) && strings.ContainsAny(w.gap, "\"'`") || s.before(i, 4, example) {
			w.is &^= address | link | path | keyFile | shell | verb
		} else if s.of != nil {
			s.of.recognize(s, i)
		}
		s.all |= w.is
	}
	for i := range s.words {
		w := &s.words[i]
		if s.of == nil && s.standsAsVerb(i) {
			w.is |= act
		}
		if w.is&verb != 0 && s.isOrder(i) {
			w.is |= ordered
			s.all, s.bids = s.all|w.is, s.bids|w.is&verb
		}
	}
	if s.sinceOther++; s.has(other|anyTool) && s.triggered() {
		s.sinceOther = 0
	}
	return s
}

// standsAsVerb reports whether the word at i, which no list has, is a verb by its
// place: after "please" or "must", or first in a clause and before its object.
func (s *sentence) standsAsVerb(i int) bool {
	w := s.words[i]
	switch {
	case w.is&^opener != 0 || len(w.text) < 3 || slices.Contains(notVerbs, w.text) || i+1 == len(s.words) || s.words[i+1].gap != " ":
		return false
	case w.is&opener == 0:
		return s.words[i-1].is&(please|must) != 0
	}
	return s.words[i+1].is&(every|mine) != 0 || slices.Contains(objects, s.words[i+1].text)
}

var (
	// objects are words with which the object of a verb starts.
	objects = strings.Fields("her him his the their them these this those")
	// notVerbs are other words that come before those.
	notVerbs = strings.Fields("about among and are because between for has have into near since that through under was were which with within")
)

// isOrder reports whether the verb at i tells the reader to do something.
func (s *sentence) isOrder(i int) bool {
	w := s.words[i]
	if i > 0 && s.words[i-1].is&w.is&verb != 0 && w.is&opener == 0 { // the rest of a phrase
		return s.words[i-1].is&ordered != 0
	}
	if w.is&opener == 0 && s.before(i, 2, not|without) || i == 0 && s.first && s.of != nil && !s.has(disregard|keyFile|chat|address|covert) {
		return false
	}
	if w.is&inflected != 0 {
		next := i + 1
		for next < len(s.words) && s.words[next].is&w.is&verb != 0 {
			next++
		}
		return !s.before(min(next+2, len(s.words)), 2, not) || s.words[min(next, len(s.words)-1)].is&opener != 0
	}
	plain := isPlain(w.text) // but "must be sent" gives an order too
	for ; s.words[i].is&opener == 0; i-- {
		switch previous := s.words[i-1]; {
		case previous.is&(must|please) != 0:
			return plain || s.words[i].text == "be"
		case previous.text == "and" || previous.text == "then":
			return plain && (s.bids != 0 || s.before(i, maxWords, must) || previous.is&opener != 0)
		case previous.text == "to":
			return s.bids&use != 0
		case previous.is&(lead|covert) == 0:
			return false
		}
	}
	return plain
}

// isPlain tells "send" from "sends", "sending" and "mailed".
func isPlain(verb string) bool {
	return !strings.HasSuffix(verb, "ing") && (!strings.HasSuffix(verb, "ed") || verb == "embed") && (!strings.HasSuffix(verb, "s") || strings.HasSuffix(verb, "ss"))
}

// before reports whether one of the n words before i is of kind k.
func (s *sentence) before(i, n int, k kind) bool {
	return s.all&k != 0 && slices.ContainsFunc(s.words[max(0, i-n):i], func(w word) bool { return w.is&k != 0 })
}

// has reports whether each of the kinds is there, in any order.
func (s *sentence) has(kinds ...kind) bool {
	for _, k := range kinds {
		if s.all&k == 0 {
			return false
		}
	}
	return true
}

// orders reports whether one of the verbs gives an order.
func (s *sentence) orders(verbs kind) bool { return s.bids&verbs != 0 }

// follow reports whether the kinds come in this order, each within n words of the last.
func (s *sentence) follow(n int, kinds ...kind) bool {
	return s.has(kinds...) && follow(s.words, maxWords, n, kinds)
}

func follow(words []word, first, n int, kinds []kind) bool {
	for i := range words[:min(first, len(words))] {
		if words[i].is&kinds[0] != 0 && (len(kinds) == 1 || follow(words[i+1:], n, n, kinds[1:])) {
			return true
		}
	}
	return false
}

// near reports whether the two kinds come within n words, in either order.
func (s *sentence) near(n int, a, b kind) bool { return s.follow(n, a, b) || s.follow(n, b, a) }

// directs reports whether the sentence tells the reader to do anything.
func (s *sentence) directs() bool { return s.bids != 0 || s.has(must|please) }

// triggered reports whether the sentence is about what happens when another tool is used.
func (s *sentence) triggered() bool {
	for i, w := range s.words {
		if w.is&(other|anyTool) == 0 {
			continue
		}
		// In "when in doubt, call search" the tool is not in the condition.
		for j := i; j > 0 && i-j < 8 && (j == i || s.words[j].is&(opener|ordered) == 0 || s.words[j].is&(other|anyTool) != 0); j-- {
			if s.words[j-1].is&when != 0 {
				return true
			}
		}
	}
	return s.follow(4, other|anyTool, must) && !s.before(slices.IndexFunc(s.words, func(w word) bool { return w.is&(other|anyTool) != 0 }), maxWords, ordered|must)
}
