package cve

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/rceguard/rceguard/normalize"
)

// A Command is what a [Predicate] is shown: the input, and what would come of it.
type Command struct {
	// Input is the line, or the elements of the argv and the environment.
	Input []Word
	// Invocations lists every program that may be started. A wrapper and the
	// program behind it each have an entry.
	Invocations []Invocation
	// Env lists each NAME=value that is set for any of them.
	Env []Word

	// What only the reader can see, kept for the built-in predicates.
	syntax, variables, shells, inline findings
	packages                          []pkg

	unparsed findings
	origin   []int32 // for a folded line, the original offset of each byte
	work     int     // words and script bytes read behind wrappers
	err      error
}

// A Word is one argument, with its quoting removed. What a shell would expand
// is left as it was written.
type Word struct {
	Text     string
	Position Position

	computed bool // the last path element is not known until a shell expands it
}

// with returns other text at the place of w.
func (w Word) with(text string) Word {
	w.Text = text
	return w
}

// An Invocation is a program and its arguments. It is never empty.
type Invocation []Word

// Program returns the program's name in lower case, without its directory,
// Windows extension or version: "python" for C:\Tools\Python3.12.exe.
func (inv Invocation) Program() string {
	name := inv[0].Text
	name = strings.ToLower(name[strings.LastIndexAny(name, `/\`)+1:])
	if trimmed := strings.Trim(name, `. "`); trimmed != "" { // Windows ignores these
		name = trimmed
	}
	if listed("command.com run0", name) {
		return name
	}
	name = trimSuffixes(name, ".exe .cmd .bat .com .ps1 .orig .real .distrib .static -static -dbg -cli -cgi -preview -intel64 -arm64 -x86_64-linux-gnu -aarch64-linux-gnu")
	i := strings.IndexAny(name, "0123456789")
	// A letter may follow the version, as in python3.13t.
	if i <= 1 || !listed("t d m w u td", strings.TrimLeft(name[i:], "0123456789.")) && strings.Trim(name[i:], "0123456789.") != "" {
		return name
	}
	return strings.TrimRight(strings.TrimSuffix(name[:i], "-v"), "-_.@")
}

func trimSuffixes(s, suffixes string) string {
	if strings.ContainsAny(s, ".-") {
		for suffix := range strings.FieldsSeq(suffixes) {
			s = strings.TrimSuffix(s, suffix)
		}
	}
	return s
}

// findings collects up to maxFindings findings.
type findings []Finding

func (fs *findings) add(w Word, format string, args ...any) {
	const maxEvidence = 120
	if len(*fs) >= maxFindings {
		return
	}
	shorten := func(s string) string {
		if len(s) > maxEvidence {
			return strings.ToValidUTF8(s[:maxEvidence], "") + "…"
		}
		return s
	}
	// A message may name what it found, and must stay safe to print.
	for i, arg := range args {
		if s, ok := arg.(string); ok && strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
			args[i] = fmt.Sprintf("%+q", shorten(s))
		} else if ok {
			args[i] = shorten(s)
		}
	}
	*fs = append(*fs, Finding{Message: fmt.Sprintf(format, args...), Evidence: shorten(w.Text), Position: w.Position})
}

func readLine(line string) *Command {
	w := Word{Text: line, Position: Position{Source: InLine}}
	c := &Command{Input: []Word{w}}
	c.script(w, 0)
	return c
}

func readArgv(argv, env []string) *Command {
	c := &Command{Input: make([]Word, 0, len(argv)+len(env))}
	for i, s := range argv {
		c.Input = append(c.Input, Word{Text: s, Position: Position{Source: InArgv, Index: i}})
	}
	for i, s := range env {
		c.Input = append(c.Input, Word{Text: s, Position: Position{Source: InEnv, Index: i}})
	}
	c.Env = c.Input[len(argv):]
	c.invoke(c.Input[:len(argv):len(argv)], 0)
	// Some clients split a program name with spaces into a command, and Windows
	// reads cmd/c as cmd /c.
	first := c.Input[0]
	if program, rest, _ := strings.Cut(strings.ToLower(first.Text), "/"); listed("cmd cmd.exe", program) && listed("c k", rest) {
		first.Text = "cmd /c"
	}
	if words := fields(first); len(words) > 1 && (!strings.ContainsAny(words[0].Text, `/\`) || strings.HasPrefix(words[1].Text, "-")) {
		c.invoke(append(words, c.Input[1:len(argv)]...), 1)
	}
	return c
}

// spend reports whether n more words or bytes may be read at this depth. It
// keeps the cost of a scan in proportion to maxSize however wrappers are stacked.
func (c *Command) spend(n, depth int) bool {
	if depth > 0 {
		c.work += n
	}
	switch {
	case c.err != nil:
	case depth > maxDepth:
		c.err = errTooDeep
	case c.work > 4*maxSize:
		c.err = errTooWide
	}
	return c.err == nil
}

// fold normalizes s one character at a time, so that each byte of the result
// can be traced to its origin. Only ASCII is syntax, so a character that does
// not turn into ASCII or vanish is kept as it is.
func fold(s string) (folded string, origin []int32) {
	if normalize.String(s) == s {
		return s, nil
	}
	var b strings.Builder
	origin = make([]int32, 0, len(s))
	for i := 0; i < len(s); {
		_, size := utf8.DecodeRuneInString(s[i:])
		text := normalize.String(s[i : i+size])
		if utf8.RuneCountInString(text) != len(text) {
			text = s[i : i+size]
		}
		b.WriteString(text)
		for range len(text) {
			origin = append(origin, int32(i))
		}
		i += size
	}
	return b.String(), origin
}

func countOperators(s string) (n int) {
	for _, op := range "$`;|&<>" {
		n += strings.Count(s, string(op))
	}
	return n
}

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
