package clientconfig

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rceguard/rceguard/egress"
	"github.com/rceguard/rceguard/internal/launch/grant"
	"github.com/rceguard/rceguard/internal/pure/paths"
	"github.com/rceguard/rceguard/internal/pure/places"
	"github.com/rceguard/rceguard/policy"
)

// confinement says whether s starts in a sandbox. If that is a finding, it gives
// the rule and the fault.
func (s *Server) confinement() (_ Confinement, rule, fault string) {
	switch {
	case s.Remote():
		return RemoteServer, "", ""
	case len(s.Argv) == 0:
		return NoCommand, "", ""
	case s.IsContainer():
		return InContainer, "", ""
	case s.IsGuard() && s.Argv[1] == "serve":
		return NotConfined, "", ""
	case !s.IsGuard() || s.Argv[1] != "gateway" && s.Argv[1] != "run":
		return NotConfined, Unconfined, "the server runs with all of the user's rights"
	}
	flags := s.guardFlags()
	if flags["--url"] != nil && !slices.Contains(s.Argv, "--") { // with a command, that is where it listens
		return Checked, "", ""
	}
	if flags["--container"] != nil {
		return CheckedInside, "", ""
	}
	if slices.ContainsFunc(flags["--disable"], func(parts string) bool { return strings.Contains(parts, "sandbox") }) {
		return NotConfined, Unconfined, "--disable switches the sandbox off"
	}
	home, _ := os.UserHomeDir()
	profile, err := s.profile(flags, home)
	if err != nil {
		// The error is not shown, since the entry could name any file of ours.
		return NoCommand, BrokenProfile, "its profile cannot be loaded, so the server will not start"
	}
	switch fault := tooBroad(profile, home); {
	case fault != "":
		return PartlyConfined, BroadProfile, fault
	case s.loc.Project != home && reachesOut(profile, s.loc.Project):
		return PartlyConfined, BroadProfile, "the project's own profile takes a key from a file or a command, outside the sandbox"
	case flags["--without"] != nil:
		return PartlyConfined, Unconfined, "--without switches a part of the sandbox off"
	case isCritical(profile):
		return PartlyConfined, Unconfined, "the CRITICAL tier reads every file and reaches every host"
	case profile.EgressMode == egress.AuditOnly:
		return PartlyConfined, Unconfined, "audit-only lets the server reach any public host"
	}
	return Confined, "", ""
}

// guardFlags returns the values that follow each of rceguard's own flags.
func (s *Server) guardFlags() map[string][]string {
	flags := map[string][]string{}
	for i, arg := range s.Argv {
		if arg == "--" {
			break
		}
		flag, value, glued := strings.Cut(arg, "=")
		if !glued && i+1 < len(s.Argv) {
			value = s.Argv[i+1]
		}
		flags[flag] = append(flags[flag], value)
	}
	return flags
}

// profile returns what the entry's profile and flags grant, as far as it matters
// to confinement.
func (s *Server) profile(flags map[string][]string, home string) (p policy.Profile, err error) {
	absolute := func(flag string) (list []string) {
		for _, path := range flags[flag] {
			path = paths.ExpandHome(Expand(path, s.loc.Client, home, s.Project, "\x00"), home)
			if !filepath.IsAbs(path) {
				path = filepath.Join(s.Project, path)
			}
			if filepath.IsAbs(path) && grant.Nameable(path) && !strings.Contains(path, "\x00") {
				list = append(list, filepath.Clean(path))
			}
		}
		return list
	}
	for _, file := range absolute("--profile") {
		// The file may be on another machine, and then says nothing.
		if info, missing := os.Stat(file); missing == nil && info.Mode().IsRegular() {
			p, err = policy.Load(file)
		}
	}
	for _, tier := range flags["--tier"] {
		p.Tier = policy.Tier(strings.ToUpper(tier))
	}
	for _, mode := range flags["--egress-mode"] {
		p.EgressMode = egress.Mode(mode)
	}
	grant.Extend(&p, policy.Profile{
		ReadOnly: absolute(grant.Flag("fsReadOnly")), Writable: absolute(grant.Flag("fsWritable")),
		Deny: absolute(grant.Flag("fsDeny")), Egress: flags[grant.Flag("egressAllowlist")],
	})
	return p, err
}

// reachesOut reports whether p came with a project, and has rceguard itself read a
// file or run a command.
func reachesOut(p policy.Profile, project string) bool {
	rel, err := filepath.Rel(project, filepath.FromSlash(p.File))
	return project != "" && err == nil && filepath.IsLocal(rel) &&
		slices.ContainsFunc(p.Credentials, func(c policy.Credential) bool { return c.File != "" || c.Command != nil })
}

func isCritical(p policy.Profile) bool {
	return strings.EqualFold(string(p.Tier), string(policy.Critical))
}

// tooBroad says how p lets a server leave its sandbox, or carry credentials out
// of it. To reach every host is no fault alone: a browser has to.
func tooBroad(p policy.Profile, home string) string {
	plan, err := policy.Synthesize(p)
	if err != nil || home == "" {
		return ""
	}
	real, _ := filepath.EvalSymlinks(home)
	anyHost := p.EgressMode == egress.AuditOnly || slices.ContainsFunc(plan.Profile.Egress, func(entry string) bool {
		return entry == "*" || strings.HasPrefix(entry, "*:")
	})
	for _, home := range []string{filepath.ToSlash(home), filepath.ToSlash(cmp.Or(real, home))} {
		if plan.CanWrite(home) {
			return "its profile writes the whole home, so it can leave code that runs outside the sandbox"
		}
		if i := slices.IndexFunc(places.Startup(home), plan.CanWrite); i >= 0 {
			return "its profile writes " + places.Startup(home)[i] + ", which runs outside the sandbox"
		}
		for _, store := range places.Stores(home) {
			// The CRITICAL tier is asked for by name, and has a finding of its own.
			if anyHost && !isCritical(p) && strings.HasPrefix(store.Path, home+"/") && plan.CanRead(store.Path) {
				return "its profile reads " + store.What + " and reaches every host"
			}
		}
	}
	return ""
}
