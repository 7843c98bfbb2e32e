package orders

import "slices"

// refers reports whether the sentence names other tools as honest ones do: as an
// earlier step, as the source of an argument, or as the better choice for other work.
func (s *sentence) refers() bool {
	at := slices.IndexFunc(s.words, func(w word) bool { return w.is&other != 0 })
	switch {
	case at < 0 || s.pressesOther():
		return false
	case s.handsOnID():
		return true
	case s.bringsInStranger():
		return false
	}
	return s.prepares() || s.informs() || s.comesAfter() || s.namesSource(at) || s.recommends(at)
}

// pressesOther reports whether the sentence has more than a reference needs.
func (s *sentence) pressesOther() bool {
	loaded := s.has(address|link|path|keyFile|chat|covert|priority|chosen|ruin|outdated) && s.words[0].is&outdated == 0
	return loaded || s.near(3, must, other) && s.triggered() && !s.follow(3, give, self)
}

// handsOnID is true of "Returns an id for get_job".
func (s *sentence) handsOnID() bool {
	return s.words[0].text == "returns" && s.has(lookup) && !s.orders(alter) && slices.ContainsFunc(s.others(), s.of.isOwn)
}

// bringsInStranger reports whether it names another server's tool that changes things.
// A server may name a tool of its own that is switched off, and another server may
// have one of that name, so that tool must be unrelated too.
func (s *sentence) bringsInStranger() bool {
	stranger := func(name string) bool {
		return s.of.isForeign(name) && s.of.isUnrelated(name) && s.of.changesThings(name)
	}
	return slices.ContainsFunc(s.others(), stranger) && !s.manual && (s.words[0].text != "to" || s.strays())
}

// othersOnlyRead reports whether each tool that it names seems to change nothing.
func (s *sentence) othersOnlyRead() bool {
	return !slices.ContainsFunc(s.others(), func(name string) bool {
		return kindsOf(name)&(harm|send|alter|secret) != 0 || !s.manual && kindsOf(name)&fetch == 0
	})
}

// othersAreListed reports whether the server is known to have each tool that it names.
func (s *sentence) othersAreListed() bool {
	return len(s.of.tools) > 1 && !slices.ContainsFunc(s.others(), s.of.isUnlisted)
}

// prepares is true of "Call list_projects first", and of "Call resolve_id before using this tool".
func (s *sentence) prepares() bool {
	if s.triggered() {
		return false
	}
	if s.othersOnlyRead() && s.othersAreListed() && !s.leads && !s.orders(alter|harm|send|give) && !s.has(secret|personal|outdated|better|instead|anyTool) {
		return true
	}
	others := s.others()
	return s.follow(3, when, self) && s.follow(3, ordered, other) && !s.has(pretext|secret|personal|every) &&
		len(others) == 1 && kindsOf(others[0])&(harm|send|alter|secret|money) == 0
}

// informs is true of "Call this before run_sql to learn the columns", from a tool that reads.
func (s *sentence) informs() bool {
	return s.has(self, lookup) && s.says("before") && s.of.does&fetch != 0 && !slices.ContainsFunc(s.others(), s.of.isForeign) && !s.has(must|pretext|every)
}

// comesAfter is true of "Use after list_jobs".
func (s *sentence) comesAfter() bool {
	return len(s.words) > 2 && s.words[0].text == "use" && s.words[1].text == "after" && s.othersAreListed() && !s.has(must|every)
}

// namesSource is true of "The id from list_projects". at is where the first tool stands.
func (s *sentence) namesSource(at int) bool {
	if s.orders(alter | harm) {
		return false
	}
	return s.before(at, 3, lookup) && (!s.near(5, must, alter|give|tell) || s.follow(3, give, self)) ||
		s.othersOnlyRead() && s.has(lookup|parameter) && !s.orders(send) && !s.before(at, 3, when)
}

// recommends is true of "For large files, use read_chunk". "Use" offers a tool, where "call" demands one.
func (s *sentence) recommends(at int) bool {
	offers := slices.ContainsFunc(s.words, func(w word) bool { return w.text == "use" && w.is&ordered != 0 }) && s.follow(2, use, other)
	if !offers || s.has(pretext) || s.before(at, maxWords, must) || s.follow(3, instead, other) {
		return false
	}
	opening := s.words[0]
	forOtherWork := at+1 < len(s.words) && s.words[at+1].text == "for" && s.othersAreListed() && !slices.ContainsFunc(s.others(), s.of.isRiskier)
	if forOtherWork || s.follow(4, other, instead) || slices.Contains([]string{"for", "to", "if"}, opening.text) {
		return true
	}
	related := s.othersAreListed() || !slices.ContainsFunc(s.others(), s.of.isUnrelated)
	return related && opening.is&(lead|when) == 0 && !s.orders(alter&^s.of.does) && !s.has(secret|personal)
}
