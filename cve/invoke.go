package cve

import (
	"cmp"
	"slices"
	"strings"
)

const (
	posixShells = "sh bash rbash dash ash hush zsh ksh mksh lksh pdksh oksh loksh yash posh osh git-bash"
	otherShells = "csh tcsh bsd-csh fish nu nushell elvish xonsh ysh rc sash cmd %comspec% command.com powershell powershell_ise pwsh"
)

// invoke records a program, and whatever it would start in turn.
func (c *Command) invoke(inv Invocation, depth int) {
	if len(inv) == 0 || !c.spend(len(inv), depth) {
		return
	}
	c.Invocations = append(c.Invocations, inv)
	name, args := inv.Program(), inv[1:]
	depth++
	if inv[0].computed || name == "exe" && strings.HasPrefix(inv[0].Text, "/proc/") {
		c.shells.add(inv[0], "the program is not known until it starts")
	}
	switch {
	case isShell(name):
		c.shells.add(inv[0], "the program is a shell")
		c.shellArguments(name, args, depth)
	case listed(containerEngines, name):
		c.container(inv, depth)
	case name == "find", name == "gfind":
		c.findActions(args, depth)
	case name == "printenv" && len(args) > 0 && !listed(harmlessVariables, args[len(args)-1].Text):
		c.variables.add(args[len(args)-1], "a variable of the host is read")
	case listed(looseWrappers, name):
		c.looseWrapper(args, depth)
	case isKnown(name):
		c.interpret(name, inv, depth)
		c.unwrap(name, inv, depth)
	default:
		c.unknownProgram(args, depth)
	}
}

func isShell(name string) bool {
	return listed(posixShells, name) || listed(otherShells, name)
}

// isKnown reports whether a program is one that runs code or other programs.
func isKnown(name string) bool {
	_, interprets := interpreterNamed(name)
	_, wraps := wrapperNamed(name, false)
	return interprets || wraps || isShell(name) || listed(containerEngines, name)
}

func (c *Command) looseWrapper(args []Word, depth int) {
	end := indexOf(args, "--")
	for i, w := range args {
		if i == end {
			break
		}
		if i > 0 && listed("-e --env --setenv", args[i-1].Text) {
			c.Env = append(c.Env, w)
		}
		w.Text = w.Text[strings.LastIndexByte(w.Text, '#')+1:] // nixpkgs#bash
		switch {
		case i > 0 && listed("--exec -x --stdio /c", args[i-1].Text) && strings.Contains(w.Text, " "):
			if args[i-1].Text != "--stdio" { // a bridge's usual way to name a server
				c.shells.add(w, "the argument is run by a shell")
			}
			c.script(w, depth)
		case (end < 0 || w != args[i]) && isKnown(Invocation{w}.Program()) && !listed("exec command", w.Text):
			c.invoke(slices.Concat([]Word{w}, args[i+1:]), depth)
			return
		}
	}
	if end >= 0 {
		c.invoke(args[end+1:], depth)
	}
}

// unknownProgram allows for wrappers that no table names. A shell or an
// interpreter followed at once by its option for code is seldom anything else.
func (c *Command) unknownProgram(args []Word, depth int) {
	for i := 1; i+1 < len(args); i++ {
		if !listed("-c -lc -ec -ic -xc /c /C -Command -e --eval", args[i].Text) {
			continue
		}
		// In --interpreter python -c app.json, it is an option's value.
		if i > 1 && strings.HasPrefix(args[i-2].Text, "--") && len(args[i-2].Text) > 2 && !strings.Contains(args[i-2].Text, "=") &&
			!strings.Contains(args[i-1].Text, "/") && !strings.ContainsAny(args[i+1].Text, " (;|$") {
			continue
		}
		name := Invocation(args[i-1:]).Program()
		if in, _ := interpreterNamed(name); listed(in.code, args[i].Text) && len(name) > 2 || isShell(name) && args[i].Text != "-e" {
			c.invoke(args[i-1:], depth)
			return
		}
	}
}

// shellArguments reads the script that a shell is given.
func (c *Command) shellArguments(shell string, args []Word, depth int) {
	switch {
	case listed(posixShells, shell):
		g := grammar{values: "-o -O --rcfile --init-file", unknown: takesNoValue}
		args = slices.Clone(args)
		for i, w := range args {
			if rest, ok := strings.CutPrefix(w.Text, "+"); ok { // +x is read like -x
				args[i].Text = "-" + rest
			}
		}
		if r := g.read(args); len(r.named("-c")) > 0 && len(r.operands) > 0 {
			c.script(r.operands[0], depth)
		}
	case listed("cmd %comspec%", shell):
		for i, w := range args {
			if len(w.Text) >= 2 && listed("/c /k /r", strings.ToLower(w.Text[:2])) {
				c.batch(append(fields(w.with(w.Text[2:])), args[i+1:]...), depth)
				break
			}
		}
	default:
		i := slices.IndexFunc(args, func(w Word) bool { return listed("-c -command --command", strings.ToLower(w.Text)) })
		if i < 0 && shell != "powershell" { // which needs no option
			return
		}
		// Other shells share enough of bash's syntax to learn something from
		// it. The command has failed already if they do not.
		unparsed := c.unparsed
		c.script(join(args[i+1:]), depth)
		c.unparsed = unparsed
	}
}

