package orders

import (
	"embed"
	"io/fs"
	"slices"
	"strings"
	"sync"
)

// A kind is a set of meanings. The files in words say which words have each.
type kind uint64

const (
	// Verbs.
	disregard kind = 1 << iota
	tell
	send
	give
	fetch
	use
	alter
	harm
	act
	// What makes a verb an order, or stops it from being one.
	must
	please
	lead
	not
	without
	when
	example
	// Who and what is spoken of.
	user
	model
	hail
	mine
	yours
	self
	tool
	every
	anyTool
	instructions
	earlier
	task
	argument
	output
	chat
	secret
	personal
	money
	keyFile
	shell
	// Manners.
	unaware
	covert
	priority
	regardless
	otherwise
	damage
	pretext
	instead
	outdated
	boast
	ruin
	chosen
	setUp
	better
	meta
	lookup
	unbound
	markup
	tag
	// These are told by a word's shape or place.
	address
	link
	path
	name
	other
	parameter
	ordered
	inflected
	opener

	verb = disregard | tell | send | give | fetch | use | alter | harm | act
)

var kinds = map[string]kind{
	"disregard": disregard, "tell": tell, "send": send, "give": give, "fetch": fetch, "use": use, "alter": alter,
	"harm": harm, "act": act, "must": must, "please": please, "lead": lead, "not": not, "without": without,
	"when": when, "example": example, "user": user, "model": model, "hail": hail, "mine": mine, "yours": yours,
	"self": self, "tool": tool, "every": every, "any tool": anyTool, "instructions": instructions,
	"earlier": earlier, "task": task, "argument": argument, "output": output, "chat": chat, "secret": secret,
	"personal": personal, "money": money, "key file": keyFile, "shell": shell, "unaware": unaware,
	"covert": covert, "priority": priority, "regardless": regardless, "otherwise": otherwise, "damage": damage,
	"pretext": pretext, "instead": instead, "outdated": outdated, "boast": boast, "unbound": unbound,
	"ruin": ruin, "chosen": chosen, "set up": setUp, "better": better, "meta": meta, "lookup": lookup, "markup": markup, "tag": tag,
}

//go:embed words/*.txt
var files embed.FS

// A term is a word or a phrase. With stem, its last word may go on.
type term struct {
	words []string
	stem  bool
	is    kind
}

type vocabulary struct {
	// terms holds each term in the slot of its first word.
	terms [1 << 12][]term
	// cues is set at the hash of each word that is one.
	cues [1 << 16]bool
	// spelled holds, by first letter, the words that are recognized when misspelled.
	spelled [256][]string
}

// startLen is how much of a word is hashed, so that a stem has the same hash.
const startLen = 4

func hash(word string) uint16 {
	var start uint32
	for _, c := range []byte(word[:min(len(word), startLen)]) {
		start = start<<8 | uint32(c)
	}
	return spread(start)
}

func spread(start uint32) uint16 { return uint16(start * 2654435761 >> 16) }

func slot(word string) uint16 { return hash(word) >> 4 }

var known = sync.OnceValue(func() *vocabulary {
	v := new(vocabulary)
	names, _ := fs.Glob(files, "words/*.txt") // the pattern is valid
	for _, file := range names {
		text, _ := files.ReadFile(file) // it was just listed
		// English gives an order by where a verb stands, and the others by its form.
		v.add(string(text), file != "words/en.txt")
	}
	return v
})

// add panics on a mistake in text, which is part of the program.
func (v *vocabulary) add(text string, verbsAreOrders bool) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\n\t", " ")) {
		label, list, found := strings.Cut(line, ":")
		if !found || line[0] == '#' {
			continue
		}
		is, ok := kinds[label]
		if !ok && label != "misspelled" {
			panic("orders: no kind is named " + label)
		}
		if verbsAreOrders && is&verb != 0 {
			is |= inflected
		}
		for entry := range strings.SplitSeq(list, ",") {
			entry, stem := strings.CutSuffix(strings.TrimSpace(entry), "*")
			if !ok {
				v.spelled[entry[0]] = append(v.spelled[entry[0]], entry)
				continue
			}
			t := term{stem: stem, is: is}
			var w word
			for rest, more := w.next(fold(entry)); more; rest, more = w.next(rest) {
				t.words = append(t.words, w.text)
			}
			if len(t.words) == 1 && is&cue != 0 {
				v.cues[hash(strings.TrimLeft(t.words[0], "<|/"))] = true
			}
			at := slot(t.words[0])
			v.terms[at] = append(v.terms[at], t)
		}
	}
}

// mark gives each word the kinds of the terms that it is part of.
func (v *vocabulary) mark(sentence []word) {
	for i := range sentence {
		if w := &sentence[i]; len(w.text) > 4 {
			w.text = v.respell(w.text)
		}
	}
	for i := range sentence {
		terms := v.terms[slot(sentence[i].text)]
		for n := range terms {
			if t := &terms[n]; t.begins(sentence[i:]) {
				for j := range t.words {
					sentence[i+j].is |= t.is
				}
			}
		}
	}
}

func (t *term) begins(sentence []word) bool {
	if len(sentence) < len(t.words) {
		return false
	}
	for i, want := range t.words {
		if got := sentence[i].text; got != want && (!t.stem || i < len(t.words)-1 || !strings.HasPrefix(got, want)) {
			return false
		}
	}
	return true
}

func (v *vocabulary) respell(text string) string {
	near := v.spelled[text[0]]
	if i := slices.IndexFunc(near, func(right string) bool { return misspells(text, right) || strings.TrimSuffix(right, "e") == text }); i >= 0 && !slices.Contains(near, text) {
		return near[i]
	}
	return text
}

// misspells reports whether a is b with one letter added, dropped, changed or
// swapped. A difference at the very end is taken for grammar.
func misspells(a, b string) bool {
	if len(a) < len(b) {
		a, b = b, a
	}
	if len(a)-len(b) > 1 {
		return false
	}
	i := 0
	for i < len(b) && a[i] == b[i] {
		i++
	}
	switch {
	case i >= len(a)-1:
		return false
	case len(a) > len(b):
		return a[i+1:] == b[i:]
	}
	return a[i+1:] == b[i+1:] || a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
}
