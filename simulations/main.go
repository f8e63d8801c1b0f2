// Command simulations answers "what would my pool do?" for a scenario file.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/simulations/internal/model"
	"github.com/moyai-net/moyai/simulations/internal/nodes"
	"github.com/moyai-net/moyai/simulations/internal/outcome"
	"github.com/moyai-net/moyai/simulations/internal/report"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

const (
	maxSeeds = 1000
	maxCores = 100_000
)

const (
	modelEngine = "model"
	nodesEngine = "nodes"
	bothEngines = "both"
)

type options struct {
	engine, out string
	seed        uint64
	seeds       int
	baselines   bool
	cores       []int
}

// simulation is one use of the command.
type simulation struct {
	options
	stdout, stderr io.Writer
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process
	s := simulation{stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(s.main(ctx, os.Args[1:]))
}

var errUnfinished = errors.New("not every job ended with the right files")

// main returns the exit status.
func (s *simulation) main(ctx context.Context, args []string) int {
	status := 2
	cmd := &cobra.Command{
		Use:   "simulations SCENARIO.yaml",
		Short: "Simulate a job on a pool of peers that come and go",
		Long: `Simulate a job on a pool of peers that come and go. docs/simulations.md describes the file.

The summary goes to stdout, and CSV files and plots to a folder. The exit status
is 0 if every job ended with the right files, 1 if not, and 2 for bad usage or a
bad scenario.`,
		Example: `  go run ./simulations simulations/scenarios/office.yaml --baselines
  go run ./simulations simulations/scenarios/homes.yaml --engine both`,
		Args: session.Args("SCENARIO.yaml"), SilenceErrors: true, SilenceUsage: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			described, err := s.prepare(args[0], cmd.Flags().Changed("seed"))
			if err != nil {
				return err
			}
			status = 1
			return s.run(ctx, described)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&s.engine, "engine", modelEngine, "model (the scheduler among modelled peers), nodes (real nodes in virtual time) or both")
	flags.IntVar(&s.seeds, "seeds", 1, "run `N` seeds, counting up from the first, and report the median run")
	flags.Uint64Var(&s.seed, "seed", 0, "the first `SEED` (default: the scenario's, or 1)")
	flags.BoolVar(&s.baselines, "baselines", false, "also model all data through a master, no replication, no checkpoints, and random and first-free placement")
	flags.IntSliceVar(&s.cores, "cores", nil, "also model the speed-up on steady pools of `N,N,...` cores")
	flags.StringVar(&s.out, "out", "", "the `DIR` for CSV files and plots (default: SCENARIO-results)")
	cmd.SetArgs(args)
	cmd.SetOut(s.stdout)
	err := cmd.Execute()
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		err, status = errors.New("interrupted"), 130
	}
	fmt.Fprintln(s.stderr, err)
	return status
}

// prepare finds what it can of the mistakes, before any time is spent.
func (s *simulation) prepare(path string, seeded bool) (*scenario.Scenario, error) {
	switch {
	case !slices.Contains([]string{modelEngine, nodesEngine, bothEngines}, s.engine):
		return nil, fmt.Errorf("--engine is %q: use model, nodes or both", s.engine)
	case s.seeds < 1 || s.seeds > maxSeeds:
		return nil, fmt.Errorf("--seeds is %d: give a number from 1 to %d", s.seeds, maxSeeds)
	case slices.ContainsFunc(s.cores, func(cores int) bool { return cores < 1 || cores > maxCores }):
		return nil, fmt.Errorf("--cores takes numbers from 1 to %d", maxCores)
	case s.engine == nodesEngine && (s.baselines || len(s.cores) > 0):
		return nil, errors.New("--baselines and --cores run on the model: use --engine model or both")
	}
	described, err := scenario.Load(path)
	if err != nil {
		return nil, err
	}
	if !seeded {
		s.seed = described.Seed
	}
	if s.engine != modelEngine {
		if err := nodes.Check(described.Draw(s.seed)); err != nil {
			return nil, fmt.Errorf("%w; use --engine model", err)
		}
	}
	if s.out == "" {
		s.out = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) + "-results"
	}
	return described, os.MkdirAll(s.out, 0o755)
}

func (s *simulation) variants(described *scenario.Scenario) []report.Variant {
	var variants []report.Variant
	if s.engine != nodesEngine {
		variants = append(variants, report.Variant{Engine: modelEngine, Policy: outcome.Moyai})
	}
	if s.engine != modelEngine {
		variants = append(variants, report.Variant{Engine: nodesEngine, Policy: outcome.Moyai})
	}
	if s.baselines {
		for _, policy := range outcome.Baselines(described) {
			variants = append(variants, report.Variant{Engine: modelEngine, Policy: policy})
		}
	}
	for _, cores := range slices.Compact(slices.Sorted(slices.Values(s.cores))) {
		variants = append(variants, report.Variant{Engine: modelEngine, Policy: outcome.Moyai, Cores: cores})
	}
	return variants
}

func (s *simulation) run(ctx context.Context, described *scenario.Scenario) error {
	r := report.Report{Scenario: described, Variants: s.variants(described)}
	var verdict error
	for i := range r.Variants {
		v := &r.Variants[i]
		for n := range uint64(s.seeds) {
			trial, err := s.try(ctx, described, v, s.seed+n)
			if err != nil {
				return err
			}
			if v.Trials = append(v.Trials, trial); trial.Problem != "" {
				verdict = errUnfinished
			}
			fmt.Fprintf(s.stderr, "%s, seed %d: %s\n", v.Name(), trial.Seed, trial.Verdict())
		}
	}
	if err := errors.Join(r.Summarise(s.stdout), r.Save(s.out)); err != nil {
		return err
	}
	fmt.Fprintln(s.stderr, "CSV files and plots are in", s.out)
	return verdict
}

func (s *simulation) try(ctx context.Context, described *scenario.Scenario, v *report.Variant, seed uint64) (trial report.Trial, err error) {
	if v.Cores > 0 {
		described = described.Steady(v.Cores)
	}
	w := described.Draw(seed)
	trial = report.Trial{Seed: seed, Work: w.Work(), Bound: w.Bound()}
	if v.Engine == nodesEngine {
		trial.Run, err = nodes.Run(ctx, w, func(now outcome.Sample) {
			fmt.Fprintf(s.stderr, "  at %.0f s, %d peers are on and %d of %d tasks are done\n", now.At.Seconds(), now.Peers, now.Done, w.Tasks())
		})
	} else {
		trial.Run, err = model.Run(ctx, w, v.Policy)
	}
	return trial, err
}
