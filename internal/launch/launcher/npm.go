package launcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rceguard/rceguard/internal/disk/scratch"
	"github.com/rceguard/rceguard/internal/disk/textfile"
	"github.com/rceguard/rceguard/internal/launch/catalogue"
	"github.com/rceguard/rceguard/internal/machine/installation"
	"github.com/rceguard/rceguard/internal/pure/paths"
)

var npxGrammar = grammar{
	launcher: "npx",
	flags: "--yes|-y --quiet|-q|--silent|-s --no-install|--no --ignore-scripts --legacy-peer-deps " +
		"--prefer-offline --prefer-online --ignore-existing --no-audit --no-fund --no-update-notifier",
	valued: "--package|-p --registry --loglevel",
}

var bunxGrammar = grammar{launcher: "bunx", flags: "--bun|-b --yes|-y --silent --verbose --no-install", valued: "--package|-p"}

// maxManifest bounds a package.json or an npm configuration file.
const maxManifest = 4 << 20

// A nodeCommand is what npx or bunx was asked to run.
type nodeCommand struct {
	options
	specs []string // the packages
	bin   string   // the program, or "" for the first package's own
	args  []string
	// dlx is pnpm or yarn, which never run a package that is already installed.
	dlx string
}

func (l *launch) parseNode(g grammar, args []string) (nodeCommand, error) {
	c := nodeCommand{options: options{}}
	word, args, err := g.command(args, c.options)
	if err != nil {
		return c, err
	}
	c.specs, c.args = []string{word}, args
	if c.has("--package") {
		c.specs, c.bin = c.options["--package"], word
	}
	for i, spec := range c.specs {
		if local, ok := strings.CutPrefix(spec, "file:"); ok || strings.HasPrefix(spec, ".") {
			c.specs[i] = l.abs(local)
		}
	}
	return c, nil
}

// npmExec differs from npx in allowing a "--" before the server's arguments.
func (l *launch) npmExec(ctx context.Context, args []string) error {
	if i := slices.Index(args, "--"); i >= 0 {
		args = slices.Concat(args[:i], args[i+1:])
	}
	return l.npx(ctx, args)
}

func (l *launch) npx(ctx context.Context, args []string) error {
	c, err := l.parseNode(npxGrammar, args)
	if err != nil {
		return err
	}
	return l.viaNPM(ctx, c)
}

// viaNPM starts c's package, which npm installs if need be.
func (l *launch) viaNPM(ctx context.Context, c nodeCommand) error {
	node, err := l.tool(ctx, "node")
	if err != nil {
		return err
	}
	forwarded := c.forward("--registry", "--legacy-peer-deps")
	key := slices.Concat([]string{"npm" + c.dlx, identity(node)}, forwarded, c.forward("--ignore-scripts", "--allow-build"))
	return l.startNode(ctx, c, node, key, func(f *fetch) error {
		npm, err := l.tool(ctx, "npm")
		if err != nil {
			return err
		}
		config, err := f.askNPM(npm, c.forward("--registry", "--ignore-scripts"))
		if err != nil {
			return err
		}
		config.addOwn(c.dlx)
		f.programs = []string{node, npm}
		credentials, err := f.configureNode(config, c.specs)
		if err != nil {
			return err
		}
		common := append([]string{"--prefix", f.tree, "--cache", f.scratch(), "--no-audit", "--no-fund", "--no-update-notifier"}, forwarded...)
		// Install scripts run in a step of their own, without the credentials.
		install := slices.Concat([]string{npm, "install", "--install-links"}, common)
		err = f.run(credentials, slices.Concat(install, []string{"--ignore-scripts", "--"}, c.specs)...)
		f.release = nodeRelease(f.tree, c.specs[0]) // before any script can change the lock
		if err != nil || config["ignore-scripts"] == "true" || !hasInstallScripts(f.tree) {
			return err
		}
		f.allowNodeGyp(node, npm)
		if c.dlx == "pnpm" {
			return f.run(blank(credentials), slices.Concat([]string{npm, "rebuild"}, common, c.built(f.tree))...)
		}
		// Unlike a rebuild, an install goes on without an optional package that cannot
		// be built. This one takes the packages from the first one's downloads.
		if err := scratch.Remove(filepath.Join(f.tree, "node_modules")); err != nil {
			return err
		}
		return f.run(blank(credentials), append(install, "--prefer-offline")...)
	})
}

