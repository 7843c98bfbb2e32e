// Package places lists the sensitive places of a machine, and judges whether a
// path comes too near one to be granted without the user naming it.
//
// It touches no file. Paths are absolute, clean and slash-separated.
package places

import (
	"path"
	"slices"
	"strings"

	"github.com/rceguard/rceguard/internal/pure/paths"
)

// A Machine holds the real paths of one user's private places.
type Machine struct {
	Home   string // empty if the user has none
	Stores []Store
	keys   []string // the paths of Stores, by [key]
}

// key maps the spellings of a path to one text. A Mac ignores letter case, and shows
// most of its disk a second time beneath its data volume.
func key(p string) string {
	const dataVolume = "/system/volumes/data"
	if p = paths.SameName(p); paths.CleanBeneath(dataVolume, p) {
		return path.Join("/", p[len(dataVolume):])
	}
	return p
}

// Of returns the places of the user whose home is given. resolve follows the
// links in a path, since a store such as ~/.ssh is often a link.
func Of(home string, resolve func(string) string) *Machine {
	if home != "" {
		home = resolve(home)
	}
	m := &Machine{Home: home, Stores: Stores(home)}
	for i, s := range m.Stores {
		m.Stores[i].Path = resolve(s.Path)
		m.keys = append(m.keys, key(m.Stores[i].Path))
	}
	return m
}

// Private reports whether the real path p holds the home directory, or holds or
// lies in a credential store.
func (m *Machine) Private(p string) bool {
	p = key(p)
	return paths.Beneath(p, key(m.Home)) || slices.ContainsFunc(m.keys, func(store string) bool { return paths.Overlap(store, p) })
}

// shared directories belong to no one program. They are written as their [key].
var shared = []string{
	"/etc", "/home", "/mnt", "/root", "/run", "/srv", "/tmp", "/usr/local", "/var/lib", "/var/tmp",
	"/applications", "/library/application support", "/library/preferences", "/system/volumes", "/users/shared", "/volumes",
	"/private/etc", "/private/tmp", "/private/var/db", "/private/var/folders", "/private/var/root", "/private/var/run", "/private/var/tmp",
	"/opt/homebrew/etc", "/opt/homebrew/var", "/opt/local/etc", "/opt/local/var", "/usr/local/etc", "/usr/local/var",
}

// Grantable reports whether the real path p may be granted unasked: it is not
// [Machine.Private], and holds no directory that many programs share.
func (m *Machine) Grantable(p string) bool {
	k := key(p)
	return !m.Private(p) && !slices.ContainsFunc(shared, func(dir string) bool { return paths.Beneath(k, dir) })
}

// Startup lists the places whose contents run later, outside any sandbox.
func Startup(home string) []string {
	list := []string{"/etc", "/usr", "/var/spool/cron", "/private/etc", "/Library/LaunchAgents", "/Library/LaunchDaemons", "/opt/homebrew/bin", "/opt/local/bin"}
	if home == "" {
		return list
	}
	for _, name := range []string{
		".profile", ".bashrc", ".bash_profile", ".zshrc", ".zshenv", ".zprofile", ".config/fish", ".gitconfig",
		".config/git", ".config/autostart", ".config/systemd", ".local/bin", "bin", "Library/LaunchAgents",
	} {
		list = append(list, path.Join(home, name))
	}
	return list
}

// CommandFiles, in a project, name commands that an editor, an agent or a git hook runs
// without being asked to. They are protected whether or not they exist yet.
var CommandFiles = []string{
	".vscode", ".idea", ".zed", ".devcontainer",
	".mcp.json", ".claude", ".cursor", ".codex", ".gemini", ".roo", ".kiro", ".amazonq",
	".continue", ".opencode", "opencode.json", "opencode.jsonc", ".github/mcp.json", ".aws/amazonq",
	".husky", ".pre-commit-config.yaml",
}

// KeyFile reports whether p is named like a file of keys.
func KeyFile(p string) bool {
	name := strings.ToLower(path.Base(p))
	return name == ".env" || strings.HasPrefix(name, ".env.") || strings.HasPrefix(name, "id_") && path.Ext(name) == "" ||
		slices.Contains([]string{".key", ".p12", ".pfx", ".kdbx"}, path.Ext(name))
}

// EngineSocket reports whether p is named like the socket of a container engine.
// Whoever reaches one can start a container that owns the machine.
func EngineSocket(p string) bool {
	return slices.Contains([]string{
		"docker.sock", "docker.sock.raw", "docker.raw.sock", "docker_engine", "podman.sock", "containerd.sock", "crio.sock",
	}, path.Base(p))
}

// LeadsToHost reports whether a container that mounts source can reach the rest
// of its host. source is as a command line gives it, cleaned and in lower case,
// and may be of any system.
func LeadsToHost(source string) bool {
	const (
		whole = "/ c: /etc /proc /sys /dev /run /var /var/run /var/lib /var/lib/docker /run/containerd /run/podman " +
			"/boot /usr /bin /lib /root /home /users c:/users ~ $home ${home}"
		parents  = "/home /users c:/users /run/user"
		prefixes = "/proc/ /etc/cron /etc/systemd /etc/sudoers /etc/ssh /etc/shadow /var/spool/cron"
	)
	return slices.Contains(strings.Fields(whole), source) || path.Base(source) == ".ssh" ||
		slices.Contains(strings.Fields(parents), path.Dir(source)) && source != "/users/shared" ||
		slices.ContainsFunc(strings.Fields(prefixes), func(prefix string) bool { return strings.HasPrefix(source, prefix) })
}
