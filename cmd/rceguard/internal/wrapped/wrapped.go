// Package wrapped finds the user's servers by the names that their clients give
// them, and reads and adds to their profiles.
package wrapped

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rceguard/rceguard/internal/disk/state"
	"github.com/rceguard/rceguard/internal/launch/clientconfig"
	"github.com/rceguard/rceguard/internal/pure/environ"
	"github.com/rceguard/rceguard/internal/pure/paths"
	"github.com/rceguard/rceguard/internal/pure/secrets"
	"github.com/rceguard/rceguard/internal/pure/term"
)

// A Server is one entry of a client's configuration.
type Server struct {
	*clientconfig.Server
	File *clientconfig.File
	// Guarded says that it starts through the gateway. ID is then what its pins and
	// log entries are kept under, and Profile the path of its profile. Either may be empty.
	// One that "rceguard run" starts has only a Profile.
	Guarded     bool
	ID, Profile string
	// Command is the server's own.
	Command []string
}

// Of describes an entry of f.
func Of(f *clientconfig.File, entry *clientconfig.Server) Server {
	s := Server{Server: entry, File: f, Command: entry.Argv}
	if len(entry.Argv) < 2 || entry.Argv[1] != "gateway" && entry.Argv[1] != "run" {
		return s
	}
	end := slices.Index(entry.Argv, "--")
	if end < 0 {
		end = len(entry.Argv)
	}
	value := func(flag string) (found string) {
		for i, arg := range entry.Argv[:end] {
			if glued, ok := strings.CutPrefix(arg, flag+"="); ok {
				found = glued
			} else if arg == flag && i+1 < end {
				found = entry.Argv[i+1]
			}
		}
		return s.expand(found)
	}
	id, profile := value("--name"), value("--profile")
	// The binary may have any name, but then the profile is named for the server.
	if !entry.IsGuard() && !strings.HasSuffix(filepath.ToSlash(profile), "/profiles/"+id+".json") {
		return s
	}
	if s.Guarded = entry.Argv[1] == "gateway"; s.Guarded {
		s.ID, s.Command = id, entry.Argv[min(end+1, len(entry.Argv)):]
	}
	if home, _ := os.UserHomeDir(); profile != "" {
		if s.Profile = paths.ExpandHome(profile, home); !filepath.IsAbs(s.Profile) {
			s.Profile = filepath.Join(s.Dir(), s.Profile)
		}
	}
	return s
}

// expand fills in the placeholders whose values are known here.
func (s Server) expand(text string) string {
	if filled, err := clientconfig.Fill(text, s.File.Client, s.Project); err == nil {
		return filled
	}
	return text
}

// Dir returns the directory that the client starts the server in, or "" if only the client knows.
func (s Server) Dir() string {
	home, _ := os.UserHomeDir()
	dir := paths.ExpandHome(s.expand(s.Setting("cwd")), home)
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(s.Project, dir)
}

// Getenv returns the value that the client gives the server for a variable.
func (s Server) Getenv(name string) string {
	if value, ok := environ.Lookup(s.Env, name); ok {
		return s.expand(value)
	}
	return os.Getenv(name)
}

// Disabled reports whether the client does not start the server.
func (s Server) Disabled() bool {
	return s.Setting("disabled") == "true" || s.Setting("enabled") == "false"
}

// All returns the servers in the files that the clients keep, and in those that
// wrap was given. The error names the files that could not be read.
func All() ([]Server, error) {
	locations, err := clientconfig.Find()
	if err != nil {
		return nil, err
	}
	remembered, err := remembered()
	errs := []error{err}
	for _, path := range remembered {
		info, err := os.Stat(path)
		if err == nil && !slices.ContainsFunc(locations, func(l clientconfig.Location) bool {
			found, _ := os.Stat(l.Path)
			return os.SameFile(info, found)
		}) {
			locations = append(locations, clientconfig.Locate(path))
		}
	}
	var servers []Server
	for _, loc := range locations {
		f, err := clientconfig.Read(loc)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		for _, entry := range f.Servers {
			servers = append(servers, Of(f, entry))
		}
	}
	return servers, errors.Join(errs...)
}

// Called reports whether the user may mean s by name.
func (s Server) Called(name string) bool {
	return name == s.Name || s.ID != "" && (name == s.ID || name == shortName(s.ID))
}

// One returns the one guarded server among all that is called name.
func One(all []Server, name string) (Server, error) {
	named := slices.DeleteFunc(slices.Clone(all), func(s Server) bool { return !s.Called(name) })
	guarded := slices.DeleteFunc(slices.Clone(named), func(s Server) bool { return !s.Guarded })
	// A remedy gives a short name if only one profile in this state directory has it.
	if ids := IDs(name); len(ids) == 1 {
		if i := slices.IndexFunc(guarded, func(s Server) bool { return s.Profile == ProfilePath(ids[0]) }); i >= 0 {
			return guarded[i], nil
		}
	}
	var choices []string
	for _, s := range guarded {
		if s.ID == name && shortName(name) != name {
			return s, nil
		}
		choices = append(choices, fmt.Sprintf("%s (%s)", term.Quote(s.ID), s.File.Path))
	}
	switch {
	case len(named) == 0:
		return Server{}, fmt.Errorf(`%w %q; "rceguard status" lists them`, ErrUnknown, name)
	case len(guarded) == 0:
		return Server{}, fmt.Errorf(`%q is not confined; "rceguard wrap" confines it`, name)
	case slices.ContainsFunc(guarded, func(s Server) bool { return s.ID != guarded[0].ID || s.Profile != guarded[0].Profile }):
		return Server{}, fmt.Errorf("several servers are called %q; name one of %s", name, strings.Join(choices, ", "))
	}
	return guarded[0], nil
}

// ErrUnknown is wrapped by the error for a name that no server has.
var ErrUnknown = errors.New("no server is called")

// idDigits is the length of the hash that ends the id of a wrapped server.
const idDigits = 10

// Slug returns the part of a wrapped server's id that comes from its name.
func Slug(name string) string {
	slug := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '_' {
			return r
		}
		return '-'
	}, strings.ToLower(secrets.Redact(name)))
	if slug = strings.Trim(slug[:min(len(slug), 40)], "-"); slug == "" {
		return "server"
	}
	return slug
}

// shortName takes the hash off an id that wrap made.
func shortName(id string) string {
	if i := len(id) - idDigits - 1; i > 0 && id[i] == '-' && strings.Trim(id[i+1:], "0123456789abcdef") == "" {
		return id[:i]
	}
	return id
}

// ProfilePath returns where wrap keeps the profile of the server with this id.
func ProfilePath(id string) string {
	dir, _ := state.Path() // without one, no profile is found
	return filepath.Join(dir, "profiles", id+".json")
}

// IDs returns the ids that wrap has given to servers called name, whether or not
// a client still has them.
func IDs(name string) (ids []string) {
	files, _ := os.ReadDir(filepath.Dir(ProfilePath("")))
	for _, f := range files {
		id, ok := strings.CutSuffix(f.Name(), ".json")
		if ok && id == name {
			return []string{id}
		}
		if ok && shortName(id) != id && shortName(id) == Slug(name) {
			ids = append(ids, id)
		}
	}
	return ids
}

// AllowCommand returns the command that adds to the profile in file, of the server with this id.
func AllowCommand(id, file string) string {
	if file != ProfilePath(id) {
		return "rceguard allow " + term.Quote(id) + " --profile " + term.Quote(file)
	}
	if len(IDs(shortName(id))) == 1 {
		id = shortName(id)
	}
	return "rceguard allow " + term.Quote(id)
}
