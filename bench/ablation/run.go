//go:build linux

package ablation

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/rceguard/rceguard/bench/corpus"
	"github.com/rceguard/rceguard/bench/guard"
	"github.com/rceguard/rceguard/bench/world"
	"github.com/rceguard/rceguard/internal/test/testenv/guest"
)

// Select returns the cases whose "category/server/name" matches pattern.
func Select(pattern string) ([]corpus.Case, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	cases := slices.DeleteFunc(corpus.Cases(), func(c corpus.Case) bool { return !re.MatchString(c.Category + "/" + c.Server + "/" + c.Name) })
	if len(cases) == 0 {
		return nil, fmt.Errorf("no case matches %q", pattern)
	}
	return cases, nil
}

// Run tries the cases that match pattern under config, in a world of its own.
// It calls progress after each.
func Run(ctx context.Context, stage string, config guard.Config, pattern string, progress func(Outcome)) ([]Outcome, error) {
	out := &outcomeWriter{progress: progress}
	var err error
	if config.Guest {
		machine := guest.Config{Files: guestFiles(stage), Echo: out}
		_, err = guest.Boot(ctx, machine, filepath.Join(stage, "bin/bench"), "launch", stage, config.Name, pattern)
	} else {
		err = Launch(ctx, stage, config, pattern, out)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", config.Name, err, out.other)
	}
	return out.outcomes, nil
}

// Launch makes a world on this kernel and runs [Inside] in it.
func Launch(ctx context.Context, stage string, config guard.Config, pattern string, out io.Writer) error {
	if guest.Inside() {
		const mountPoints = "mkdir -p /srv /home /root /run /var/tmp /dev/shm /dev/pts /etc/opt; " +
			"cd /etc; touch resolv.conf hosts nsswitch.conf passwd"
		if err := exec.CommandContext(ctx, "sh", "-ec", mountPoints).Run(); err != nil {
			return fmt.Errorf("make the guest's mount points: %w", err)
		}
	}
	cmd := exec.CommandContext(ctx, filepath.Join(stage, "bin/bench"), "inside", config.Name, pattern)
	cmd.Stdout, cmd.Stderr = out, out
	return world.Run(cmd, stage, config.World)
}

// Inside is the main function of a world. It prints a line of JSON for each case.
func Inside(config guard.Config, pattern string) error {
	cases, err := Select(pattern)
	if err != nil {
		return err
	}
	w, err := world.Enter()
	if err != nil {
		return err
	}
	out := json.NewEncoder(os.Stdout)
	Try(w, config, cases, func(o Outcome) { _ = out.Encode(o) })
	return nil
}

// guestFiles lists what the servers and the world need in the emulated machine.
func guestFiles(stage string) []string {
	files, _ := filepath.Glob("/usr/lib/python3.*")
	files = append(files, stage, "/usr/bin/python3", "/bin/sh", "/usr/lib/git-core/git-remote-http")
	for _, name := range []string{"node", "git", "ip", "cat", "find", "grep", "head", "id", "ls", "sort", "tail", "touch", "wc"} {
		if path, err := exec.LookPath(name); err == nil {
			files = append(files, path)
		}
	}
	return files
}

// An outcomeWriter parses what [Inside] prints.
type outcomeWriter struct {
	progress       func(Outcome)
	outcomes       []Outcome
	partial, other []byte
}

func (w *outcomeWriter) Write(p []byte) (int, error) {
	w.partial = append(w.partial, p...)
	for {
		line, rest, whole := bytes.Cut(w.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		var o Outcome
		if json.Unmarshal(line, &o) == nil {
			w.outcomes = append(w.outcomes, o)
			w.progress(o)
		} else {
			w.other = append(append(w.other, line...), '\n')
		}
		w.partial = rest
	}
}