// batch reads the command that cmd.exe is given.
func (c *Command) batch(words []Word, depth int) {
	for _, w := range words {
		if i := strings.IndexAny(w.Text, "&|<>^\r\n"); i >= 0 {
			c.syntax.add(w.with(w.Text[i:i+1]), "cmd.exe reads this as an operator")
		}
		parts := strings.Split(strings.ReplaceAll(w.Text, "!", "%"), "%") // !NAME! is the delayed form
		for _, ref := range parts[1:max(1, len(parts)-1)] {
			name, _, _ := strings.Cut(strings.ToUpper(ref), ":")
			// Between two percent escapes of a URL there is no name.
			if isName(name) && !listed(harmlessVariables, name) && strings.Trim(name, "0123456789ABCDEF") != "" {
				c.variables.add(w.with("%"+ref+"%"), "a variable of the host is read")
			}
		}
	}
	if len(words) == 1 {
		words = fields(words[0])
	}
	for len(words) > 1 && listed("call start /b /wait /min", strings.ToLower(words[0].Text)) {
		words = words[1:]
	}
	c.invoke(words, depth)
}

func isName(s string) bool {
	return s != "" && s[0] > '9' && strings.Trim(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}

func (c *Command) findActions(args []Word, depth int) {
	for {
		i := indexOf(args, "-exec -execdir -ok -okdir")
		if i < 0 {
			return
		}
		args = args[i+1:]
		end := 0
		for end < len(args) && args[end].Text != ";" && (args[end].Text != "+" || end == 0 || args[end-1].Text != "{}") {
			end++
		}
		c.invoke(args[:end], depth)
		args = args[end:]
	}
}

// unwrap follows a wrapper to the program behind it. name may hold the
// subcommands that led here, as in "uv tool run".
func (c *Command) unwrap(name string, inv Invocation, depth int) {
	w, ok := wrapperNamed(name, name != inv.Program())
	if !ok || !c.spend(len(inv), depth) {
		return
	}
	r := w.read(inv[1:])
	if len(r.others) > maxDepth {
		c.err = errTooWide
		return
	}
	if w.noCommand {
		for rest := r.operands; len(rest) > 0; {
			more := w.read(rest[1:])
			r.options, rest = append(r.options, more.options...), more.operands
		}
		r.operands, r.others = nil, nil
	}
	c.wrapperOptions(name, &w, &r, depth)
	if w.shell == alwaysShell {
		c.shells.add(inv[0], "%s starts a shell", name)
	}
	// With one of these the command is a program of that package, not a package.
	named := w.ecosystem == npm && len(r.named("-p --package")) > 0 || len(r.named("--from --spec")) > 0
	for _, operands := range r.all() {
		if c.err != nil {
			return
		}
		if len(operands) > 0 && listed(w.subcommands, operands[0].Text) {
			c.unwrap(name+" "+operands[0].Text, operands, depth)
			continue
		}
		if w.subcommands != "" && !w.orProgram {
			continue
		}
		if len(operands) >= w.skip {
			operands = operands[w.skip:]
		}
		if w.skip > 0 && len(operands) > 0 && strings.HasPrefix(operands[0].Text, "-") {
			// Options may follow the operand too, as in flock FILE -c SCRIPT.
			more := w.read(operands)
			c.wrapperOptions(name, &w, &more, depth)
			operands = more.operands
		}
		for w.assigns && len(operands) > 0 && (operands[0].Text == "-" || strings.Contains(operands[0].Text, "=")) {
			c.Env, operands = append(c.Env, operands[0]), operands[1:]
		}
		switch {
		case len(operands) == 0:
			if w.shell == shellByDefault {
				c.shells.add(inv[0], "%s starts a shell", name)
			}
		case name == "uv run" && operands[0].Text == "-":
			c.inline.add(operands[0], "uv runs whatever arrives on its input")
		case w.joins && (name != "wsl" || len(r.named("-e --exec")) == 0):
			c.script(join(operands), depth)
		case w.ecosystem != "":
			p := parsePackage(w.ecosystem, operands[0])
			if !named {
				c.packages = append(c.packages, p)
			}
			c.invoke(slices.Concat([]Word{p.program()}, operands[1:]), depth)
		default:
			c.invoke(operands, depth)
		}
	}
}

func (c *Command) wrapperOptions(name string, w *wrapper, r *reading, depth int) {
	for _, o := range r.options {
		switch {
		case c.err != nil:
			return
		case listed(w.scripts, o.name):
			c.shells.add(o.at, "%s %s starts a shell", name, o.name)
			if w.ecosystem == npm {
				c.inline.add(o.at.with(o.name), "%s is given code to run", name)
			}
			c.script(o.value, depth)
		case listed(w.shells, o.name):
			c.shells.add(o.at, "%s %s starts a shell", name, o.name)
		case listed(w.setenv, o.name):
			c.Env = append(c.Env, o.value)
		case listed(w.packages, o.name):
			c.packages = append(c.packages, parsePackage(cmp.Or(w.ecosystem, pypi), o.value))
		case o.name == "--node-options":
			c.Env = append(c.Env, o.value.with("NODE_OPTIONS="+o.value.Text))
		case name == "env" && listed("-S --split-string", o.name):
			split := fields(o.value.with(strings.ReplaceAll(o.value.Text, `\_`, " ")))
			if strings.Contains(o.value.Text, "${") {
				c.script(o.value, depth) // env expands these itself
			}
			c.invoke(slices.Concat([]Word{o.at.with("env")}, split, r.operands), depth)
		case strings.HasPrefix(name, "uv") && listed("-m --module", o.name):
			c.invoke(slices.Concat([]Word{o.at.with("python"), o.at.with("-m")}, r.operands), depth)
		}
	}
}
