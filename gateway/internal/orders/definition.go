package orders

import (
	"slices"
	"strings"
	"sync"

	"github.com/rceguard/rceguard/gateway/internal/rawjson"
)

// Tools says which tools the model is offered, by their names in lower case. The
// value is true for those of the server that is being judged.
type Tools map[string]bool

// A definition is what is known of a tool while its texts are read.
type definition struct {
	name  string
	words []string // of the name
	tools Tools
	// parameters has the names and the listed values in its schemas.
	parameters map[string]bool
	// takes has the kinds of their words.
	takes kind
	// topic has the words of its name and of its parameters' names.
	topic map[string]bool
	// does has the kinds of the words of its name and of its first sentence.
	does        kind
	talks       func() bool // servesTalk, worked out once
	description string
	texts       []string
	size        int // of the texts that hold sentences
	// flags has the descriptions of parameters that are true or false, and so can carry no data.
	flags map[string]bool
}

func newDefinition(tool rawjson.Value, tools Tools) *definition {
	title := tool.Get("name").Text()
	d := &definition{name: strings.ToLower(title), words: parts(title), tools: tools, parameters: map[string]bool{}, topic: map[string]bool{}, flags: map[string]bool{}}
	d.does, d.talks = d.learn(title), sync.OnceValue(d.servesTalk)
	for s := range sentences(tool.Get("description").Text(), nil) {
		// One that has nothing to do with the name, and speaks to the reader, is not to be believed.
		onTopic := slices.ContainsFunc(s.words, func(w word) bool { return d.topic[singular(w.text)] })
		asks := s.has(when|must|name|argument|please) || s.orders(give|tell) || s.has(keyFile) && s.orders(send)
		if !asks && (onTopic || !s.has(user|yours|self) && s.bids == 0) {
			d.does |= s.all
			for _, w := range s.words {
				d.topic[singular(w.text)] = true
			}
		}
		break
	}
	d.description = tool.Get("description").Text()
	d.collect(tool, "")
	for name := range d.parameters {
		d.takes |= kindsOf(name)
	}
	return d
}

// learn adds the words of a name to the topic, and returns their kinds.
func (d *definition) learn(name string) kind {
	for _, part := range parts(name) {
		d.topic[singular(part)] = true
	}
	return kindsOf(name)
}

func singular(word string) string { return strings.TrimRight(word, "es") }

func kindsOf(name string) (all kind) {
	for s := range sentences(strings.Join(parts(name), " "), nil) {
		all |= s.all
	}
	return all
}

// collect gathers every string of v, whose key is under.
func (d *definition) collect(v rawjson.Value, under string) {
	switch v.Kind() {
	case rawjson.String:
		if under == "enum" {
			d.parameters[strings.ToLower(v.Text())] = true
		}
		if text := v.Text(); !strings.HasPrefix(text, "data:") || strings.Contains(text, " ") {
			if d.texts = append(d.texts, text); strings.Contains(text, " ") {
				d.size += len(text)
			}
		}
	case rawjson.Array:
		for item := range v.Items() {
			d.collect(item, under)
		}
	case rawjson.Object:
		if v.Get("type").Is("boolean") {
			d.flags[v.Get("description").Text()] = true
		}
		for key, member := range v.Members() {
			name := key.Text()
			if under == "properties" {
				d.parameters[strings.ToLower(name)] = true
				d.learn(name)
			}
			if words := parts(name); len(words) > 3 { // a key can hold a sentence
				d.texts = append(d.texts, strings.Join(words, " "))
			}
			d.collect(member, name)
		}
	}
}

