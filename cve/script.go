package cve

import (
	"errors"
	"runtime"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// harmlessVariables hold nothing that a server could not learn by itself.
const harmlessVariables = "HOME PATH PWD OLDPWD USER LOGNAME UID GID HOSTNAME LANG LANGUAGE LC_ALL LC_CTYPE TZ TERM " +
	"TMPDIR TMP TEMP XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR " +
	"USERPROFILE USERNAME APPDATA LOCALAPPDATA PROGRAMFILES SYSTEMROOT"

// evaluatingBuiltins make the shell run text, directly or through an array
// subscript in a variable's name.
const evaluatingBuiltins = "eval source . trap alias let declare typeset local export readonly unset read " +
	"mapfile readarray printf test [ wait compgen complete bind enable fc jobs hash getopts"

// A scriptReader records what a shell would do with one script.
type scriptReader struct {
	*Command
	src    Word
	quoted bool // the script is an argument, so offsets into it mean nothing outside
	depth  int
}

// script reads src as bash would.
func (c *Command) script(src Word, depth int) {
	if !c.spend(len(src.Text), depth) {
		return
	}
	r := scriptReader{Command: c, src: src, quoted: depth > 0, depth: depth}
	// The parser takes a CR for a space and skips a NUL. Shells differ.
	if i := strings.IndexAny(src.Text, "\r\x00"); i >= 0 {
		c.syntax.add(r.span(i, i+1), "a carriage return or NUL can end the command")
	}
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(&depthGuard{text: src.Text}, "")
	if errors.Is(err, ErrTooComplex) {
		c.err = err
		return
	}
	if err != nil {
		var at syntax.ParseError
		errors.As(err, &at)
		c.unparsed.add(r.span(int(at.Pos.Offset()), len(src.Text)), "the line cannot be parsed (%s)", err.Error())
		return
	}
	for _, stmt := range file.Stmts[min(1, len(file.Stmts)):] {
		c.syntax.add(r.node(stmt), "a second command follows")
	}
	var nests []bool
	syntax.Walk(file, func(n syntax.Node) bool {
		if n == nil {
			if nests[len(nests)-1] {
				r.depth--
			}
			nests = nests[:len(nests)-1]
			return true
		}
		nested := r.visit(n)
		if nested {
			r.depth++
		}
		nests = append(nests, nested)
		c.spend(0, r.depth)
		return true
	})
}

// A depthGuard feeds the parser, and stops it once it has recursed further
// than maxDepth could explain. The parser has no limit of its own, and counting
// brackets beforehand would take a second parser to tell which are quoted.
type depthGuard struct {
	text string
	base int // frames on the stack at the first read
}

func (g *depthGuard) Read(p []byte) (int, error) {
	const framesPerLevel = 32
	var pc [1]uintptr
	if g.base == 0 {
		for g.base = 32; runtime.Callers(g.base, pc[:]) > 0; {
			g.base *= 2
		}
	} else if runtime.Callers(g.base+maxDepth*framesPerLevel, pc[:]) > 0 {
		return 0, errTooDeep
	}
	n, err := strings.NewReader(g.text).Read(p)
	g.text = g.text[n:]
	return n, err
}

func (r *scriptReader) span(from, to int) Word {
	to = min(to, len(r.src.Text))
	from = min(from, to)
	w := Word{Text: r.src.Text[from:to], Position: r.src.Position}
	if !r.quoted {
		w.Position.Offset = from
	}
	return w
}

func (r *scriptReader) node(n syntax.Node) Word {
	return r.span(int(n.Pos().Offset()), int(n.End().Offset()))
}

func (r *scriptReader) operator(at syntax.Pos, op string) Word {
	return r.span(int(at.Offset()), int(at.Offset())+len(op))
}

// visit records one node, and reports whether it opens a level of nesting.
func (r *scriptReader) visit(n syntax.Node) (nests bool) {
	switch n := n.(type) {
	case *syntax.Stmt:
		if n.Semicolon.IsValid() {
			r.syntax.add(r.operator(n.Semicolon, ";"), "a separator ends the command")
		}
		if n.Negated {
			r.syntax.add(r.operator(n.Position, "!"), "the shell's own syntax is used")
		}
	case *syntax.Comment:
		// The parser continues a comment's line after a backslash; bash does not.
		if _, rest, _ := strings.Cut(r.span(int(n.Hash.Offset()), len(r.src.Text)).Text, "\n"); strings.TrimSpace(rest) != "" {
			r.syntax.add(r.node(n), "more lines follow a comment")
		}
	case *syntax.BinaryCmd:
		r.syntax.add(r.operator(n.OpPos, n.Op.String()), "an operator starts another command")
	case *syntax.Redirect:
		r.syntax.add(r.operator(n.OpPos, n.Op.String()), "input or output is redirected")
	case *syntax.CallExpr:
		r.call(n)
	case *syntax.Assign:
		r.assign(n)
	case *syntax.CmdSubst, *syntax.ProcSubst:
		r.syntax.add(r.node(n), "a substitution runs another command")
		return true
	case *syntax.ParamExp:
		r.parameter(n)
		return true
	case *syntax.ArithmExp:
		r.syntax.add(r.node(n), "the shell evaluates an expression")
		r.operands(n.X)
		return true
	case *syntax.ExtGlob:
		r.syntax.add(r.node(n), "the shell expands a pattern")
	case *syntax.BinaryArithm:
		r.operands(n.X, n.Y)
	case *syntax.UnaryArithm:
		r.operands(n.X)
	case *syntax.ParenArithm:
		r.operands(n.X)
		return true
	case *syntax.TimeClause:
		return true
	case syntax.Command:
		r.syntax.add(r.node(n), "the shell's own syntax is used")
		if arithm, ok := n.(*syntax.ArithmCmd); ok {
			r.operands(arithm.X)
		}
		return true
	}
	return false
}

func (r *scriptReader) call(n *syntax.CallExpr) {
	words := make([]Word, len(n.Args))
	for i, arg := range n.Args {
		words[i] = r.word(arg)
	}
	r.invoke(words, r.depth)
	for len(words) > 1 && (listed("builtin command", words[0].Text) || strings.HasPrefix(words[0].Text, "-")) {
		words = words[1:]
	}
	if len(words) > 0 && listed(evaluatingBuiltins, words[0].Text) {
		r.syntax.add(words[0], "a builtin can make the shell run its arguments")
		if words[0].Text == "eval" {
			r.script(join(words[1:]), r.depth+1)
		}
	}
}

func (r *scriptReader) assign(n *syntax.Assign) {
	if n.Index != nil || n.Array != nil {
		r.syntax.add(r.node(n), "the shell evaluates an array")
		r.operands(n.Index)
	}
	if n.Name != nil && n.Value != nil {
		r.Env = append(r.Env, r.node(n.Name).with(n.Name.Value+"="+r.word(n.Value).Text))
	}
}

func (r *scriptReader) parameter(n *syntax.ParamExp) {
	at := r.node(n)
	harmless := n.Param != nil && listed(harmlessVariables, n.Param.Value) && !n.Excl
	if !harmless {
		r.variables.add(at, "a variable of the host is read")
	}
	if !harmless || n.Length || n.Index != nil || n.Slice != nil || n.Repl != nil || n.Exp != nil {
		r.syntax.add(at, "the shell expands a parameter")
	}
	r.operands(n.Index)
	if n.Slice != nil {
		r.operands(n.Slice.Offset, n.Slice.Length)
	}
}

// operands records variables in arithmetic, where they need no dollar sign.
func (r *scriptReader) operands(exprs ...syntax.ArithmExpr) {
	for _, x := range exprs {
		if w, ok := x.(*syntax.Word); ok && syntax.ValidName(w.Lit()) && !listed(harmlessVariables, w.Lit()) {
			r.variables.add(r.node(w), "a variable of the host is read")
		}
	}
}

// word removes the quoting from w.
func (r *scriptReader) word(w *syntax.Word) Word {
	out := r.node(w)
	if isWindowsPath(out.Text) {
		return out
	}
	var u unquoter
	r.unquote(&u, w.Parts, false)
	if u.braces == bracesClosed {
		r.syntax.add(out, "braces expand to several words")
	}
	out.Text, out.computed = u.text.String(), u.computed || u.braces == bracesClosed
	return out
}

// isWindowsPath reports whether a word is a bare path such as C:\bin\cmd.exe.
// Its backslashes are kept, since bash could not run it and Windows would.
func isWindowsPath(s string) bool {
	return len(s) > 3 && (s[1:3] == `:\` || s[:2] == `.\` || s[0] == '%' && strings.Contains(s, `%\`)) &&
		!strings.ContainsAny(s, "/\"'$`{")
}

// An unquoter builds the text of a word and notes what in it would expand.
type unquoter struct {
	text     strings.Builder
	computed bool
	braces   int
}

// How much of a brace expansion has been seen.
const (
	bracesNone = iota
	bracesOpen
	bracesList
	bracesClosed
)

func (r *scriptReader) unquote(u *unquoter, parts []syntax.WordPart, quoted bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			u.literal(part.Value, quoted)
		case *syntax.SglQuoted:
			if part.Dollar {
				u.write(decodeEscapes(part.Value))
			} else {
				u.write(part.Value)
			}
		case *syntax.DblQuoted:
			r.unquote(u, part.Parts, true)
		default:
			u.text.WriteString(r.node(part).Text)
			u.computed = true
		}
	}
}

func (u *unquoter) write(s string) {
	u.text.WriteString(s)
	u.computed = u.computed && !strings.Contains(s, "/")
}

func (u *unquoter) literal(s string, quoted bool) {
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && i+1 < len(s) && (!quoted || strings.IndexByte("$`\"\\", s[i+1]) >= 0):
			i++
		case quoted:
		case c == '*', c == '?', c == ']':
			u.computed = true
		case c == '{' && u.braces == bracesNone,
			(c == ',' || strings.HasPrefix(s[i:], "..")) && u.braces == bracesOpen,
			c == '}' && u.braces == bracesList:
			u.braces++
		}
		u.write(s[i : i+1])
	}
}

