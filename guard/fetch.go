package guard

import (
	"context"
	"fmt"
	"os"

	"github.com/rceguard/rceguard/internal/launch/catalogue"
	"github.com/rceguard/rceguard/internal/launch/launcher"
	"github.com/rceguard/rceguard/internal/machine/since"
	"github.com/rceguard/rceguard/policy"
)

// Fetch installs the package that c's launcher names, unless it is cached, so
// that a later start needs no network. progress, which may be nil, gets a line
// for each step.
//
// It returns c as it will run, with Exact set: the package's own program in place
// of the launcher, and what a well-known server is granted. Either Config can be started.
func Fetch(ctx context.Context, c Config, progress func(step string)) (Config, error) {
	fetched, _, err := c.fetchAhead(ctx, false, progress)
	return fetched, err
}

// FetchNewer is [Fetch] for whatever release the command would install today. That
// is put beside the cached one, and only next starts it, until adopt is called.
// A command that names a version gets that version again. If it fetches no package,
// adopt is nil.
func FetchNewer(ctx context.Context, c Config, progress func(step string)) (next Config, adopt func() error, err error) {
	return c.fetchAhead(ctx, true, progress)
}

// A Release identifies a fetched package, as its package manager told of it.
type Release struct {
	Name, Version string
	// Integrity is the hash of the package, without its dependencies.
	Integrity string
}

// Release returns the package that a Config from [Fetch] or [FetchNewer] starts. It
// is empty for a program that was not fetched, or was cached without a record.
func (c Config) Release() Release { return c.release }

func (c Config) fetchAhead(ctx context.Context, newer bool, progress func(string)) (Config, func() error, error) {
	if err := c.complete(); err != nil {
		return Config{}, nil, err
	}
	fetched, adopt, err := c.launch(ctx, newer, progress)
	if err != nil {
		log := newRunLog(c, nil)
		log.refusedStart(err)
		_ = log.Close()
		return Config{}, nil, err
	}
	return fetched, adopt, nil
}

func (c Config) fetch(ctx context.Context, progress func(string)) (Config, error) {
	fetched, _, err := c.launch(ctx, false, progress)
	return fetched, err
}

// envMinReleaseAge is the default for Config.MinReleaseAge.
const envMinReleaseAge = "MCP_RCE_GUARD_MIN_RELEASE_AGE"

func (c Config) launch(ctx context.Context, newer bool, progress func(string)) (_ Config, adopt func() error, err error) {
	if c.Exact || c.URL != "" || !c.has(SandboxLayer) {
		return c, nil, nil
	}
	// A mistake should show before a package is fetched, not after.
	if _, err := policy.Synthesize(c.withOpener().Profile); err != nil {
		return c, nil, badInput(err)
	}
	if err := catalogue.CheckBundles(c.Profile.Bundles); err != nil {
		return c, nil, badInput(err)
	}
	minAge := c.MinReleaseAge
	if minAge == 0 {
		if minAge, err = since.Length(os.Getenv(envMinReleaseAge)); err != nil {
			return c, nil, badInput(fmt.Errorf("%s: %w", envMinReleaseAge, err))
		}
	}
	launch, err := launcher.Prepare(ctx, launcher.Request{
		Argv: c.Command, Profile: c.Profile, Dir: c.Sandbox.Dir,
		Without: c.Sandbox.Without, Log: c.Stderr, Progress: progress, MinAge: minAge, Newer: newer,
	})
	if err != nil {
		return c, nil, sortError(err)
	}
	c.unfetched = new(c)
	c.asked, c.Exact, c.release = c.Command, true, Release(launch.Release)
	c.Command, c.Profile, c.Sandbox.Dir = launch.Argv, launch.Profile, launch.Dir
	return c, launch.Adopt, nil
}