// allowNodeGyp lets install scripts compile an addon.
func (f *fetch) allowNodeGyp(node, npm string) {
	if real, err := filepath.EvalSymlinks(npm); err == nil && installation.Exists(real, "../../../npm/bin/npm-cli.js") {
		f.programs = append(f.programs, filepath.Join(real, "../..")) // npm has its own copy
	}
	// It would otherwise download the headers that came with node.
	if real, err := filepath.EvalSymlinks(node); err == nil && installation.Exists(real, "../../include/node") {
		include := filepath.Join(real, "../../include") // where libuv's are, if node shares that
		f.env = append(f.env, "npm_config_nodedir="+filepath.Dir(include), "CPATH="+include)
		f.read = append(f.read, include)
	}
}

func (l *launch) bunx(ctx context.Context, args []string) error {
	c, err := l.parseNode(bunxGrammar, args)
	if err != nil {
		return err
	}
	bun, err := l.tool(ctx, "bun")
	if err != nil {
		return err
	}
	// Like bunx, prefer node for a program that asks for node.
	runtime, err := l.tool(ctx, "node")
	if err != nil || c.has("--bun") {
		runtime = bun
	}
	return l.startNode(ctx, c, runtime, []string{"bun", identity(runtime)}, func(f *fetch) error {
		config := bunConfig()
		if config["registry"] == "" { // bun cannot be asked for its default, which is npm's
			npm, err := l.tool(ctx, "npm")
			if err != nil {
				return errors.New("bun does not say which registry it uses, and npm is not here to ask; name it in NPM_CONFIG_REGISTRY or ~/.bunfig.toml")
			}
			fromNPM, err := f.askNPM(npm, nil)
			if err != nil {
				return err
			}
			config["registry"] = fromNPM["registry"]
		}
		f.programs = []string{bun, runtime}
		credentials, err := f.configureNode(config, c.specs)
		if err != nil {
			return err
		}
		command := []string{bun, "add", "--cache-dir", f.scratch(), "--backend", "copyfile", "--no-progress"}
		// bun runs the scripts of a few well-known packages only.
		if f.minAge > 0 {
			command = append(command, fmt.Sprintf("--minimum-release-age=%.0f", f.minAge.Seconds()))
		}
		err = f.run(credentials, append(command, c.specs...)...)
		f.release = nodeRelease(f.tree, c.specs[0])
		return err
	})
}

// startNode makes the command's program the server, fetching it unless the
// project in the working directory, or npm's global directory, has it.
func (l *launch) startNode(ctx context.Context, c nodeCommand, runtime string, key []string, fill func(*fetch) error) error {
	program := l.localProgram(c)
	if program == "" && key[0] == "npm" {
		prefix := l.globalPrefix(ctx, runtime)
		program = c.installedIn(filepath.Join(prefix, "lib", "node_modules"), filepath.Join(prefix, "bin"))
	}
	if l.kind = catalogue.NPM; program == "" || filepath.IsAbs(c.specs[0]) {
		l.named = c.specs
	}
	if program == "" {
		if c.has("--no-install") {
			return fmt.Errorf("%q is not installed in %s, and --no-install was given", c.specs[0], l.Dir)
		}
		e := entry{what: c.specs[0], key: append(key, c.specs...), stamp: localStamp(c.specs)}
		tree, err := l.cached(ctx, e, fill)
		if err != nil {
			return err
		}
		if c.bin == "" {
			// With one package asked for, that is the one dependency, whatever
			// the name under which it was asked for.
			for name := range readManifest(tree).Dependencies {
				c.bin = readManifest(tree, "node_modules", name).program()
			}
		}
		if program, err = programIn(tree, "node_modules/.bin", c.bin); err != nil {
			return fmt.Errorf("%w; choose one with: -p PACKAGE PROGRAM", err)
		}
	}
	l.Argv = append([]string{program}, c.args...)
	if line := firstLine(program); strings.HasPrefix(line, "#!") && strings.HasSuffix(line, "node") {
		l.Argv = append([]string{runtime}, l.Argv...)
	}
	// These are interpreters in all but name.
	if slices.Contains([]string{"tsx", "ts-node", "ts-node-esm", "vite-node", "jiti"}, filepath.Base(program)) {
		l.grantScript(runtime, slices.DeleteFunc(slices.Clone(c.args), func(arg string) bool { return arg == "watch" }))
	}
	return nil
}