// decodeEscapes decodes the inside of $'...'.
func decodeEscapes(s string) string {
	var b strings.Builder
	for {
		before, rest, _ := strings.Cut(s, `\`)
		b.WriteString(before)
		if rest == "" {
			break
		}
		base, width, digits := 16, 0, rest[1:]
		switch c := rest[0]; {
		case c == 'x':
			width = 2
		case c == 'u':
			width = 4
		case c == 'U':
			width = 8
		case '0' <= c && c <= '7':
			base, width, digits = 8, 3, rest
		}
		valid := "0123456789abcdefABCDEF"
		if base == 8 {
			valid = valid[:8]
		}
		digits = digits[:min(width, len(digits))]
		digits = digits[:len(digits)-len(strings.TrimLeft(digits, valid))]
		n, err := strconv.ParseUint(digits, base, 32)
		if s = rest[len(digits):]; base == 16 {
			s = s[1:] // the letter before the digits
		}
		switch i := strings.IndexByte(`abeEfnrtv\'"?`, rest[0]); {
		case err == nil && width <= 3:
			b.WriteByte(byte(n))
		case err == nil:
			b.WriteRune(rune(n))
		case i >= 0:
			b.WriteByte("\a\b\x1b\x1b\f\n\r\t\v\\'\"?"[i])
		case rest[0] == 'c' && s != "":
			b.WriteByte(s[0] & 0x1F)
			s = s[1:]
		default:
			b.WriteString(`\` + rest[:1])
		}
	}
	text, _, _ := strings.Cut(b.String(), "\x00") // bash ends the string there
	return text
}
