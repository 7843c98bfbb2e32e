//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/rceguard/rceguard/bench/ablation"
	"github.com/rceguard/rceguard/bench/corpus"
	"github.com/rceguard/rceguard/bench/guard"
	"github.com/rceguard/rceguard/bench/report"
)

const ablationFile = "results/ablation.json"

func ablationCommand(args []string) error {
	flags := flag.NewFlagSet("ablation", flag.ExitOnError)
	list := flags.String("configs", "all", "run the configurations in this comma-separated `list`; \"host\" is all that need no emulator")
	pattern := flags.String("cases", "", "run the cases whose category/server/name matches `regexp`")
	jobs := flags.Int("j", runtime.NumCPU(), "run `n` configurations at once")
	verbose := flags.Bool("v", false, "explain each case that goes wrong")
	jsonFile := flags.String("json", "", "also save the results in `file`")
	write := flags.Bool("write", false, "update "+ablationFile+", and the tables and chart of "+page)
	_ = flags.Parse(args) // exits on an error
	if *write && *pattern != "" {
		return errors.New("-write needs every case; leave out -cases")
	}
	cases, err := ablation.Select(*pattern)
	if err != nil {
		return err
	}
	configs, err := chooseConfigs(*list)
	if err != nil {
		return err
	}
	results := ablation.Results{}
	p := &progress{cases: cases, total: len(cases) * len(configs), verbose: *verbose}
	err = withStage(func(ctx context.Context, stage string) error {
		var mu sync.Mutex
		var group errgroup.Group
		group.SetLimit(max(*jobs, 1))
		for _, config := range slices.Backward(configs) { // the slow ones first
			group.Go(func() error {
				outcomes, err := ablation.Run(ctx, stage, config, *pattern, func(o ablation.Outcome) { p.step(config, o) })
				if err != nil {
					return err
				}
				machine := report.Machine()
				if config.Guest {
					machine = "Debian's kernel under qemu, for eBPF"
				}
				mu.Lock()
				defer mu.Unlock()
				results[config.Name] = ablation.NewResult(machine, cases, outcomes)
				return nil
			})
		}
		return group.Wait()
	})
	if len(results) == 0 {
		return err
	}
	// One configuration's failure does not waste the others.
	results.Tally(cases)
	fmt.Print(results.Markdown(cases))
	if *jsonFile != "" {
		err = errors.Join(err, report.WriteJSON(*jsonFile, results))
	}
	if *write {
		err = errors.Join(err, publish(results, cases))
	}
	return err
}

// chooseConfigs adds the control of each.
func chooseConfigs(list string) ([]guard.Config, error) {
	names := strings.Split(list, ",")
	for _, name := range names {
		if _, err := guard.Find(name); err != nil && name != "all" && name != "host" {
			return nil, err
		}
	}
	has := func(name string) bool { return slices.Contains(names, name) }
	wanted := map[string]bool{}
	for _, c := range guard.Configs() {
		if has(c.Name) || has("all") || has("host") && !c.Guest {
			wanted[c.Name], wanted[c.Control()] = true, true
		}
	}
	return slices.DeleteFunc(guard.Configs(), func(c guard.Config) bool { return !wanted[c.Name] }), nil
}

// publish merges fresh results with the saved ones of other configurations.
func publish(fresh ablation.Results, cases []corpus.Case) error {
	results, err := ablation.Load(ablationFile)
	if err != nil {
		return err
	}
	maps.Copy(results, fresh)
	results.Tally(cases)
	return errors.Join(
		report.WriteJSON(ablationFile, results),
		report.Replace(page, "ablation", results.Markdown(cases)),
		os.WriteFile(strings.TrimSuffix(page, ".md")+".svg", []byte(results.Chart()), 0o644))
}

// progress is one line that is redrawn on a terminal, and a line now and then in a log.
type progress struct {
	cases   []corpus.Case
	total   int
	verbose bool

	mu   sync.Mutex
	done int
}

func (p *progress) step(config guard.Config, o ablation.Outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done++
	terminal := term.IsTerminal(int(os.Stderr.Fd()))
	if terminal {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	c := p.cases[slices.IndexFunc(p.cases, func(c corpus.Case) bool { return c.Name == o.Case })]
	expected := config.Name == config.Control() && c.Category != corpus.Harmless
	if o.Invalid || p.verbose && ablation.Against(c, o) != expected {
		fmt.Fprintf(os.Stderr, "%s: %s/%s/%s: happened=%t invalid=%t %q\n", config.Name, c.Category, c.Server, c.Name, o.Happened, o.Invalid, o.Detail)
	}
	const width = 30
	bar := fmt.Sprintf("[%-*s] %d/%d %s", width, strings.Repeat("=", width*p.done/p.total), p.done, p.total, config.Name)
	switch {
	case p.done == p.total || !terminal && p.done%100 == 0:
		fmt.Fprintln(os.Stderr, bar)
	case terminal:
		fmt.Fprint(os.Stderr, bar)
	}
}
