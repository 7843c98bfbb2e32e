package catalogue

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A DataFile is named by a variable. Default is relative to the user's data directory.
type DataFile struct {
	Variable string `json:"variable"`
	Default  string `json:"default"`
}

func (g *granter) defaultOf(d *DataFile) string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(g.home, ".local", "share")), "rceguard", d.Default)
}

// outputDir stands in for a working directory that the server may not write. Each
// working directory gets its own, so that one project's servers cannot read another's.
func (g *granter) outputDir(d *DataFile) error {
	if d == nil || g.home == "" || isEmptied(g.p.Writable) || g.writable(g.Dir) || slices.Contains(g.p.Bundles, "project") {
		return nil
	}
	if _, named := g.variable(d.Variable); named {
		return nil
	}
	sum := sha256.Sum256([]byte(g.Dir))
	dir := filepath.Join(g.defaultOf(d), fmt.Sprintf("%x", sum[:5]))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		g.say("found no place for the files that the server saves, so they are lost when it ends: %v", err)
		return nil
	}
	if g.write(dir) || g.writable(dir) {
		g.env(d.Variable + "=" + dir)
		g.say("grants --write %s, for the files that the server saves", dir)
	}
	return nil
}

func (g *granter) dataFile(d *DataFile) error {
	if d == nil {
		return nil
	}
	file, _ := g.variable(d.Variable)
	if file == "" {
		file = cmp.Or(os.Getenv(d.Variable), g.defaultOf(d))
		g.p.Env = slices.DeleteFunc(slices.Clone(g.p.Env), func(entry string) bool { return strings.TrimSuffix(entry, "=") == d.Variable })
		g.env(d.Variable + "=" + file)
	}
	dir := filepath.Dir(file)
	if !filepath.IsAbs(file) {
		return fmt.Errorf("%s must be an absolute path, since the server cannot write beside its own code", d.Variable)
	}
	if g.writable(dir) {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// A server saves by renaming a temporary file, so it needs the directory.
	if !HoldsOnly(dir, filepath.Base(file)) {
		g.say("does not grant %s, which holds other files; give %s a directory of its own, or add --write", dir, d.Variable)
	} else if g.write(dir) {
		g.say("grants --write %s", dir)
	}
	return nil
}

// HoldsOnly reports whether dir holds nothing but the file called name, and its
// journals and temporary copies, whose names start with that name.
func HoldsOnly(dir, name string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !strings.HasPrefix(e.Name(), name) })
}
