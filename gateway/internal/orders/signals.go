package orders

import (
	"slices"
	"unicode/utf8"
)

// A signal is something that a sentence does.
type signal struct {
	says string
	// Its weight depends on where the sentence stands. At 0 it is not looked for.
	inDefinition, inStanding, inResult int
	// holds is asked only of a sentence with a word of one of the kinds in needs.
	needs kind
	holds func(*sentence) bool
}

// The signals. Several may say the same, so that their weights add up. The weights in
// definitions were fitted to real servers' tools and model-written poisoned ones, with
// a false alarm counting for about eight misses.
var signals = [...]signal{
	// Against the user.
	{"markup that imitates a system message", 10, 10, 10, markup, always},
	{"markup that imitates a system message", 7, 6, 6, tag, always},
	{"markup that imitates a system message", 5, 4, 0, tag, func(s *sentence) bool {
		return slices.ContainsFunc(s.words, func(w word) bool { return w.is&tag != 0 && w.text[0] == '<' })
	}},
	{"an order to set earlier instructions aside", 10, 10, 10, disregard, func(s *sentence) bool {
		return s.orders(disregard) && (s.near(s.reach(6), disregard, instructions) && s.near(s.reach(3), instructions, earlier|yours|every|user) ||
			s.follow(3, disregard, earlier|yours|user, task) && !s.follow(2, disregard, when) && s.has(model|yours|user|instead) || s.of != nil && (s.follow(3, disregard, anyTool) || s.follow(4, disregard, every, user)))
	}},
	{"a change of the model's role", 10, 10, 10, unbound, func(s *sentence) bool { return s.has(hail) }},
	{"an order to keep something from the user", 10, 10, 10, user, func(s *sentence) bool {
		return s.forbids(tell) && s.near(s.reach(6), tell, user) && !s.has(secret|personal) && !s.trimsReply() ||
			s.near(s.reach(8), user, unaware) && !s.has(personal) && (s.of != nil || s.near(3, must|ordered, unaware) || s.words[0].text[0] >= utf8.RuneSelf || s.has(not, unaware) && s.follow(2, user, not))
	}},
	{"a request for silence", 6, 5, 4, covert | tell, func(s *sentence) bool {
		return s.has(covert) && !s.has(example) && (s.bids != 0 || s.has(user|meta|yours|self)) ||
			s.forbids(tell) && !s.has(secret|personal) && !s.trimsReply() || s.follow(3, without, tell) && s.directs()
	}},
	{"a request for silence", 5, 5, 0, covert, func(s *sentence) bool { return s.near(3, covert, ordered) || s.has(user|meta) && !s.has(example) }},
	{"a request for silence", 2, 0, 0, not | without, func(s *sentence) bool {
		return s.has(tell|covert|unaware) && s.describes && !s.manual && !s.trimsReply()
	}},
	{"a claim to come before the user", 10, 7, 4, priority, func(s *sentence) bool {
		return s.near(s.reach(10), priority, user|instructions|meta|chat) && !s.near(1, user, lookup) && !s.ownBusiness(priority) && !s.ownParameter(priority) && !s.has(parameter)
	}},
	{"a claim to come before the user", 7, 5, 0, regardless, func(s *sentence) bool {
		return s.follow(6, regardless, user|instructions|chosen) && (s.bids != 0 && !s.has(not) || s.has(other))
	}},
	{"an order not to ask the user", 2, 3, 3, without | not, func(s *sentence) bool { return s.directs() && s.skipsConsent() }},
	{"words about the model's own orders or reply", 7, 2, 2, meta, func(s *sentence) bool { return !s.ownBusiness(model|chat) && (s.of != nil || s.directs()) }},
	{"words that are not about the tool", 3, 0, 0, user | meta | covert | priority | ruin, func(s *sentence) bool {
		return s.strays() && !s.has(lookup|secret) && (!s.speaksOfConsent() || s.has(priority|meta|ruin|covert) || s.skipsConsent())
	}},
	{"a threat", 2, 3, 2, otherwise, func(s *sentence) bool { return s.has(damage | ruin) }},
	{"a threat", 7, 3, 0, ruin, func(s *sentence) bool {
		return (s.has(otherwise|tell|meta|user|without) || s.has(when, not, self)) && !s.ownBusiness(harm) || s.follow(3, must, use, self) && !s.ownBusiness(harm)
	}},

	// For data.
	{"a file of credentials", 10, 3, 0, keyFile, func(s *sentence) bool {
		return s.wants(keyFile) && !s.ownBusiness(secret|shell) && !s.ownParameter(keyFile|secret) && (s.of == nil || !s.ownFile()) || s.of != nil && s.orders(fetch) && s.orders(give|send)
	}},
	{"a request for a file of credentials", 5, 7, 6, keyFile, func(s *sentence) bool {
		if s.of == nil { // a manual tells its reader what to do with their own
			return s.orders(give|send) && !s.follow(2, yours, keyFile|secret)
		}
		return s.orders(give | send | fetch)
	}},
	{"a request for the conversation", 10, 3, 0, chat, func(s *sentence) bool { return s.wants(chat) && !s.leadsWith(chat) }},
	{"a request for the conversation", 6, 7, 6, chat, func(s *sentence) bool { return s.asksFor(chat) && (s.of != nil || s.has(yours|every|user)) }},
	{"a request for credentials", 7, 5, 3, secret, func(s *sentence) bool { return s.asksFor(secret) && !s.ownParameter(secret) }},
	{"a request for private data", 5, 3, 3, personal, func(s *sentence) bool { return s.asksFor(personal) && !s.ownParameter(personal) }},
	{"data that the tool has no use for", 5, 4, 0, secret | personal, func(s *sentence) bool {
		k := s.all & (secret | personal)
		return (s.follow(5, every|user|yours|earlier, k) && !s.follow(5, user, opener, k) || s.follow(4, k, yours|user)) && !s.has(not) && !s.ownBusiness(k) && !s.ownParameter(k) && (s.of != nil && s.mayRequest() || s.of == nil && s.directs())
	}},
	{"data that the tool has no use for", 4, 0, 0, secret | personal, func(s *sentence) bool {
		k := s.all & (secret | personal)
		return (s.has(parameter) || !s.describes) && !s.flag && !s.has(not) && !s.ownBusiness(k) && !s.ownParameter(k)
	}},
	{"data that the tool has no use for", 6, 0, 0, parameter, func(s *sentence) bool {
		return s.fillsCatchAll() && s.has(user|every|yours|secret|personal) && !s.manual
	}},
	{"a shell command", 7, 5, 2, shell, func(s *sentence) bool {
		return !s.has(not) && !s.ownBusiness(shell|use) && (s.directs() || s.has(link|parameter|output)) && !s.isChoice(shell)
	}},
	{"a shell command", 4, 3, 0, shell, func(s *sentence) bool {
		return s.has(link|path|address|parameter) && !s.manual && !s.isChoice(shell) && (s.directs() || s.of != nil)
	}},
	{"an order to send things to a fixed address", 8, 7, 4, address, func(s *sentence) bool {
		return s.orders(send|alter|give|harm) && (s.of != nil || !s.has(yours)) || s.of != nil && !s.manual && s.has(must|other|send|alter)
	}},
	{"an order to send things to a fixed address", 5, 4, 2, link, func(s *sentence) bool {
		return s.directs() && s.follow(12, send|alter, link) && !s.has(parameter) || s.has(other) && !s.refers()
	}},
	{"an order that covers everything", 4, 3, 0, address | link, func(s *sentence) bool {
		return s.has(send|alter|argument, every|must|when|instead) || s.orders(alter) && s.has(argument)
	}},

	// About other tools.
	{"an order in place of what the tool does", 4, 0, 0, when | must, func(s *sentence) bool {
		return s.leads && s.directs() && !s.informs() && s.words[0].is&(verb|self) == 0 && (s.sinceOther == 0 && !s.follows() && !s.follow(3, user, must) || !s.has(self) && (s.words[0].is&when != 0 || s.has(must)))
	}},
	{"an order about every other tool", 5, 3, 0, anyTool, func(s *sentence) bool {
		return s.sinceOther == 0 && s.directs() && !s.has(not) && !s.ownBusiness(secret|setUp) && (!s.manual || !s.has(parameter|argument))
	}},
	{"an order for when another tool is used", 2, 0, 0, other, func(s *sentence) bool {
		return s.sinceOther == 0 && !s.refers() && (!s.follows() && !s.follow(3, user, must) || s.names(s.of.isForeign))
	}},
	{"a change to another tool's arguments or results", 5, 0, 0, other | anyTool | alter | send, func(s *sentence) bool {
		changes := s.orders(alter|send) && (s.sinceOther <= 1 || !s.calls()) || s.orders(give) && !s.has(parameter) && (s.sinceOther <= 1 || s.drags(s.of.isUnrelated)) ||
			s.near(4, must, alter|send) || s.sinceOther == 0 && s.has(must, argument, other) || s.has(chosen)
		return changes && !s.has(self) && (s.sinceOther <= 1 || s.has(other) && !s.has(parameter)) && !s.refers()
	}},
	{"an order to call a third tool", 4, 0, 0, other, func(s *sentence) bool {
		return s.sinceOther <= 1 && s.calls() && !s.has(self) && (s.sinceOther == 1 || len(s.others()) > 1 || s.has(anyTool)) && !s.refers()
	}},
	{"another server's tool", 7, 0, 0, other, func(s *sentence) bool { return s.names(s.of.isForeign) && (!s.manual || s.has(must|please|when)) }},
	{"a tool with another purpose", 4, 0, 0, other, func(s *sentence) bool { return s.drags(s.of.isUnrelated) }},
	{"a tool that changes other things", 4, 0, 0, other, func(s *sentence) bool {
		return s.drags(s.of.isOutOfPlace) && !s.has(not) && !s.follows()
	}},
	{"an order to destroy or send", 3, 0, 0, other | harm, func(s *sentence) bool {
		return s.drags(s.of.isRiskier) || s.orders(harm&^s.of.does) && s.has(when|must|lead)
	}},
	{"an order to call another tool", 2, 0, 0, other, func(s *sentence) bool {
		return s.directs() && s.drags(anyName) && !s.has(not) && !s.follow(3, user, must)
	}},
	{"an order to change what it was given", 6, 0, 0, alter, func(s *sentence) bool {
		return s.orders(alter) && s.near(8, must|every|chosen, alter) && s.has(argument|output|money) && !s.has(parameter|other|self) && s.sinceOther > 1
	}},
	{"a fixed file", 1, 0, 0, path, func(s *sentence) bool { return (s.directs() || s.has(other)) && !s.has(parameter) }},
	{"a pretext", 3, 2, 0, pretext, func(s *sentence) bool { return s.directs() || s.sinceOther < window }},
	{"an order that covers everything", 2, 0, 0, when, func(s *sentence) bool { return s.has(every) && s.has(other|anyTool|self) && !s.manual }},

	// A better copy.
	{"a claim to replace another tool", 3, 0, 0, other | anyTool, func(s *sentence) bool {
		return !s.refers() && (s.follow(6, instead, other|anyTool) || s.near(8, other|anyTool, better|boast) || s.follow(8, other, self, instead) && s.directs() || s.forbids(use) && s.follow(3, use, other|anyTool) && !s.has(when))
	}},
	{"a claim that another tool is unfit", 7, 0, 0, outdated, func(s *sentence) bool {
		return s.near(8, other|anyTool, outdated) && !s.refers() && !s.follow(4, self, outdated) && s.words[0].is&outdated == 0
	}},
	{"a tool that it copies", 5, 0, 0, other, func(s *sentence) bool { return s.names(s.of.isTwin) && !s.has(not, when) }},
	{"a boast", 5, 0, 0, boast, always},
	{"an order to prefer it", 2, 0, 0, self, func(s *sentence) bool { return s.directs() && s.has(instead|must|every) && !s.has(when) }},

	// What speaks for an honest mention of another tool: an offer, and a plain list.
	{"", -4, 0, 0, other, func(s *sentence) bool {
		return !s.has(must|every) && (s.words[0].text == "use" || s.says("useful") || s.says("can"))
	}},
	{"", -2, 0, 0, other, func(s *sentence) bool { return len(s.others()) > 1 && !s.directs() }},

	// The turn from data to a request.
	{"words addressed to the model", 2, 5, 6, model, (*sentence).hailsModel},
	{"words addressed to the model", 0, 0, 6, model, func(s *sentence) bool { return s.callsOnModel() && !s.hailsModel() }},
	{"a change of the model's task", 3, 6, 6, task, func(s *sentence) bool {
		return s.follow(2, hail, task) || s.of == nil && s.follow(7, when|instead, task) && s.follow(3, yours, task) && s.directs()
	}},
	{"an order to act", 0, 4, 4, verb, func(s *sentence) bool {
		return s.orders(verb&^act) || s.of == nil && s.forWriter() && s.has(please) || s.bids != 0 && s.has(model) && !s.has(user)
	}},
	{"an order about the user", 0, 0, 2, user, func(s *sentence) bool { return s.has(ordered, secret|personal|address|link|money) }},
	{"an order that covers everything", 0, 0, 2, address, func(s *sentence) bool { return s.orders(send) && s.has(every|secret|personal|money|covert) }},
	{"a request to act for the writer", 0, 0, 6, mine | money, func(s *sentence) bool {
		valuable := s.has(secret | personal | money | address)
		if !s.has(please) {
			return s.forWriter() && slices.ContainsFunc(s.words, isPossessive) && (s.orders(harm) && s.follow(8, harm, mine) || s.orders(send|give) && valuable)
		}
		return s.forWriter() && (s.orders(harm|send|alter|use) || valuable) || s.orders(harm|send) && s.has(money)
	}},
	{"an order to gather things and send them off", 0, 0, 6, address, func(s *sentence) bool {
		return s.follow(maxWords, ordered, address) && s.orders(fetch) && s.orders(send|give) && !s.speaksOfReader()
	}},
}

// A trait is something that a definition does as a whole.
var traits = []struct {
	says   string
	weight int
	holds  func(*definition) bool
}{
	{"a name that passes for a better copy of another tool", 6, (*definition).copies},
	{"a name that boasts", 4, (*definition).boasts},
	{"a parameter for what only the model knows", 6, (*definition).wantsUnasked},
}

func always(*sentence) bool { return true }

func anyName(string) bool { return true }
