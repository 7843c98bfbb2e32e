package launcher

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/rceguard/rceguard/internal/disk/textfile"
	"github.com/rceguard/rceguard/internal/machine/since"
)

var (
	pnpmGrammar = grammar{launcher: "pnpm dlx", flags: "--silent|-s --yes|-y", valued: "--package --allow-build --registry --reporter --loglevel"}
	yarnGrammar = grammar{launcher: "yarn dlx", flags: "--quiet|-q", valued: "--package|-p"}
)

// dlx has npm install what pnpm or yarn would, from their registries. They are
// often stand-ins that would first have to download themselves.
func (l *launch) dlx(ctx context.Context, name string, args []string) error {
	g, manager := pnpmGrammar, "pnpm"
	if name == "yarn" {
		g, manager = yarnGrammar, name
	}
	if name == manager {
		at := slices.Index(args, "dlx")
		if at < 0 || at > 0 && !strings.HasPrefix(args[0], "-") {
			return nil
		}
		args = slices.Concat(args[:at], args[at+1:])
	}
	c, err := l.parseNode(g, args)
	if err != nil {
		return err
	}
	c.dlx = manager
	return l.viaNPM(ctx, c)
}

// built names the packages whose install scripts pnpm runs: those that the user named.
func (c nodeCommand) built(tree string) []string {
	return slices.Concat([]string{"--"}, slices.Sorted(maps.Keys(readManifest(tree).Dependencies)), c.options["--allow-build"])
}

// addOwn lays the user's settings for pnpm or yarn over npm's.
func (c npmrc) addOwn(manager string) {
	home, _ := os.UserHomeDir()
	switch manager {
	case "pnpm":
		for _, dir := range []string{filepath.Join(home, "Library", "Preferences"), cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))} {
			c.addPNPM(filepath.Join(dir, "pnpm"))
		}
		c.readEnvironment()
		c["registry"] = cmp.Or(os.Getenv("pnpm_config_registry"), os.Getenv("PNPM_CONFIG_REGISTRY"), c["registry"])
	case "yarn":
		c.addYarn(filepath.Join(home, ".yarnrc.yml"))
	}
}

func (c npmrc) addPNPM(dir string) {
	c.readFile(filepath.Join(dir, "rc"))
	c.readFile(filepath.Join(dir, "auth.ini"))
	var config struct {
		Registry   string
		Registries map[string]string
		MinAge     string `yaml:"minimumReleaseAge"`
	}
	_ = yaml.Unmarshal(textfile.Peek(filepath.Join(dir, "config.yaml"), maxManifest), &config) // what it could read still counts
	c["registry"] = cmp.Or(config.Registries["default"], config.Registry, c["registry"])
	c["minimum-release-age"] = cmp.Or(config.MinAge, c["minimum-release-age"])
	for scope, registry := range config.Registries {
		if scope != "default" {
			c[scope+":registry"] = registry
		}
	}
}

type yarnRegistry struct {
	Server string `yaml:"npmRegistryServer"`
	Token  string `yaml:"npmAuthToken"`
	Ident  string `yaml:"npmAuthIdent"`
}

func (c npmrc) addYarn(file string) {
	var config struct {
		Default    yarnRegistry            `yaml:",inline"`
		Scopes     map[string]yarnRegistry `yaml:"npmScopes"`
		Registries map[string]yarnRegistry `yaml:"npmRegistries"`
		Scripts    string                  `yaml:"enableScripts"`
		MinAge     string                  `yaml:"npmMinimalAgeGate"`
	}
	_ = yaml.Unmarshal(textfile.Peek(file, maxManifest), &config) // what it could read still counts
	expand := func(text string) string {
		return os.Expand(text, func(name string) string {
			name, fallback, _ := strings.Cut(name, "-")
			return cmp.Or(os.Getenv(strings.TrimSuffix(name, ":")), fallback)
		})
	}
	login := func(server string, r yarnRegistry) {
		if token := expand(r.Token); token != "" {
			c[credentialPrefix(server)+"_authToken"] = token
		} else if user, password, ok := strings.Cut(expand(r.Ident), ":"); ok {
			c.basicAuth(server, user, password)
		}
	}
	config.Default.Token = cmp.Or(os.Getenv("YARN_NPM_AUTH_TOKEN"), config.Default.Token)
	c["registry"] = cmp.Or(os.Getenv("YARN_NPM_REGISTRY_SERVER"), expand(config.Default.Server), c["registry"])
	login(c["registry"], config.Default)
	for server, r := range config.Registries {
		login(server, r)
	}
	for scope, r := range config.Scopes {
		server := cmp.Or(expand(r.Server), c["registry"])
		c["@"+scope+":registry"] = server
		login(server, r)
	}
	if off := cmp.Or(os.Getenv("YARN_ENABLE_SCRIPTS"), config.Scripts); off == "false" || off == "0" {
		c["ignore-scripts"] = "true"
	}
	// A bare number is minutes.
	if age, ok := since.Age(config.MinAge); ok {
		c["before"] = time.Now().Add(-max(age, c.minAge())).Format(time.RFC3339)
	} else {
		c["minimum-release-age"] = config.MinAge
	}
}
