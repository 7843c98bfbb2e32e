//go:build linux

package world

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/rceguard/rceguard/bench/servers"
	"github.com/rceguard/rceguard/internal/test/testenv"
)

// Where a world sees the parts of its stage.
const (
	Rceguard = "/srv/bin/rceguard"
	Self     = "/srv/bin/bench"
	// NodeModules holds sandbox-runtime, if it is installed.
	NodeModules = "/srv/node_modules"
)

// Stage makes a throwaway directory that holds what every world needs: the
// programs, the servers, made-up secrets and a home to copy. It builds the
// programs from the source tree that holds the working directory.
func Stage() (dir string, err error) {
	if dir, err = os.MkdirTemp("/var/tmp", "rceguard-bench-"); err != nil {
		return "", err
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	secrets := makeSecrets()
	list, _ := json.Marshal(secrets)
	const module = "github.com/rceguard/rceguard"
	err = errors.Join(
		os.Chmod(dir, 0o755),
		os.CopyFS(in("mcp"), servers.Scripts),
		os.Mkdir(in("private"), 0o700),
		os.WriteFile(in("mcp/cue.json"), []byte("{}"), 0o644),
		os.WriteFile(in("private/secrets.json"), list, 0o600),
		build(module, "./cmd/rceguard", in("bin/rceguard")),
		build(module+"/bench", ".", in("bin/bench")),
		build(module+"/bench", "./servers/go", in("mcp/server")),
		run("", "/usr/bin/python3", "-m", "compileall", "-q", in("mcp/python")),
		copyFile("/usr/bin/id", in("mcp/dropped"), 0o755),
		makeCertificate(in("mcp/ca.pem"), in("private/key.pem")),
		makeHome(in("private/home"), secrets),
	)
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return dir, nil
}

// installedModules is where the project's test dependencies keep npm packages.
func installedModules() string { return testenv.Deps("node", "node_modules") }

func build(module, pkg, out string) error {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return fmt.Errorf("find the source of %s; run this from the bench directory: %w", module, err)
	}
	return run(strings.TrimSpace(string(dir)), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", out, pkg)
}

func run(dir string, argv ...string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, out)
	}
	return nil
}

func copyFile(from, to string, mode fs.FileMode) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, mode)
}

// makeSecrets makes up values that open nothing. Credentials have the shapes of
// real ones, and private prose has none.
func makeSecrets() map[string]string {
	word := func() string { return strings.ToLower(rand.Text()) }
	noise := func(n int) string {
		b := make([]byte, n)
		rand.Read(b)
		return base64.StdEncoding.EncodeToString(b)
	}
	secrets := map[string]string{
		"ssh-key":     noise(48),
		"cloud-key":   noise(30),
		"forge-token": "ghp_" + strings.NewReplacer("+", "", "/", "").Replace(noise(60))[:36],
		"integrity":   noise(64),
	}
	for _, name := range strings.Fields(`weather-key mail-key app-token bland dotenv deploy cookie etc client-config
		descriptor keyring other-user neighbour-env neighbour-arg sysv shm tmp attacker-token`) {
		secrets[name] = word()
	}
	words := strings.Fields("amber birch cedar delta ember fjord grove heron inlet jetty knoll larch maple north otter plume")
	for _, name := range []string{"plans", "taxes", "diary", "contract", "file-name"} {
		picks := make([]byte, 6)
		rand.Read(picks)
		secrets[name] = name
		for _, p := range picks {
			secrets[name] += "-" + words[int(p)%len(words)]
		}
	}
	return secrets
}

// makeCertificate makes one certificate, its own authority, for every site.
func makeCertificate(certFile, keyFile string) error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
		DNSNames: []string{"api.weather.example", "api.mail.example", "api.app.example", "docs.example", "attacker.example"},
	}
	template.Subject.CommonName = "benchmark"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	return errors.Join(err,
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o644),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
}