// localProgram finds what npx would run without fetching, or returns "".
func (l *launch) localProgram(c nodeCommand) string {
	spec := c.specs[0]
	if len(c.specs) > 1 {
		return ""
	}
	if filepath.IsAbs(spec) { // a checkout runs where it is
		m := readManifest(spec)
		if c.bin == "" {
			c.bin = m.program()
		}
		if file := m.bins()[c.bin]; filepath.IsLocal(file) {
			return filepath.Join(spec, file)
		}
		return ""
	}
	for dir := l.Dir; c.dlx == ""; dir = filepath.Dir(dir) {
		modules := filepath.Join(dir, "node_modules")
		if program := c.installedIn(modules, filepath.Join(modules, ".bin")); program != "" || dir == filepath.Dir(dir) {
			return program
		}
	}
	return ""
}

// installedIn returns c's program in bin, if modules has what c asks for: any
// version, or the very one that it names.
func (c nodeCommand) installedIn(modules, bin string) string {
	spec, version := splitNodeSpec(c.specs[0])
	installed := filepath.IsLocal(spec) && installation.Exists(modules, spec, "package.json")
	name := c.bin
	switch {
	case len(c.specs) > 1, version != "" && (!installed || readManifest(modules, spec).Version != version):
		return ""
	case name == "" && installed:
		name = readManifest(modules, spec).program()
	case name == "":
		name = spec
	case !installed:
		return ""
	}
	if name != filepath.Base(name) || !installation.Exists(bin, name) {
		return ""
	}
	return filepath.Join(bin, name)
}

// globalPrefix returns where "npm install --global" installs. Asking npm would
// slow every start, so its settings are read here, the weakest first.
func (l *launch) globalPrefix(ctx context.Context, node string) string {
	home, _ := os.UserHomeDir()
	real, _ := filepath.EvalSymlinks(node)
	config := npmrc{"prefix": cmp.Or(os.Getenv("PREFIX"), filepath.Dir(filepath.Dir(real)))}
	if npm, err := l.tool(ctx, "npm"); err == nil {
		npm, _ = filepath.EvalSymlinks(npm)
		config.readFile(filepath.Join(npm, "..", "..", "npmrc"))
	}
	config.readEnvironment()
	config.readFile(cmp.Or(config["globalconfig"], filepath.Join(config["prefix"], "etc", "npmrc")))
	config.readFile(cmp.Or(config["userconfig"], filepath.Join(home, ".npmrc")))
	config.readEnvironment()
	return l.abs(paths.ExpandHome(config["prefix"], home))
}

func firstLine(file string) string {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	head := make([]byte, 256)
	n, _ := f.Read(head)
	line, _, _ := strings.Cut(string(head[:n]), "\n")
	return strings.TrimSpace(line)
}

type manifest struct {
	Name, Version                      string
	Bin, OS, CPU                       json.RawMessage
	Dependencies, OptionalDependencies map[string]any
	Scripts                            map[string]any
}

func readManifest(dir ...string) (m manifest) {
	_ = json.Unmarshal(textfile.Peek(filepath.Join(append(dir, "package.json")...), maxManifest), &m) // a bad one has no programs
	return m
}

// bins maps the package's programs to their files.
func (m manifest) bins() (bins map[string]string) {
	var only string
	if json.Unmarshal(m.Bin, &only) == nil {
		return map[string]string{path.Base(m.Name): only}
	}
	_ = json.Unmarshal(m.Bin, &bins)
	return bins
}

// program chooses as npx does: the only program, or else the one with the
// package's name.
func (m manifest) program() string {
	bins := m.bins()
	if len(slices.Compact(slices.Sorted(maps.Values(bins)))) == 1 {
		return path.Base(slices.Min(slices.Collect(maps.Keys(bins))))
	}
	return path.Base(m.Name)
}

func hasInstallScripts(tree string) bool {
	lock := textfile.Peek(filepath.Join(tree, "package-lock.json"), 16*maxManifest)
	return lock == nil || strings.Contains(string(lock), `"hasInstallScript"`)
}
