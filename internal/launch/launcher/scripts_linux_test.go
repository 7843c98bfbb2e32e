package launcher

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rceguard/rceguard/internal/test/testenv"
	"github.com/rceguard/rceguard/internal/test/testregistry"
	"github.com/rceguard/rceguard/policy"
)

// scripted returns a package with an install script.
func scripted(name, script string) testregistry.Files {
	return testregistry.Files{"package.json": `{"name": "` + name + `", "version": "1.0.0", "scripts": {"install": "` + script + `"}}`}
}

// needing returns a server that prints which of its dependencies are there, and were built.
func needing(name, dependencies string) testregistry.Files {
	return testregistry.Files{
		"package.json": `{"name": "` + name + `", "version": "1.0.0", "bin": "cli.js", ` + dependencies + `}`,
		"cli.js": `#!/usr/bin/env node
			console.log(...["good/built", "bad"].filter(p => require("fs").existsSync(__dirname + "/../" + p)))`,
	}
}

func TestOnlyAnOptionalDependencyMayFailToBuild(t *testing.T) {
	u := newUser(t)
	u.useNPM(scripted("good", "touch built"), scripted("bad", "false"),
		needing("easy", `"optionalDependencies": {"good": "1.0.0", "bad": "1.0.0"}`), needing("strict", `"dependencies": {"bad": "1.0.0"}`))
	assert.Equal(t, "good/built", u.unconfined("npx -y easy"))
	assert.Equal(t, "good/built", u.start(policy.Profile{}, "npx -y easy"))
	_, err := u.prepare(policy.Profile{}, "npx -y strict")
	assert.ErrorContains(t, err, "npm failed")
}

func TestAScriptCanRunTheNodeGypOfAnNPMInstalledAnywhere(t *testing.T) {
	bin := testenv.Deps("services", "bin")
	_, err := os.Stat(bin + "/npm")
	testenv.Need(t, err == nil, bin+"/npm")
	u := newUser(t)
	u.useNPM(scripted("good", "node-gyp --version && touch built"), needing("native", `"dependencies": {"good": "1.0.0"}`))
	u.Setenv("PATH", bin+":/usr/bin:/bin")
	assert.Equal(t, "good/built", u.unconfined("npx -y native"))
	assert.Equal(t, "good/built", u.start(policy.Profile{}, "npx -y native"))
}
