package cve

import (
	"slices"
	"strings"
)

// listed reports whether word is in a list separated by spaces. The tables of
// this package are such lists, since they cost nothing at start-up.
func listed(list, word string) bool {
	if word == "" || strings.Contains(word, " ") {
		return false
	}
	for from := 0; ; {
		i := strings.Index(list[from:], word)
		if i < 0 {
			return false
		}
		start, end := from+i, from+i+len(word)
		if (start == 0 || list[start-1] == ' ') && (end == len(list) || list[end] == ' ') {
			return true
		}
		from = end
	}
}

func hasAnyPrefix(s, prefixes string) bool {
	for prefix := range strings.FieldsSeq(prefixes) {
		if strings.HasPrefix(s, prefix) {
			return true
		}
	}
	return false
}

func trimSuffixes(s, suffixes string) string {
	if strings.ContainsAny(s, ".-") {
		for suffix := range strings.FieldsSeq(suffixes) {
			s = strings.TrimSuffix(s, suffix)
		}
	}
	return s
}

func indexOf(words []Word, texts string) int {
	return slices.IndexFunc(words, func(w Word) bool { return listed(texts, w.Text) })
}

// fields splits w at white space outside quotes, as programs do that take a
// command or a list of options in one string.
func fields(w Word) (words []Word) {
	var b strings.Builder
	var quote rune
	for _, r := range w.Text + " " {
		switch {
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote != 0 || !strings.ContainsRune(" \t\r\n\v\f", r):
			b.WriteRune(r)
		case b.Len() > 0:
			words = append(words, w.with(b.String()))
			b.Reset()
		}
	}
	if b.Len() > 0 {
		words = append(words, w.with(strings.TrimSuffix(b.String(), " ")))
	}
	return words
}

// join makes one word of several, as programs do that hand them to a shell.
func join(words []Word) Word {
	if len(words) == 0 {
		return Word{}
	}
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.Text
	}
	return words[0].with(strings.Join(texts, " "))
}
