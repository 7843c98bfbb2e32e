package explain

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A fault is a kind of error that the sandbox can cause.
type fault int

const (
	noFault    fault = iota
	noExec           // code cannot be mapped from its file
	noTask           // EAGAIN from fork or clone
	readOnly         // EROFS, or EBUSY from a mount point
	forbidden        // EACCES or EPERM
	notPresent       // ENOENT
	noSettings       // a tool lacks its file in the home
	untrusted        // a certificate
	unset            // perhaps a variable
)

// wordings are how C libraries and language runtimes put each fault, in lower case.
var wordings = [...][]string{
	noExec:    {"failed to map segment", "noexec"},
	noTask:    {"cannot fork", "can't fork", "can't start new thread", "create native thread", "create new native thread", "create new os thread", "uv_thread_create"},
	readOnly:  {"read-only file system", "erofs", "resource busy", "ebusy"},
	forbidden: {"permission denied", "eacces", "operation not permitted", "eperm", "accessdenied", "access denied", "unauthorizedaccess"},
	notPresent: {
		"no such file", "enoent", "nosuchfile", "not found", "notfound", "cannot find", "could not find", "does not exist", "unable to open", "cannot open",
		"directory nonexistent", "not a git repository:",
	},
	untrusted: {
		"self_signed", "self-signed", "self signed", "unable_to_verify", "unable to verify", "_issuer_cert", "issuer certificate",
		"verify failed", "unknown authority", "unknownissuer", "fetch failed",
	},
	unset: {
		"missing", "not set", "unset", "required", "undefined", "not defined", "not configured", "keyerror", "environment", "env var",
		"please set", "must be set", "must be provided", "unbound variable",
	},
}

func says(lower string, words ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(lower, w) })
}

// settings are how common tools say, without naming it, that their file in the home is missing.
var settings = [...]struct{ words, files []string }{
	{[]string{"identity unknown", "unable to auto-detect email"}, []string{"~/.gitconfig", "~/.config/git/config"}},
	{[]string{"no current-context", "no configuration has been provided", "no active cluster"}, []string{"~/.kube/config"}},
	{[]string{"unable to locate credentials", "could not load credentials from any providers"}, []string{"~/.aws"}},
	{[]string{"load the default credentials", "default credentials were not found", "find default credentials"}, []string{"~/.config/gcloud"}},
}

// settingsIn returns the files that a line in lower case misses, as mentions.
func settingsIn(lower string) (named [][]string) {
	for _, s := range settings {
		if says(lower, s.words...) {
			for _, file := range s.files {
				named = append(named, []string{file})
			}
		}
	}
	return named
}

// faultOf returns the fault that line tells of. A traceback names the call on a
// line before the error.
func faultOf(line string, before [2]string) fault {
	lower := strings.ToLower(line)
	if says(lower, "eagain", "temporarily unavailable") && says(lower+strings.ToLower(before[0]+before[1]), "fork", "thread", "spawn", "clone") {
		return noTask
	}
	if settingsIn(lower) != nil {
		return noSettings
	}
	for f, words := range wordings {
		// The words for a variable are common in any log.
		if says(lower, words...) && (fault(f) != unset || len(hostVariablesIn(line)) > 0) {
			return fault(f)
		}
	}
	return noFault
}

