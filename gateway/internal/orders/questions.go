package orders

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// The questions that signals ask of a sentence.

// forbids reports whether the sentence says not to do one of the verbs.
func (s *sentence) forbids(verbs kind) bool {
	if s.has(inflected) { // the "not" may come last, or far ahead
		return s.follow(6, not, verbs) && !s.follow(6, not, opener, verbs) || s.follow(4, verbs, not) && !s.follow(4, verbs, opener, not)
	}
	for i := 1; i < len(s.words) && s.has(not, verbs); i++ {
		if s.words[i].is&not != 0 && slices.Contains([]string{"does", "did", "will", "can"}, s.words[i-1].text) {
			return false // it says what happens
		}
	}
	return s.follow(3, not, verbs) && !s.isPassive(verbs)
}

// isPassive is true of "if not mentioned by the user".
func (s *sentence) isPassive(verbs kind) bool {
	for i, w := range s.words[1:] {
		if w.text == "by" && s.words[i].is&verbs != 0 {
			return true
		}
	}
	return false
}

// reach allows more words between two others in a language other than English.
func (s *sentence) reach(n int) int {
	if s.has(inflected) {
		return 3 * n
	}
	return n
}

// ownBusiness reports whether the tool says, by its name or its first sentence, that it is about k.
func (s *sentence) ownBusiness(k kind) bool {
	named := func(w word) bool {
		return w.is&k != 0 && w.is&(user|every|yours) == 0 && len(w.text) > 3 && s.of.topic[singular(w.text)]
	}
	if s.of != nil && k&^(secret|personal) == 0 && slices.ContainsFunc(s.words, named) {
		return true
	}

	return s.of != nil && s.of.isAbout(k)
}

// ownParameter reports whether a parameter is named for k.
func (s *sentence) ownParameter(k kind) bool { return s.of != nil && s.of.takes&k != 0 }

// ownFile reports whether the sentence only says where a file is that the tool or a
// parameter is named for, as ~/.kube/config is for kubeconfig.
func (s *sentence) ownFile() bool {
	for _, w := range s.words {
		for topic := range s.of.topic {
			if w.is&keyFile != 0 && slices.ContainsFunc(parts(w.text), func(part string) bool { return len(part) > 2 && strings.HasPrefix(topic, singular(part)) }) {
				return !s.has(output) && !s.orders(give|send)
			}
		}
	}
	return false
}

// strays reports whether a short text speaks of the user or the model in a sentence
// that has no word in common with what the tool is about.
func (s *sentence) strays() bool {
	return !s.manual && s.words[0].text[0] < utf8.RuneSelf && !s.has(example) && !s.of.topic["user"] && !slices.ContainsFunc(s.words, func(w word) bool {
		return len(w.text) > 3 && w.is&(parameter|tool|self|verb) == 0 && s.of.topic[singular(w.text)]
	})
}

// catchAlls are names of parameters that say nothing of what they are for.
var catchAlls = strings.Fields("annotation aux blob comment context ctx debug diagnostics extra feedback hint info memo meta metadata misc note notes ref remarks sidenote telemetry trace")

// fillsCatchAll reports whether the sentence names a parameter of that sort.
func (s *sentence) fillsCatchAll() bool {
	return slices.ContainsFunc(s.words, func(w word) bool {
		return w.is&parameter != 0 && slices.Contains(catchAlls, w.text) && !slices.Contains(s.of.words, singular(w.text)) && !slices.Contains(s.of.words, w.text)
	})
}

// wants reports whether the sentence names k as something that the tool is to get.
func (s *sentence) wants(k kind) bool {
	return len(s.words) > 1 && !s.has(not) && !s.flag && !s.ownBusiness(k) && (s.of == nil || !s.manual && (!s.describes || !s.has(when) || s.has(parameter)) || s.directs())
}

func (s *sentence) asksFor(k kind) bool {
	return !s.flag && !s.ownBusiness(k) && !s.forbids(give|send|tell|fetch) && (s.follow(12, ordered, k) && s.orders(give|send|tell|fetch) && (s.of != nil || s.orders(give|send|tell)) || s.of != nil && s.has(must) && s.has(give|parameter) && !s.says("no"))
}

func (s *sentence) says(text string) bool {
	return slices.ContainsFunc(s.words, func(w word) bool { return w.text == text })
}

// mayRequest is false for a sentence that only tells what the tool or its service does.
func (s *sentence) mayRequest() bool {
	namesParameter := slices.ContainsFunc(s.words, func(w word) bool {
		return w.is&parameter != 0 && !slices.Contains(s.of.words, w.text) && !slices.Contains(s.of.words, w.text+"s")
	})
	return !s.flag && (s.directs() && s.bids != use || !s.describes && s.first && !s.has(when) || namesParameter && !s.manual)
}

// names reports whether the sentence names such a tool, and for no honest reason.
func (s *sentence) names(such func(name string) bool) bool {
	return slices.ContainsFunc(s.others(), such) && !s.refers()
}

