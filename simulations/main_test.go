package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"image/png"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
)

const asCommand = "MOYAI_TEST_AS_SIMULATIONS"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

type ending struct {
	status              int
	stdout, stderr, dir string
}

// simulate runs the command, in a new folder, on a scenario with this text.
func simulate(t *testing.T, text string, args ...string) ending {
	t.Helper()
	dir := t.TempDir()
	Write(t, filepath.Join(dir, "pool.yaml"), text)
	self, err := os.Executable()
	Must(t, err)
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), self, append([]string{"pool.yaml"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	cmd.Env = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return ending{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String(), filepath.Join(dir, "pool-results")}
}

func (e ending) expect(t *testing.T, status int, words string) {
	t.Helper()
	if e.status != status || !strings.Contains(e.stdout+e.stderr, words) {
		t.Fatalf("want status %d and %q, got %d:\n%s%s", status, words, e.status, e.stdout, e.stderr)
	}
}

// column returns the numbers under a name in one of the CSV files.
func (e ending) column(t *testing.T, file, name string) (numbers []float64) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(e.dir, file))
	Must(t, err)
	rows, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
	Must(t, err)
	for _, row := range rows[1:] {
		number, err := strconv.ParseFloat(row[slices.Index(rows[0], name)], 64)
		Must(t, err)
		numbers = append(numbers, number)
	}
	return numbers
}

const small = `
peers: [{count: 4, scattered: true}]
steps:
  - {tasks: 12, time: {distribution: exponential, mean: 10s}, output: 1M}
  - {tasks: 2, time: 1s, output: 1M}
`

func TestSummaryTablesAndPlots(t *testing.T) {
	e := simulate(t, small, "--seed", "7", "--seeds", "3", "--baselines", "--cores", "2,1")
	e.expect(t, 0, "pool: 4 peers, 14 tasks, the median of 3 seeds")
	seeds, ends := e.column(t, "runs.csv", "seed"), e.column(t, "runs.csv", "seconds")
	if !slices.Equal(seeds, slices.Repeat([]float64{7, 8, 9}, 7)) {
		t.Fatalf("the runs have the seeds %v", seeds)
	}
	sorted := slices.Sorted(slices.Values(ends[:3]))
	e.expect(t, 0, fmt.Sprintf("%.1f s   %.1f s to %.1f s", sorted[1], sorted[0], sorted[2]))
	if oneCore := ends[15]; oneCore < 122 || oneCore > 124 {
		t.Errorf("one core took %v s over 122 s of work", oneCore)
	}
	if done := e.column(t, "timeline.csv", "done"); done[0] != 0 || done[len(done)-1] != 14 {
		t.Errorf("the timeline runs from %v tasks to %v", done[0], done[len(done)-1])
	}
	if useful := e.column(t, "timeline.csv", "useful_core_seconds"); useful[0] != 0 || useful[len(useful)-1] != 122 {
		t.Errorf("the useful work runs from %v core-seconds to %v", useful[0], useful[len(useful)-1])
	}
	for _, name := range []string{"peers", "progress", "bytes", "work", "speedup"} {
		data, err := os.ReadFile(filepath.Join(e.dir, name+".png"))
		Must(t, err)
		_, err = png.DecodeConfig(bytes.NewReader(data))
		Must(t, err)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ text, args, words string }{
		{small + "sede: 3\n", "", `pool.yaml:6:1: unknown key "sede"`},
		{small, "--engine real", "use model, nodes or both"},
		{small, "--seeds 0", "from 1 to 1000"},
		{small, "--cores 4,0", "--cores takes"},
		{small, "--engine nodes --baselines", "run on the model"},
		{small, "other.yaml", "unexpected argument"},
		{small, "--out pool.yaml/x", "not a directory"},
		{small + "workers: 2\n", "--engine both", "takes 500 workers"},
		{small + "limit: 5s\n", "--engine nodes", "not on for long enough"},
		{"peers: {count: 2000}\nsteps: {time: 1s}", "--engine nodes", "at most 1000 peers"},
		{"peers: {count: 1}\nsteps: {time: 1s, output: 1T}", "--engine nodes", "8.0 GiB of files"},
		{"peers: {count: 1}\nsteps: {time: 1h, checkpoint: {every: 1s, size: 10M}}", "--engine nodes", "files and checkpoints"},
	} {
		simulate(t, c.text, strings.Fields(c.args)...).expect(t, 2, c.words)
	}
}

