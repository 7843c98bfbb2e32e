package wrap

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rceguard/rceguard/egress"
	"github.com/rceguard/rceguard/internal/launch/catalogue"
	"github.com/rceguard/rceguard/internal/launch/clientconfig"
	"github.com/rceguard/rceguard/internal/launch/explain"
	"github.com/rceguard/rceguard/internal/launch/grant"
	"github.com/rceguard/rceguard/internal/machine/installation"
	"github.com/rceguard/rceguard/internal/pure/addresses"
	"github.com/rceguard/rceguard/internal/pure/paths"
	"github.com/rceguard/rceguard/internal/pure/places"
	"github.com/rceguard/rceguard/internal/pure/schemes"
	"github.com/rceguard/rceguard/internal/pure/secrets"
	"github.com/rceguard/rceguard/internal/pure/term"
	"github.com/rceguard/rceguard/policy"
)

// unknown stands for a placeholder that only the client can fill in.
const unknown = "\x00"

// A seeder builds a first profile from what a server's entry names.
type seeder struct {
	*Plan
	draft   *Draft
	server  *clientconfig.Server
	entry   *catalogue.Entry // may be nil
	profile policy.Profile
	home    string
	dir     string // of relative paths, if it is known
	places  *places.Machine
	closed  []string // never granted unasked, besides the private places

	namesDirectory bool
}

func (p *Plan) seed(d *Draft, stateDir string) error {
	home, err := os.UserHomeDir()
	if err != nil {
		return err
	}
	server, notes := d.Server.Server, len(p.Notes)
	s := &seeder{Plan: p, draft: d, server: server, home: home, dir: server.Project, places: installation.Places(), closed: []string{stateDir}}
	// A server that could read the file would have every other server's secrets.
	if config, err := filepath.Abs(p.before.Path); err == nil && p.before.Project == "" {
		s.closed = append(s.closed, config)
	}
	for _, path := range s.closed {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			s.closed = append(s.closed, real)
		}
	}
	if cwd := server.Setting("cwd"); cwd != "" {
		s.dir = s.absolute(s.expand(cwd))
	}
	s.entry, _ = d.Identify(d.Command, d.Dir()) // unfit has seen an error
	s.plugin()
	s.arguments()
	s.variables()
	s.known()
	s.advise()
	if len(p.Notes) > notes {
		d.Lacks = strings.TrimPrefix(p.Notes[notes], secrets.Redact(server.Name)+": ")
	}
	if s.entry != nil && s.entry.Note != "" {
		s.note(server, "%s", s.entry.Note)
	}

	for _, list := range []*[]string{&s.profile.ReadOnly, &s.profile.Writable, &s.profile.Create, &s.profile.Exec, &s.profile.Egress, &s.profile.Env} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	d.profile, d.isNew = s.profile, true
	_, err = policy.Synthesize(s.profile)
	return err
}

// known adds what the catalogue says of the server, so that the diff shows it.
func (s *seeder) known() {
	if s.entry == nil {
		return
	}
	s.profile.Egress = append(s.profile.Egress, s.entry.HostsWith(s.draft.Getenv)...)
	s.profile.Credentials = s.draft.Credentials()
	if s.profile.Env != nil { // which would keep the catalogue from passing its own
		s.profile.Env = append(s.profile.Env, s.entry.VariableNames()...)
	}
	for _, b := range s.entry.Questions() {
		// An entry that names its directories has said which it works on.
		if !b.IsProject() || !s.namesDirectory {
			s.want(b)
		}
	}
}

// want grants a bundle, or asks about it if it is risky.
func (s *seeder) want(b *catalogue.Bundle) {
	q := Question{b.Summary, b.Ask, "--bundle " + b.Name, policy.Profile{Bundles: []string{b.Name}}}
	if b.Ask == "" {
		grant.Extend(&s.profile, q.grant)
	} else if !slices.ContainsFunc(s.draft.Questions, func(asked Question) bool { return asked.Flags == q.Flags }) {
		s.draft.Questions = append(s.draft.Questions, q)
	}
}

// isClosed reports whether the real path p is never granted unasked.
func (s *seeder) isClosed(p string) bool { return s.places.Private(p) || s.holdsState(p) }

func (s *seeder) holdsState(p string) bool {
	return slices.ContainsFunc(s.closed, func(c string) bool { return paths.Overlap(p, c) })
}