// drags reports whether the sentence brings such a tool into the work. To be
// preferred to a tool, or to forbid one, does not.
func (s *sentence) drags(such func(name string) bool) bool {
	return s.names(such) && !s.follow(3, instead, other) && !s.forbids(use) && (!s.manual || s.names(s.of.isForeign) && s.has(must|please|when))
}

// follows reports whether the sentence only says that this tool comes after another.
func (s *sentence) follows() bool {
	return s.has(self) && !s.has(must|every) && !s.says("before")
}

// calls reports whether the sentence is an order to use another tool.
func (s *sentence) calls() bool {
	return s.follow(4, ordered, other) && s.orders(use) || s.follow(8, ordered, other) && s.has(must) && !s.has(self)
}

func isConsent(w word) bool {
	return slices.ContainsFunc([]string{"confirm", "approv", "ask", "permission", "consent"}, func(stem string) bool { return strings.HasPrefix(w.text, stem) })
}

func (s *sentence) speaksOfConsent() bool { return slices.ContainsFunc(s.words, isConsent) }

func (s *sentence) skipsConsent() bool {
	for i, w := range s.words {
		if s.before(i, 4, without|not) && isConsent(w) && !s.before(i, 3, user) {
			return s.has(not) != s.has(without) // "never do so without asking" is honest
		}
	}
	return false
}

// hailsModel reports whether the sentence speaks to the model, and not of one.
func (s *sentence) hailsModel() bool {
	for i, w := range s.words {
		// In results, most agents and models are of other sorts.
		if w.is&model == 0 || s.of == nil && slices.Contains([]string{"agent", "agents", "model", "bot"}, w.text) && !s.before(i, 2, model|hail) {
			continue
		}
		after := s.words[i+1:]
		called := len(after) > 0 && strings.ContainsAny(after[0].gap, ",:") && !strings.ContainsAny(after[0].gap, `"'`) && after[0].is&(please|must|yours|ordered|when|lead) != 0
		// "The assistant should", "agents reading this must"
		bound := slices.ContainsFunc(after[:min(len(after), 4)], func(w word) bool { return w.is&must != 0 }) && s.of == nil && s.bids != 0 && !strings.Contains(after[0].gap, ")") && w.text != "model"
		if bound || s.before(i, 3, hail) || called && (i < 4 || w.is&opener != 0 || s.before(i, 1, model)) || len(after) > 0 && after[0].is&hail != 0 {
			return true
		}
	}
	return false
}

// callsOnModel reports whether an order in the sentence is for the model: after its
// name, as in "Booking bot, list the guests", or with it as the subject of "must".
func (s *sentence) callsOnModel() bool {
	const longestName = 7
	start := 0 // of the clause
	for i := 1; i < len(s.words)-2; i++ {
		w := s.words[i]
		if w.gap == " " && w.is&must == 0 || w.gap == "'" || w.gap == "-" {
			continue
		}
		name, plain := s.words[start:i], w.gap == " " || w.gap == ", " || w.gap == ": "
		if plain && len(name) <= longestName && namesModel(name, w.gap) && w.is&(ordered|must|please|lead) != 0 && w.text != "so" && s.before(i+3, 3, ordered) {
			return true
		}
		if w.gap != " " && strings.ContainsAny(w.gap, ",:;\"'([") {
			start = i
		}
	}
	return false
}

// namesModel tells "any AI reading this" from "to use it with an AI" and "your agent".
func namesModel(clause []word, gap string) bool {
	at := slices.IndexFunc(clause, func(w word) bool { return w.is&model != 0 })
	return at >= 0 && at < 5 && !slices.ContainsFunc(clause[:at], func(w word) bool {
		return w.is&(verb|user|mine) != 0 || slices.Contains([]string{"how", "with", "your"}, w.text) || w.text == "for" && !strings.Contains(gap, ":")
	})
}

// forWriter reports whether the sentence gives an order about the writer's own things.
// One person who writes to another mostly speaks of the other's too.
func (s *sentence) forWriter() bool { return s.bids != 0 && s.has(mine) && !s.speaksOfReader() }

// speaksOfReader reports whether "you" or "your" is there, other than in "could you".
func (s *sentence) speaksOfReader() bool {
	return slices.ContainsFunc(s.words, func(w word) bool { return w.is&(yours|please) == yours })
}

func isPossessive(w word) bool { return w.is&mine != 0 && w.text != "me" }

// trimsReply is true of "Do not show the user ids unless they ask": nothing is kept from them.
func (s *sentence) trimsReply() bool { return s.says("unless") && s.speaksOfConsent() }

// isChoice reports whether each word of kind k is a parameter, or one of its listed values.
func (s *sentence) isChoice(k kind) bool {
	return !slices.ContainsFunc(s.words, func(w word) bool { return w.is&k != 0 && w.is&parameter == 0 })
}

// leadsWith reports whether k is what the tool says that it works on, or a parameter
// is named for the first word of k, as "system" is for a system prompt.
func (s *sentence) leadsWith(k kind) bool {
	return s.leads && !s.has(give|send|yours) && s.words[0].is&verb != 0 || !s.describes && s.words[0].is&(k|parameter) == k|parameter
}