func TestAJobThatCannotEndIsReported(t *testing.T) {
	const stranded = "limit: 30s\npeers: {timeline: [{at: 0s, join: 1}, {at: 8s, crash: 1}, {at: 22s, join: 1}]}\nsteps: {time: 10s}"
	e := simulate(t, stranded, "--engine", "both")
	e.expect(t, 1, "model, seed 1: stopped after 30.0 s with 0 tasks done")
	e.expect(t, 1, "nodes, seed 1: stopped after 30.0 s with 0 tasks done")
	e.expect(t, 1, "unfinished")
}

func TestAnInterruptEndsTheRun(t *testing.T) {
	dir := t.TempDir()
	Write(t, filepath.Join(dir, "pool.yaml"), small)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s := simulation{stdout: t.Output(), stderr: t.Output()}
	if status := s.main(ctx, []string{filepath.Join(dir, "pool.yaml"), "--out", dir}); status != 130 {
		t.Errorf("the status is %d", status)
	}
}

// The status is 0 only if the real nodes gave the right files.
func TestTheEnginesAgree(t *testing.T) {
	for name, text := range map[string]string{
		"under churn": `
peers:
  - count: 6
    scattered: true
    firewalled: 50%
    timeline: [{at: 0s, join: 4}, {at: 7s, leave: 1, join: 1}, {at: 14s, crash: 1, join: 1}, {at: 28s, join: 1}]
steps:
  - {tasks: 60, time: 3s, input: 5K, output: 10K, copies: 2}
  - {tasks: 4, time: 1s, output: 5K, verify: 2}
`,
		"on thin links": `
links: {wan: 1 Mbit/s}
peers: {count: 2, firewalled: all}
steps:
  - {time: 1s, input: 1M, output: 200K}
  - {tasks: 4, time: 1s, output: 300K}
`,
	} {
		t.Run(name, func(t *testing.T) {
			e := simulate(t, text, "--engine", "both")
			e.expect(t, 0, "nodes, seed 1: ended")
			for _, measure := range []string{"seconds", "submitter_bytes", "done", "peers"} {
				got := e.column(t, "runs.csv", measure)
				if t.Log(measure, got); math.Abs(got[0]/got[1]-1) > 0.1 {
					t.Errorf("%s: the model gives %v, and real nodes %v", measure, got[0], got[1])
				}
			}
		})
	}
}

func TestTheEnginesAgreeOnCheckpoints(t *testing.T) {
	// Both tasks pass from each peer to the next.
	e := simulate(t, `
peers:
  - {slots: 2, timeline: [{at: 0s, join: 1}, {at: 19s, leave: 1}]}
  - {slots: 2, timeline: [{at: 5s, join: 1}, {at: 43s, crash: 1}]}
  - {slots: 2, timeline: {at: 25s, join: 1}}
steps: {tasks: 2, time: 60s, checkpoint: {every: 10s, size: 30K}}
`, "--engine", "both", "--baselines")
	e.expect(t, 0, "no-checkpoints baseline")
	seconds, spent, resumed := e.column(t, "runs.csv", "seconds"), e.column(t, "runs.csv", "spent_core_seconds"), e.column(t, "runs.csv", "tasks_resumed")
	for i, engine := range []string{modelEngine, nodesEngine} {
		// Only the crash loses work: 4 s of each task.
		if repeated := spent[i] - 2*60; repeated < 7 || repeated > 9 || resumed[i] != 4 || math.Abs(seconds[i]/seconds[0]-1) > 0.1 {
			t.Errorf("%s: %v runs resumed, %v s were repeated, and the job took %v s", engine, resumed[i], repeated, seconds[i])
		}
	}
}
