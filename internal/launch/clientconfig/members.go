package clientconfig

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// A pair is a member that is yet to be written. Its value is in the file's syntax.
type pair struct{ key, value string }

func (f *File) pairText(p pair) string {
	if f.format == jsonFormat || strings.Trim(strings.ToLower(p.key), "abcdefghijklmnopqrstuvwxyz_-") != "" {
		p.key = quote(p.key)
	}
	if f.format == tomlFormat {
		return p.key + " = " + p.value
	}
	return p.key + ": " + p.value
}

func (f *File) objectText(pairs []pair) string {
	var members []string
	for _, p := range pairs {
		members = append(members, f.pairText(p))
	}
	return "{" + strings.Join(members, ", ") + "}"
}

func listText(words []string) string {
	var items []string
	for _, word := range words {
		items = append(items, quote(word))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// bracketed reports whether n is a list or an object between brackets.
func (f *File) bracketed(n *node) bool {
	return (n.kind == array || n.kind == object) && !n.block && strings.IndexByte("[{", f.text[n.start]) >= 0
}

// endOf returns the offset that follows a value. For a YAML null it is on the key's line.
func (f *File) endOf(n *node) int {
	if n.end > 0 {
		return n.end
	}
	end := max(n.keyStart, n.start+len(n.text))
	if f.bracketed(n) {
		end = n.start + 1
	}
	for _, child := range n.children {
		end = max(end, f.endOf(child))
	}
	if f.bracketed(n) {
		end = skipBlank(f.text, f.pastComma(end)) + 1
	}
	return min(end, len(f.text))
}

// pastComma returns the offset after the comma that follows offset i, or else i.
func (f *File) pastComma(i int) int {
	if at := skipBlank(f.text, i); at < len(f.text) && f.text[at] == ',' {
		return at + 1
	}
	return i
}

// span returns where an entry stands in the text.
func (f *File) span(entry *node) (from, to int) {
	if f.format == jsonFormat {
		return entry.start, entry.end
	}
	return entry.keyStart, f.lineEnd(f.endOf(entry))
}

// replaceMembers puts pairs in the place of parent's member at, and removes the members in drop.
func (f *File) replaceMembers(parent, at *node, pairs []pair, drop []*node) []edit {
	gap := "," + cmp.Or(f.lineBreakBefore(at.keyStart), " ")
	if at.ownLine {
		lead := f.text[f.lineStart(at.keyStart):at.keyStart] // the start of a dotted key, or a list's dash
		if f.format == yamlFormat {
			lead = bytes.Repeat([]byte(" "), len(lead))
		}
		if gap = "\n" + string(lead); bytes.Contains(f.text, []byte("\r\n")) {
			gap = "\r" + gap
		}
	}
	var members []string
	for _, p := range pairs {
		members = append(members, f.pairText(p))
	}
	edits := []edit{{at.keyStart, f.endOf(at), strings.Join(members, gap)}}
	kept := 0
	for i, n := range parent.children {
		if slices.Contains(drop, n) {
			edits = append(edits, f.removeMember(n, at)...)
		} else {
			kept = i
		}
	}
	if !at.ownLine && kept+1 < len(parent.children) { // its comma would now end the object
		end := f.endOf(parent.children[kept])
		if past := f.pastComma(end); past > end {
			edits = append(edits, edit{past - 1, past, ""})
		}
	}
	return edits
}

// removeMember removes n, and keeps the member stays.
func (f *File) removeMember(n, stays *node) []edit {
	from, end := n.keyStart, f.endOf(n)
	if !stays.ownLine {
		end = f.pastComma(end)
		// What follows on its line must not move up into a comment.
		if f.lineBreakBefore(from) == "" || len(bytes.TrimSpace(f.text[end:f.lineEnd(end)])) == 0 {
			from = len(bytes.TrimRight(f.text[:from], " \t\r\n"))
		}
		return []edit{{from, end, ""}}
	}
	line := f.lineStart(from)
	if f.format == yamlFormat && f.lineBreakBefore(from) == "" { // it follows a list's dash
		return []edit{{from, skipBlank(f.text, f.lineEnd(end)), ""}}
	}
	var edits []edit
	if f.format == tomlFormat && n.kind == object && !f.bracketed(n) { // a table, whose lines may lie apart
		for _, child := range n.children {
			edits = append(edits, f.removeMember(child, stays)...)
		}
		end = from
	}
	// The blank lines and comments that go are those on the side of what stays, so
	// that nothing outside the entry changes, and unwrap can put them back.
	if end = f.lineEnd(end); from < stays.keyStart {
		return append(edits, edit{line, f.lineStart(skipBlank(f.text, end)), ""})
	}
	for {
		start := line - len(f.lineBreakBefore(line))
		line = f.lineStart(start)
		if above := bytes.TrimSpace(f.text[line:start]); len(above) > 0 && above[0] != '#' {
			return append(edits, edit{start, end, ""})
		}
	}
}