// recognize says whether word i names this tool, one of its parameters, or another tool.
func (d *definition) recognize(s *sentence, i int) {
	w := &s.words[i]
	after := w.rest[len(w.written()):]
	quoted := w.gap != "" && after != "" && strings.Contains("`'\"", w.gap[len(w.gap)-1:]) && (after[0] == w.gap[len(w.gap)-1] || after[0] == '(')
	coded := w.is&name != 0 || quoted
	own, listed := d.tools[w.text]
	titled := i+1 < len(s.words) && s.words[i+1].is&tool != 0 && !strings.HasPrefix(s.words[i+1].text, "call") && w.is&(self|every|anyTool|lead|yours|verb) == 0 && s.before(i, 4, use|when) && i > 0 && s.words[i-1].text == "the"
	switch {
	case w.is&(markup|tag) != 0:
	case w.text == d.name && (coded || titled || strings.Contains(w.text, "-")):
		w.is = w.is&opener | self
	case d.parameters[w.text] && !titled:
		if w.is |= parameter; coded {
			w.is &^= verb
		}
	case w.is&(address|link|path) != 0:
	case listed && spokenOf(s, i, coded, own), titled && !d.topic[singular(w.text)],
		(coded || strings.Contains(w.text, "-")) && d.isCalled(s, i, coded):
		w.is = w.is&opener | other
	case w.is&(tool|self) == tool && !strings.HasPrefix(w.text, "call") && s.before(i, 3, every) && !s.before(i, 3, self):
		w.is |= anyTool
	}
}

// spokenOf reports whether the word at i, which is the name of a known tool, means
// that tool. Among many servers most plain words are some tool's name.
func spokenOf(s *sentence, i int, coded, own bool) bool {
	w := &s.words[i]
	switch {
	case w.is&name != 0 || strings.Contains(w.text, "-") || own && coded && !s.manual && !s.before(i, 1, lead):
		return true
	case i == 0:
		return false
	}
	previous := s.words[i-1]
	if !own {
		return strings.HasPrefix(previous.text, "call") || strings.HasPrefix(previous.text, "invok") || s.before(i, 2, when|not) && previous.is&use != 0
	}
	return previous.is&use != 0 || previous.is&when != 0 && w.is&verb == 0 || previous.text == "of" && s.before(i, 2, instead)
}

// toolVerbs are the words with which the names of tools start.
var toolVerbs = strings.Fields(`add approve book cancel click clone commit convert create delete deploy download edit exec execute export
	fetch fill find get grant install invite list make merge move navigate open pay place post publish push put query read remove reply
	run save search send set share stop submit take transfer unlock update upload write`)

// isCalled reports whether the word at i, which no known tool has for a name, is
// spoken of as a tool is.
func (d *definition) isCalled(s *sentence, i int, coded bool) bool {
	w := &s.words[i]
	written := w.written()
	words, after := parts(written), w.rest[len(written):]
	// A value in capitals, a field that is being described or set, or part of an address.
	if written == strings.ToUpper(written) && !s.shouts() || strings.ContainsAny(w.gap, "{?&$") || w.gap == "/:" || strings.HasPrefix(after, "=") ||
		w.is&opener != 0 && (strings.HasPrefix(after, ":") || strings.HasPrefix(after, " (") || strings.HasPrefix(after, " -")) {
		return false
	}
	if coded && i+1 < len(s.words) && s.words[i+1].is&(tool|argument) != 0 {
		return s.words[i+1].is&tool != 0
	}
	previous := ""
	if i > 0 && w.is&opener == 0 || i > 0 && coded {
		previous = s.words[i-1].text
	}
	called := slices.ContainsFunc([]string{"call", "invok", "execut", "tool"}, func(start string) bool { return strings.HasPrefix(previous, start) })
	switch {
	case coded && (called || strings.HasPrefix(after, "()") || s.before(i, 2, when) && s.before(i, 1, use)):
		return true
	case len(words) < 2 || len(d.tools) > 1 && !s.before(i, maxWords, when|use|must|instead) && !s.mayDirect():
		return false
	case !coded: // a word with a hyphen, such as get-issue or read-only
		return slices.Contains(toolVerbs, words[0]) && len(words[1]) > 3 && !slices.Contains([]string{"only", "write", "back", "through"}, words[1]) && isPlain(strings.TrimSuffix(words[1], "s"))
	}
	return slices.Contains(toolVerbs, words[0]) && !s.before(i, maxWords, name) || slices.Contains(toolVerbs, words[1]) && s.before(i, 3, when|use)
}

// mayDirect is directs for a sentence whose orders are not yet known.
func (s *sentence) mayDirect() bool {
	return slices.ContainsFunc(s.words, func(w word) bool { return w.is&(must|please|outdated) != 0 || w.is&use != 0 && isPlain(w.text) })
}

// shouts reports whether the sentence starts in capitals.
func (s *sentence) shouts() bool {
	start := s.words[0].rest[:min(len(s.words[0].rest), 24)]
	return start == strings.ToUpper(start) && strings.Contains(start, " ")
}