// patterns are compiled only once a server complains.
var patterns = sync.OnceValue(func() (p struct {
	quoted, label, piece, separator, writing, removing, removeCall, starting, socketCall, beforeFile, private *regexp.Regexp
},
) {
	// The first form is a word for the shell, such as 'it'\''s' or 'a'$'\n''b'.
	p.quoted = regexp.MustCompile(`(?:^|[^\pL\pN])(?:('[^']*'(?:\\'|\$'[^']*')(?:\\'|\$?'[^']*')*)|'((?:[^']|'\pL)+)'|` +
		`"([^"']+|[./~][^":]+|[^"\s]+)"|‘([^’]+)’|` + "`([^`']+)[`'])")
	// A key of a log in JSON, with its value if that is one word.
	p.label = regexp.MustCompile(`"[^"]*": ?("[\w-]*")?`)
	p.piece = regexp.MustCompile(`\\'|\$?'[^']*'`)
	p.removing = regexp.MustCompile(`(?i)(^|\s)(unlink(at)?|rmdir|remov(e|ing)|delet(e|ing)|rename|move)(\s|:|\(|$)`)
	p.removeCall = regexp.MustCompile(`\.(unlink|rmdir|remove|rename)\(`)
	p.socketCall = regexp.MustCompile(`(^|\s)(connect|dial|socket|bind|listen|accept4?|send(to|msg)|setsockopt)(\s|:|$)`)
	p.beforeFile = regexp.MustCompile(`(?i)\b(open|creat(e|ing)|mkdir|touch|file|directory|line \d+:|(denied|system):) ['"‘]?$`)
	p.separator = regexp.MustCompile(`:\s|:$|, | \(| -> |\\n|"|\B'|'\B`)
	p.writing = regexp.MustCompile(`(?i)\b(mkdir|mkdtemp|rmdir|unlink|rename|remove|move|delete|writ(e|ing)|creat(e|ing)|sav(e|ing)|touch|chmod|append)\b`)
	p.starting = regexp.MustCompile(`(?i)\b(spawn(sync)?|exec(ve|vp|ute|utable)?|run program)\b`)
	// The private directories, as each runtime names them.
	p.private = regexp.MustCompile(`^(?:/tmp/\.rceguard-private|.*/rceguard-\d+(?:/[^/]+)??)/(home|tmp)(/.*)$`)
	return p
})

const maxMentions = 8

// mentions returns what in line may name a file. Each has its possible spellings,
// longest first, since nothing shows where a path that is not quoted ends.
func mentions(line string) [][]string {
	if strings.HasPrefix(line, `{"`) {
		return names(patterns().label.ReplaceAllString(line, " : "))
	}
	head, rest, ok := strings.Cut(line, ": ")
	if !ok || strings.ContainsAny(head, " \t'\"=") {
		return names(line)
	}
	// A program puts its own name first. A file is there only if the fault
	// comes next, and nothing else is named.
	found := names(rest)
	if next, _, _ := strings.Cut(rest, ": "); len(found) == 0 && strings.ContainsAny(head, "/.") && faultOf(next, [2]string{}) != noFault {
		return [][]string{{head}}
	}
	return found
}

// unquote returns the name that a word for the shell stands for.
func unquote(word string) string {
	return patterns().piece.ReplaceAllStringFunc(word, func(piece string) string {
		if piece == `\'` {
			return "'"
		}
		text := piece[strings.IndexByte(piece, '\'')+1 : len(piece)-1]
		if plain, err := strconv.Unquote(`"` + text + `"`); piece[0] == '$' && err == nil {
			return plain
		}
		return text
	})
}

func names(line string) (found [][]string) {
	for _, m := range patterns().quoted.FindAllStringSubmatch(line, maxMentions) {
		name := strings.TrimPrefix(unquote(m[1])+strings.ReplaceAll(strings.Join(m[2:], ""), `\'`, "'"), "file://")
		// A log in JSON quotes the whole message.
		if faultOf(name, [2]string{}) == noFault || strings.HasPrefix(name, "/") && !strings.Contains(name, ": ") {
			found, line = append(found, []string{name}), strings.Replace(line, m[0], " : ", 1)
		}
	}
	fields := patterns().separator.Split(line, 4*maxMentions)
	for i, field := range fields {
		words := strings.Fields(field)
		for j, word := range words {
			word = strings.TrimPrefix(word[strings.IndexByte(word, '=')+1:], "file://")
			last := j == len(words)-1 && i+1 < len(fields) && faultOf(fields[i+1], [2]string{}) != noFault
			switch {
			case strings.Contains(word, "://"), word == "fork/exec", len(words) == 1 && patterns().socketCall.MatchString(word):
			case strings.Contains(word, "/"):
				whole := strings.Join(append([]string{word}, words[j+1:]...), " ")
				found = append(found, slices.Compact([]string{whole, strings.TrimRight(word, ".,;)]")}))
			case last && strings.HasSuffix(field, " "): // the verb before a quoted name
			case last, j > 0 && strings.HasPrefix(words[j-1], "spawn"):
				found = append(found, []string{word})
			}
		}
	}
	return found[:min(len(found), maxMentions)]
}