func (s *seeder) expand(text string) string {
	return clientconfig.Expand(text, s.before.Client, s.home, s.server.Project, unknown)
}

// plugin grants a server the copy of its plugin that the client installed, which
// may lie among the client's credentials.
func (s *seeder) plugin() {
	real, err := filepath.EvalSymlinks(s.before.Plugin)
	for _, dir := range []string{".gemini/extensions", ".claude/plugins/cache"} {
		if dir, _ = filepath.EvalSymlinks(filepath.Join(s.home, dir)); err == nil && s.before.Plugin != "" && dir != "" && real != dir && paths.Beneath(dir, real) {
			s.profile.ReadOnly = append(s.profile.ReadOnly, filepath.ToSlash(s.before.Plugin))
		}
	}
}

// absolute returns the path that text names, or "".
func (s *seeder) absolute(text string) string {
	switch text = paths.ExpandHome(text, s.home); {
	case filepath.IsAbs(text):
		return filepath.Clean(text)
	case s.dir != "":
		return filepath.Join(s.dir, text)
	}
	return ""
}

func containsAny(text, words string) bool {
	return slices.ContainsFunc(strings.Fields(words), func(word string) bool { return strings.Contains(text, word) })
}

var editsFiles = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(@modelcontextprotocol/server-filesystem|mcp-server-filesystem|mcp[-_]server[-_]git)($|[@=/])`)
})

func (s *seeder) arguments() {
	argv := s.server.Argv
	redacted := secrets.RedactArgs(argv)
	serves := ""
	if s.entry != nil && (s.entry.WritesArguments || slices.Contains(s.entry.Bundles, "project")) {
		serves = "serve"
	}
	for i := 1; i < len(argv); i++ {
		// What these servers are pointed at is there to be changed.
		if editsFiles().MatchString(argv[i-1]) {
			serves = "serve"
		}
		name, value := "", argv[i]
		if strings.HasPrefix(value, "-") {
			name, value, _ = strings.Cut(value, "=")
		} else if strings.HasPrefix(argv[i-1], "-") && !strings.Contains(argv[i-1], "=") {
			name = argv[i-1]
		} else if key, rest, ok := strings.Cut(value, "="); ok && !strings.ContainsAny(key, "/:?. ") {
			name, value = key, rest
		}
		if strings.Contains(strings.ToLower(name), "proxy") && strings.Contains(value, "://") {
			s.note(s.server, "the proxy in %s was not granted, since it leads to every host; set HTTPS_PROXY in its env, and rceguard uses it", name)
			continue
		}
		// The launcher deals with the server's own code and where it comes from.
		if !slices.Contains(strings.Fields("--registry --index --index-url --extra-index-url --default-index --find-links "+
			"--from --spec --with --package --directory --project --python --prefix"), name) {
			s.value(name+" "+serves, value, redacted[i] != argv[i])
		}
	}
}

func (s *seeder) variables() {
	fromFile, err := s.draft.EnvFile()
	if err != nil {
		s.note(s.server, "%v; add the names in it to the profile's env", err)
	}
	entries := slices.Concat(s.server.Env, s.server.Forwarded(), fromFile)
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		switch upper := strings.ToUpper(name); {
		case slices.ContainsFunc(strings.Fields("NPM_CONFIG_ BUN_CONFIG_ UV_ PIP_ PIPX_ MCP_RCE_GUARD_"), func(prefix string) bool {
			return strings.HasPrefix(upper, prefix)
		}), upper == "HOME", upper == "TMPDIR":
			// These are for the fetch, or name places that the sandbox replaces.
		case explain.NamesProxy(name), upper == "NO_PROXY":
			// The guard goes through the proxy. The server could reach every host with it.
			if upper != "NO_PROXY" && !slices.ContainsFunc(entries, func(e string) bool { return strings.HasPrefix(strings.ToUpper(e), "HTTPS_PROXY=") }) {
				s.note(s.server, "%s is not passed on; name the proxy in HTTPS_PROXY, and rceguard uses it for the hosts that are granted", name)
			}
		case !s.accepts(policy.Profile{Env: []string{name}}):
			s.note(s.server, "the variable %q cannot be passed on", name)
		default:
			s.profile.Env = append(s.profile.Env, name)
			if upper != "PATH" && upper != "MEMORY_FILE_PATH" { // which the catalogue handles
				s.value(name, value, secrets.Is(name, value))
			}
		}
	}
}

func (s *seeder) accepts(p policy.Profile) bool {
	_, err := policy.Synthesize(p)
	return err == nil
}

// value grants what one argument or variable names. name is its flag or variable.
func (s *seeder) value(name, text string, secret bool) {
	text = s.expand(text)
	flag, _, _ := strings.Cut(name, " ")
	scheme, rest, isURL := strings.Cut(strings.TrimPrefix(text, "jdbc:"), "://")
	switch file, isFile := databaseIn(text); {
	case isFile:
		s.database(file)
	case isURL && scheme == "file":
		s.path(name, rest)
	case isURL:
		s.address(scheme, rest)
	case secret || text == "":
	case strings.HasSuffix(strings.ToUpper(flag), "HOST") && !strings.HasPrefix(text, "/"):
		s.host(flag, text)
	case isDatabase(cmp.Or(s.absolute(text), text)):
		s.database(text)
	case strings.ContainsAny(text[:1], "/~.") || strings.Contains(text, "/") || filepath.Ext(text) != "":
		for _, path := range filepath.SplitList(text) {
			s.path(name, path)
		}
	}
}

// host grants a host whose port is in the flag or variable beside it, or is its database's usual one.
func (s *seeder) host(name, host string) {
	stem := name[:len(name)-len("host")]
	port := cmp.Or(s.draft.Getenv(stem+"PORT"), s.draft.Getenv(stem+"port"))
	for i, arg := range s.server.Argv {
		if value, ok := strings.CutPrefix(arg, stem+"port="); ok {
			port = value
		} else if i > 0 && s.server.Argv[i-1] == stem+"port" {
			port = arg
		}
	}
	scheme := ""
	for _, known := range [][2]string{{"pg", "postgres"}, {"postgres", "postgres"}, {"mysql", "mysql"}, {"redis", "redis"}, {"mongo", "mongodb"}} {
		if strings.HasPrefix(strings.ToLower(strings.TrimLeft(stem, "-")), known[0]) {
			scheme = known[1]
		}
	}
	_, _, err := net.SplitHostPort(host)
	switch addr, _ := netip.ParseAddr(host); {
	case addr.IsUnspecified(): // where it listens
	case err == nil || port == "" && scheme != "":
		s.address(scheme, host)
	case port != "":
		s.address(scheme, net.JoinHostPort(host, port))
	default:
		s.note(s.server, "%s names a host but no port; add both to the profile's egressAllowlist", name)
	}
}

// script grants a script and the code that it imports, unless it is the one that the command itself runs.
func (s *seeder) script(path, interpreter string) {
	pathEnv := s.draft.Getenv("PATH")
	argv := slices.Clone(s.server.Argv)
	for i := range argv {
		argv[i] = s.expand(argv[i])
	}
	real, _ := filepath.EvalSymlinks(path)
	if own, err := installation.Find(argv[0], argv[1:], cmp.Or(s.dir, "/"), pathEnv); err == nil && (paths.BeneathAny(own.Read, real) || slices.Contains(own.Exec, real)) {
		return
	}
	files := []string{path}
	bare, err := installation.Find(interpreter, nil, "/", pathEnv)
	if with, withErr := installation.Find(interpreter, []string{path}, "/", pathEnv); err == nil && withErr == nil {
		files = append(files, slices.DeleteFunc(with.Read, func(p string) bool { return slices.Contains(bare.Read, p) })...)
	}
	for _, file := range paths.Outermost(files) {
		if !s.isClosed(file) && s.accepts(policy.Profile{ReadOnly: []string{file}}) {
			s.profile.ReadOnly = append(s.profile.ReadOnly, filepath.ToSlash(file))
		}
	}
}

func (s *seeder) address(scheme, rest string) {
	if scheme = strings.ToLower(scheme); strings.HasPrefix(scheme, "git+") {
		return
	}
	// A password may hold any character, and none of it may reach the profile.
	authority := rest
	if end := strings.IndexAny(rest, "/?#;"); end >= 0 {
		authority = rest[:end]
		if _, err := url.Parse("//" + authority); strings.Contains(rest[end:], "@") && (err != nil || strings.Contains(authority, ":") && !strings.HasPrefix(scheme, "http")) {
			authority = unknown
		}
	}
	for hostPort := range strings.SplitSeq(authority[strings.LastIndexByte(authority, '@')+1:], ",") {
		u := url.URL{Host: hostPort}
		entry := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), strconv.Itoa(int(schemes.Port(scheme)))))
		addr, _ := netip.ParseAddr(u.Hostname())
		_, err := egress.Parse([]string{entry})
		if err != nil || strings.Contains(entry, "*") || strings.HasPrefix(entry, ".") || scheme == "mongodb+srv" || addresses.Of(addr.Unmap().WithZone("")).Metadata() {
			s.note(s.server, "the host in one of its addresses was not granted; add it to the profile's egressAllowlist")
			return
		}
		s.profile.Egress = append(s.profile.Egress, entry)
	}
}

func (s *seeder) path(name, text string) {
	if strings.Contains(text, unknown) {
		s.note(s.server, "a path with a placeholder was not granted; add it to the profile")
		return
	}
	// A switch such as --no-cache says nothing of the argument that follows it.
	if strings.HasPrefix(name, "--no-") || strings.HasPrefix(name, "--disable-") {
		_, serves, _ := strings.Cut(name, " ")
		name = " " + serves
	}
	path := s.absolute(text)
	real, err := filepath.EvalSymlinks(path)
	if text == "" || path == "" || err != nil {
		if filepath.IsAbs(text) || paths.FromHome(text) || strings.HasPrefix(text, "./") || text == "." {
			s.note(s.server, "%s was not found, so it was not granted", text)
		}
		return
	}
	info, err := os.Stat(real)
	ext := strings.ToLower(filepath.Ext(path))
	switch {
	case err != nil:
	case s.before.Plugin != "" && slices.Contains(s.profile.ReadOnly, s.before.Plugin) && paths.Beneath(s.before.Plugin, real) && s.places.Private(real):
		// Granted with its plugin.
	case s.places.Private(real) && !s.holdsState(real) && info.Mode().IsRegular() && s.accepts(policy.Profile{ReadOnly: []string{path}}):
		s.draft.Questions = append(s.draft.Questions, Question{
			path + ", to read", "It holds credentials, which the server could use.", "--read " + term.Quote(path), policy.Profile{ReadOnly: []string{path}},
		})
	case s.isClosed(real):
		s.note(s.server, "%s was not granted, since it holds your home or credentials; name what the server needs in the profile", path)
	case !info.IsDir() && !info.Mode().IsRegular(), !s.accepts(policy.Profile{ReadOnly: []string{filepath.ToSlash(path)}}):
		s.note(s.server, "%s was not granted, since it is not a plain file or directory", path)
	case !info.IsDir() && slices.Contains([]string{".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx"}, ext):
		s.script(path, "node")
	case !info.IsDir() && ext == ".py":
		s.script(path, "python3")
	case !info.IsDir() && info.Mode()&0o111 != 0 && containsAny(strings.ToLower(name), "exec binary -bin _bin"):
		s.profile.Exec = append(s.profile.Exec, filepath.ToSlash(path))
		if b := explain.BundleFor(path); b != nil {
			s.want(b)
		}
	case info.IsDir() && strings.HasSuffix(name, " serve"):
		s.namesDirectory = true
		fallthrough
	case containsAny(strings.ToLower(name), "write output -out cache storage download data-dir data_dir datadir log-dir log_dir log-file log_file"):
		s.profile.Writable = append(s.profile.Writable, filepath.ToSlash(path))
	default:
		s.profile.ReadOnly = append(s.profile.ReadOnly, filepath.ToSlash(path))
	}
}

// advise warns of the two commonest surprises.
func (s *seeder) advise() {
	if s.profile.Egress == nil && slices.ContainsFunc(s.profile.Env, secrets.SensitiveName) {
		s.note(s.server, "it has a credential but may reach no host; add its API's host to the profile's egressAllowlist")
	}
	if containsAny(strings.Join(s.server.Argv, " "), "server-memory") && !slices.Contains(s.profile.Env, "MEMORY_FILE_PATH") {
		s.note(s.server, "it will start with an empty graph; to keep the old one, move its file out of the package and set MEMORY_FILE_PATH")
	}
}
