// Package marks remembers which confidential servers a client has used, and what
// each of its servers can reach. The client's gateways share it.
//
// Each fact is a small file that is written whole, so nothing here waits for a lock:
//
//	clients/CLIENT/marks/                exists once the client has a confidential server
//	clients/CLIENT/marks/DIGEST          a confidential server that it has used
//	clients/CLIENT/server-DIGEST-RANDOM  a server that started before then
//	clients/CLIENT/server-DIGEST         the latest start since then of the server of one name
//	clients/CLIENT/wrote-DIGEST          where a confidential server has been able to write
package marks

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rceguard/rceguard/internal/disk/state"
	"github.com/rceguard/rceguard/internal/pure/flows"
)

const formatVersion = 1

// keptFor is how long the marks of a process that cannot be seen are kept. It may
// live on in another pid namespace.
const keptFor = 30 * 24 * time.Hour

type record struct {
	Version int `json:"version"`
	flows.Server
}

// A Client is one gateway's hold on its client's marks.
type Client struct {
	dir, marks string
	own        string // ends the name of a file that is this gateway's alone
}

// Open returns the client of this name, or else this process. It writes nothing.
func Open(stateDir, name string) (*Client, error) {
	dir, err := state.DirAt(stateDir)
	if err != nil {
		return nil, err
	}
	if name == "" {
		name = Process(os.Getpid())
	}
	if pidOf(name) == 0 {
		name = digest(name)
	}
	dir = filepath.Join(dir, "clients", name)
	return &Client{dir, filepath.Join(dir, "marks"), "-" + rand.Text()}, nil
}

// Process returns the name of the client that is the process pid. A later process
// with that number has another.
func Process(pid int) string { return fmt.Sprintf("process-%d-%d", pid, startOf(pid)) }

func pidOf(name string) (pid int) {
	var start uint64
	if _, err := fmt.Sscanf(name, "process-%d-%d", &pid, &start); err != nil || name != fmt.Sprintf("process-%d-%d", pid, start) {
		return 0
	}
	return pid
}

func digest(name string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(name))) }

// Announce tells the client's other gateways what this one's server can reach. It
// takes the place of what was announced under that name before, except that the files
// of a confidential server stay confidential.
func (c *Client) Announce(s flows.Server) error {
	if s.Confidential {
		c.prune()
		if err := os.MkdirAll(c.marks, 0o700); err != nil {
			return err
		}
	}
	if s.Confidential && len(s.Writes) > 0 {
		wrote := flows.Server{Name: s.Name, Confidential: true, Writes: s.Writes}
		if err := write(filepath.Join(c.dir, "wrote-"+digest(fmt.Sprintf("%q %q", s.Name, s.Writes))), wrote); err != nil {
			return err
		}
	}
	name := "server-" + digest(s.Name)
	switch {
	case c.Watched():
		if err := write(filepath.Join(c.dir, name), s); err != nil {
			return err
		}
		c.remove(strings.HasPrefix, name+"-")
	case len(s.Reads)+len(s.Writes) > 0: // or else it shares nothing with them
		return write(filepath.Join(c.dir, name+c.own), s)
	}
	return nil
}

// Close withdraws the announcement, unless the client has a confidential server:
// the files that this one wrote or will read are still there.
func (c *Client) Close() {
	if !c.Watched() {
		c.remove(strings.HasSuffix, c.own)
		_ = os.Remove(c.dir) // fails while others are running
	}
}

// remove removes the announcements whose names have part. One that stays errs
// toward refusing.
func (c *Client) remove(has func(name, part string) bool, part string) {
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if has(entry.Name(), part) {
			_ = os.Remove(filepath.Join(c.dir, entry.Name()))
		}
	}
}

// Watched reports whether the client has, or may have, a confidential server.
func (c *Client) Watched() bool {
	_, err := os.Lstat(c.marks)
	return !errors.Is(err, fs.ErrNotExist)
}

// Servers returns what the client's servers announced.
func (c *Client) Servers() ([]flows.Server, error) { return read(c.dir) }

// Mark records that the client has used a confidential server.
func (c *Client) Mark(server string) error {
	return write(filepath.Join(c.marks, digest(server)), flows.Server{Name: server})
}

// Marks returns the confidential servers that the client has used, sorted.
func (c *Client) Marks() (names []string, err error) {
	servers, err := read(c.marks)
	for _, s := range servers {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return names, err
}

// Clear forgets the marks.
func (c *Client) Clear() error {
	names, err := c.Marks()
	for _, name := range names {
		err = errors.Join(err, os.Remove(filepath.Join(c.marks, digest(name))))
	}
	return err
}

// prune removes what processes that are long gone have left.
func (c *Client) prune() {
	parent := filepath.Dir(c.dir)
	entries, _ := os.ReadDir(parent) // what cannot be pruned stays
	for _, entry := range entries {
		info, err := entry.Info()
		if pid := pidOf(entry.Name()); err == nil && pid != 0 && time.Since(info.ModTime()) > keptFor && Process(pid) != entry.Name() {
			_ = os.RemoveAll(filepath.Join(parent, entry.Name()))
		}
	}
}

func write(path string, s flows.Server) (err error) {
	data, _ := json.Marshal(record{formatVersion, s}) // it holds only strings
	draft := filepath.Join(filepath.Dir(path), "."+rand.Text())
	// A gateway that is closing may remove the directory while it is empty.
	for range 5 {
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			err = os.WriteFile(draft, data, 0o600)
		}
		if err == nil {
			return os.Rename(draft, path)
		}
	}
	return err
}

func read(dir string) (servers []flows.Server, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		var r record
		path := filepath.Join(dir, entry.Name())
		data, err := os.ReadFile(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case json.Unmarshal(data, &r) != nil || r.Version != formatVersion:
			return nil, fmt.Errorf("%s is damaged, or is from a later release", path)
		default:
			servers = append(servers, r.Server)
		}
	}
	return servers, err
}
