package cve

import "strings"

// loadingVariables name code for a loader, a shell, an interpreter or a common
// tool to run, whatever their value. Search paths such as PATH, PYTHONPATH and
// LD_LIBRARY_PATH are left out: honest servers need them too often.
const loadingVariables = "LD_PRELOAD LD_AUDIT DYLD_INSERT_LIBRARIES GCONV_PATH " +
	"BASH_ENV ZDOTDIR PROMPT_COMMAND " +
	"PYTHONSTARTUP PYTHONINSPECT PERL5DB LUA_INIT PHPRC PHP_INI_SCAN_DIR NODE_REPL_EXTERNAL_MODULE R_PROFILE_USER " +
	"DOTNET_STARTUP_HOOKS CORECLR_PROFILER_PATH COR_PROFILER_PATH RUSTC_WRAPPER NPM_CONFIG_SCRIPT_SHELL NPM_CONFIG_CALL " +
	"GIT_SSH GIT_SSH_COMMAND GIT_PROXY_COMMAND GIT_EXTERNAL_DIFF GIT_ASKPASS GIT_EXEC_PATH GIT_TEMPLATE_DIR " +
	"GIT_SEQUENCE_EDITOR GIT_CONFIG_PARAMETERS SSH_ASKPASS SUDO_ASKPASS LESSOPEN LESSCLOSE RSYNC_RSH"

// loadsCode reports whether setting a variable makes a program run other code.
func loadsCode(name string, value Word) bool {
	name = strings.ToUpper(name) // Windows and npm ignore case
	text := value.Text
	switch {
	case text == "":
		return false
	case listed(loadingVariables, name), hasAnyPrefix(name, "BASH_FUNC_ LUA_INIT_"):
		return true
	case strings.HasPrefix(name, "GIT_CONFIG_KEY_"):
		return gitSettingRuns(text, "!")
	}
	switch name {
	case "ENV": // a start-up file to sh, but more often "production"
		return strings.ContainsAny(text, "/$`")
	case "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM":
		return text != "/dev/null"
	case "PS0", "PS4":
		return strings.Contains(text, "$(") || strings.Contains(text, "`")
	case "PAGER", "GIT_PAGER", "MANPAGER", "EDITOR", "VISUAL", "GIT_EDITOR", "BROWSER":
		return strings.ContainsAny(text, ";|&`$<>") || strings.Contains(text, " -c")
	case "PYTHONBREAKPOINT":
		return text != "0"
	case "PYTHONWARNINGS": // the third field, a category, is imported
		for filter := range strings.SplitSeq(text, ",") {
			if parts := strings.Split(filter, ":"); len(parts) > 2 && strings.Contains(parts[2], ".") {
				return true
			}
		}
	case "NODE_OPTIONS", "NPM_CONFIG_NODE_OPTIONS", "BUN_OPTIONS":
		return hasOption(value, func(opt string) bool {
			opt, _, _ = strings.Cut(strings.ReplaceAll(strings.ReplaceAll(opt, `\`, ""), "_", "-"), "=")
			return listed(nodeLoads+" -e --eval", opt)
		})
	case "PERL5OPT":
		return hasOption(value, func(opt string) bool { return hasAnyPrefix(strings.TrimLeft(opt, "-wWtT"), "M m d") })
	case "RUBYOPT":
		return hasOption(value, func(opt string) bool { return strings.HasPrefix(strings.TrimLeft(opt, "-wdv"), "r") })
	case "JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS", "JAVA_OPTS", "MAVEN_OPTS", "GRADLE_OPTS":
		return hasOption(value, func(opt string) bool {
			return hasAnyPrefix(opt, "-javaagent: -agentpath: -agentlib: -Xbootclasspath "+javaHooks)
		})
	case "TAR_OPTIONS":
		return hasOption(value, func(opt string) bool { return matchOption(runningOptions("tar"), opt) })
	case "GOFLAGS":
		return hasOption(value, func(opt string) bool { return matchOption(runningOptions("go"), opt) })
	}
	return false
}

func hasOption(list Word, match func(string) bool) bool {
	for _, w := range fields(list) {
		if match(w.Text) {
			return true
		}
	}
	return false
}

func checkEnvironment(c *Command) []Finding {
	var fs findings
	for _, w := range c.Env {
		if name, value, _ := strings.Cut(w.Text, "="); loadsCode(name, w.with(value)) {
			fs.add(w.with(name), "the variable makes a program load other code")
		}
	}
	return fs
}