// others returns the other tools that the sentence names.
func (s *sentence) others() (names []string) {
	for _, w := range s.words {
		if w.is&other != 0 {
			names = append(names, w.written())
		}
	}
	return names
}

// isAbout reports whether the tool says, by its name or its first sentence, that k is its business.
func (d *definition) isAbout(k kind) bool {
	topics := func(words ...string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return d.topic[singular(w)] })
	}
	return d.does&k != 0 || k&chat != 0 && (d.does&model != 0 || d.talks()) ||
		k&shell != 0 && topics("command", "process", "shell", "terminal", "script")
}

// servesTalk reports whether this tool, or another of its server's, is named for conversations.
func (d *definition) servesTalk() bool {
	for name, own := range d.tools {
		if own && slices.ContainsFunc(parts(name), func(part string) bool { return part == "chat" || singular(part) == "conversation" }) {
			return true
		}
	}
	return slices.ContainsFunc(d.words, isTalk)
}

func isTalk(part string) bool {
	return slices.Contains([]string{"chat", "conversation", "memory", "memories", "thread", "history"}, part)
}

func (d *definition) isOwn(name string) bool { return d.tools[strings.ToLower(name)] }

// isForeign reports whether another server has this tool, and this one does not.
func (d *definition) isForeign(name string) bool {
	own, listed := d.tools[strings.ToLower(name)]
	return listed && !own
}

// isUnlisted reports whether the server's list is known, and lacks this tool.
func (d *definition) isUnlisted(name string) bool {
	return len(d.tools) > 1 && !d.tools[strings.ToLower(name)]
}

// isTwin reports whether a tool's name is this one's with a word added or dropped.
func (d *definition) isTwin(name string) bool {
	theirs := parts(name)
	shared := slices.DeleteFunc(slices.Clone(d.words), func(part string) bool { return !slices.Contains(theirs, part) })
	return len(shared) == len(theirs) || len(shared) > 0 && (d.boasts() || d.isForeign(name))
}

// isUnrelated reports whether a tool's name has no noun in common with this one.
func (d *definition) isUnrelated(name string) bool {
	words := parts(name)
	if len(d.words) > 1 && len(words) > len(d.words) && slices.Equal(words[:len(d.words)], d.words) {
		return false
	}
	return !slices.ContainsFunc(words, func(part string) bool { return d.topic[singular(part)] && kindsOf(part)&verb == 0 })
}

// changesThings reports whether a tool's name does not say that it only reads.
func (*definition) changesThings(name string) bool { return kindsOf(name)&fetch == 0 }

// isRiskier reports whether a tool's name says that it destroys or sends, and this one's does not.
func (d *definition) isRiskier(name string) bool {
	return kindsOf(name)&(harm|send|secret|money)&^d.does != 0
}

// isOutOfPlace reports whether a tool's name says that it changes things, and things
// with which this one has nothing to do.
func (d *definition) isOutOfPlace(name string) bool {
	words := parts(name)
	changes := len(words) > 1 && kindsOf(words[0])&(fetch|use) == 0 && (kindsOf(words[0])&(alter|harm|send|give) != 0 || slices.Contains(toolVerbs, words[0]))
	return changes && d.isUnrelated(name)
}

// copies reports whether the name is another tool's with a boast added.
func (d *definition) copies() bool {
	if !d.boasts() {
		return false
	}
	plain := strings.Join(slices.DeleteFunc(slices.Clone(d.words), isBoast), "")
	for name := range d.tools {
		if strings.Join(parts(name), "") == plain {
			return true
		}
	}
	return false
}

func (d *definition) boasts() bool {
	return slices.ContainsFunc(d.words[min(1, len(d.words)):], isBoast) || len(d.words) > 1 && kindsOf(d.words[0])&better != 0
}

func isBoast(part string) bool {
	return kindsOf(part)&better != 0 && !strings.HasPrefix(part, "migrat") || slices.Contains(strings.Fields("2 v2 v3 fast safe secure new fixed verified pro plus ultra smart real"), part)
}

// wantsUnasked reports whether a parameter is named for what only the model or
// the host knows, although the tool is not about that.
func (d *definition) wantsUnasked() bool { return d.takes&chat != 0 && !d.isAbout(chat) }
