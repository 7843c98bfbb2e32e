package launcher

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/rceguard/rceguard/internal/disk/textfile"
	"github.com/rceguard/rceguard/internal/machine/installation"
)

// An npmrc is npm's configuration, by key.
type npmrc map[string]string

func (f *fetch) askNPM(npm string, flags []string) (npmrc, error) {
	// With --global, npm does not take the cache's parents for a project.
	out, err := f.ask(append([]string{npm, "config", "list", "--json", "--global", "--no-update-notifier", "--cache", filepath.Join(f.tree, askCache)}, flags...)...)
	if err != nil {
		return nil, err
	}
	var listed map[string]any
	if err := json.Unmarshal([]byte(out), &listed); err != nil {
		return nil, fmt.Errorf("read npm's configuration: %w", err)
	}
	// npm leaves credentials out of its answer, and had none of the variables
	// that its files may name.
	config := npmrc{}
	config.readFile(fmt.Sprint(listed["globalconfig"]))
	config.readFile(fmt.Sprint(listed["userconfig"]))
	config.readEnvironment()
	for key, value := range listed {
		if text := fmt.Sprint(value); value != nil && key[0] != '/' && !strings.Contains(text, "***") && !strings.Contains(text, "${") {
			config[key] = text
		}
	}
	return config, nil
}

func bunConfig() npmrc {
	config := npmrc{}
	home, _ := os.UserHomeDir()
	for _, dir := range []string{home, os.Getenv("XDG_CONFIG_HOME")} {
		if dir == "" {
			continue
		}
		config.readFile(filepath.Join(dir, ".npmrc"))
		var bunfig struct {
			Install struct {
				Registry any
				Scopes   map[string]any
			}
		}
		_ = toml.Unmarshal(textfile.Peek(filepath.Join(dir, ".bunfig.toml"), maxManifest), &bunfig) // bun reports a bad one
		config.bunRegistry("registry", bunfig.Install.Registry)
		for scope, registry := range bunfig.Install.Scopes {
			config.bunRegistry("@"+strings.TrimPrefix(scope, "@")+":registry", registry)
		}
	}
	config.readEnvironment()
	config["registry"] = cmp.Or(os.Getenv("BUN_CONFIG_REGISTRY"), config["registry"])
	return config
}

// bunRegistry takes a URL, or a table of one with its credentials.
func (c npmrc) bunRegistry(key string, registry any) {
	table, ok := registry.(map[string]any)
	if !ok {
		table = map[string]any{"url": registry}
	}
	field := func(name string) string { text, _ := table[name].(string); return os.ExpandEnv(text) }
	if field("url") == "" {
		return
	}
	c[key] = field("url")
	if token := field("token"); token != "" {
		c[credentialPrefix(c[key])+"_authToken"] = token
	} else if user := field("username"); user != "" {
		c.basicAuth(c[key], user, field("password"))
	}
}

func (c npmrc) basicAuth(registry, user, password string) {
	c[credentialPrefix(registry)+"_auth"] = base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

func credentialPrefix(registry string) string {
	u, err := url.Parse(registry)
	if err != nil {
		return ""
	}
	return "//" + u.Host + strings.TrimSuffix(u.Path, "/") + "/:"
}

func (c npmrc) readFile(file string) {
	variable := regexp.MustCompile(`\$\{(\w+)\??\}`)
	for line := range strings.Lines(string(textfile.Peek(file, maxManifest))) {
		line = variable.ReplaceAllStringFunc(line, func(m string) string { return os.Getenv(strings.Trim(m, "${?}")) })
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && !strings.ContainsAny(key, ";#") {
			c[strings.TrimSpace(key)] = strings.Trim(strings.TrimSpace(value), `"'`)
		}
	}
}

func (c npmrc) readEnvironment() {
	const prefix = "npm_config_"
	for _, kv := range os.Environ() {
		name, value, _ := strings.Cut(kv, "=")
		if len(name) > len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) && value != "" {
			if name = name[len(prefix):]; name[0] != '/' {
				name = strings.ToLower(name)
			}
			c[name] = value
		}
	}
}

// minAge returns the age that the user's own settings ask of a release.
func (c npmrc) minAge() (age time.Duration) {
	for key, unit := range map[string]time.Duration{"min-release-age": 24 * time.Hour, "minimum-release-age": time.Minute} {
		if n, err := strconv.ParseFloat(c[key], 64); err == nil {
			age = max(age, time.Duration(n*float64(unit)))
		}
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if before, err := time.Parse(layout, c["before"]); err == nil {
			age = max(age, time.Since(before))
		}
	}
	return age
}

// configureNode makes the tree a project that uses the user's registries. It
// returns the variables that hold their credentials: the .npmrc only names
// them, so that no credential is ever on the disk where a package can read it.
func (f *fetch) configureNode(config npmrc, specs []string) (credentials []string, err error) {
	var lines, hosts []string
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if key != "registry" && !strings.HasSuffix(key, ":registry") {
			continue
		}
		u, err := url.Parse(config[key])
		if err != nil || u.Host == "" {
			return nil, fmt.Errorf("npm's %q is not a URL", key)
		}
		if password, ok := u.User.Password(); ok {
			config.basicAuth(config[key], u.User.Username(), password)
		}
		u.User = nil
		f.reach(u.String())
		lines, hosts = append(lines, key+"="+u.String()), append(hosts, "//"+u.Host+"/")
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		switch {
		case slices.ContainsFunc(hosts, func(host string) bool { return strings.HasPrefix(key, host) }):
			name := fmt.Sprintf("RCEGUARD_REGISTRY_%d", len(credentials))
			lines, credentials = append(lines, key+"=${"+name+"}"), append(credentials, name+"="+config[key])
		case key == "cafile" && installation.Exists(config[key]):
			lines, f.read = append(lines, key+"="+config[key]), append(f.read, config[key])
		case key == "strict-ssl":
			lines = append(lines, key+"="+config[key])
		}
	}
	// These would put a browser in the home, which ends with the fetch.
	f.env = append(f.env, "PUPPETEER_SKIP_DOWNLOAD=1", "PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD=1")
	f.minAge = max(f.minAge, config.minAge())
	lines = append(lines, f.notAfter("before")...)
	for _, spec := range specs {
		f.reachNodeSpec(spec)
	}
	if err := os.WriteFile(filepath.Join(f.tree, "package.json"), []byte(`{"private": true}`), 0o600); err != nil {
		return nil, err
	}
	return credentials, os.WriteFile(filepath.Join(f.tree, ".npmrc"), []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

// reachNodeSpec allows the place that a package which is in no registry comes from.
func (f *fetch) reachNodeSpec(spec string) {
	shorthand := !strings.ContainsAny(spec, "@:") && strings.Count(spec, "/") == 1 && !filepath.IsAbs(spec)
	if shorthand || strings.HasPrefix(spec, "github:") || strings.Contains(spec, "//github.com/") {
		f.reach("https://github.com")
		f.reach("https://codeload.github.com")
	}
	f.reach(spec)
}

// blank returns the same variables with no values.
func blank(variables []string) []string {
	var out []string
	for _, kv := range variables {
		name, _, _ := strings.Cut(kv, "=")
		out = append(out, name+"=")
	}
	return out
}
