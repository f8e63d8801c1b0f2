// Package report turns runs into a summary, CSV files and plots.
package report

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/simulations/internal/outcome"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

// Report holds all runs of one scenario. Its first variant is not a steady one.
type Report struct {
	Scenario *scenario.Scenario
	Variants []Variant
}

// Variant is one way to run the scenario, with a trial for each seed.
type Variant struct {
	Engine string
	Policy outcome.Policy
	// Cores is the size of a steady pool that stands in for the scenario's, or 0.
	Cores  int
	Trials []Trial
}

// Trial is a run, with the work and the bound of its world.
type Trial struct {
	*outcome.Run
	Seed  uint64
	Work  float64
	Bound time.Duration
}

// Name tells the variant from the others.
func (v Variant) Name() string {
	switch {
	case v.Cores > 0:
		return terminal.Count(v.Cores, "steady core")
	case v.Policy != outcome.Moyai:
		return string(v.Policy) + " baseline"
	}
	return v.Engine
}

// byFinish puts the runs that did not end well last.
func (v Variant) byFinish() []Trial {
	return slices.SortedStableFunc(slices.Values(v.Trials), func(a, b Trial) int {
		return cmp.Or(cmp.Compare(a.Problem, b.Problem), cmp.Compare(a.End().At, b.End().At))
	})
}

// median is the later of the middle two, if there are two.
func (v Variant) median() Trial { return v.byFinish()[len(v.Trials)/2] }

// Verdict says how the run ended.
func (t Trial) Verdict() string {
	if t.Problem != "" {
		return fmt.Sprintf("stopped after %s with %s done: %s", seconds(t.End().At), terminal.Count(t.End().Done, "task"), terminal.Clean(t.Problem))
	}
	return "ended after " + seconds(t.End().At)
}

func (t Trial) finish() string {
	if t.Problem != "" {
		return "unfinished"
	}
	return seconds(t.End().At)
}

func (t Trial) speedUp() float64 { return t.Work / t.End().At.Seconds() }

func seconds(d time.Duration) string {
	if d < 1000*time.Second {
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return humanize.Comma(int64(math.Round(d.Seconds()))) + " s"
}

// Summarise writes a line for each variant's median run.
func (r Report) Summarise(to io.Writer) error {
	peers := 0
	for _, g := range r.Scenario.Groups {
		peers += g.Count
	}
	var text bytes.Buffer
	fmt.Fprintf(&text, "%s: %s, %s, the median of %s\n\n", terminal.Clean(r.Scenario.Name), terminal.Count(peers, "peer"),
		terminal.Count(r.Scenario.Tasks(), "task"), terminal.Count(len(r.Variants[0].Trials), "seed"))
	times := [][]string{{"", "finish", "range", "bound", "speed-up", "work repeated"}}
	moved := [][]string{slices.Concat([]string{"bytes moved"}, pathNames(""), []string{"intermediates via submitter"})}
	saved := [][]string{nil, {"checkpoints", "saved", "resumed from", "bytes moved"}}
	for _, v := range r.Variants {
		t, sorted := v.median(), v.byFinish()
		row := []string{v.Name(), t.finish(), sorted[0].finish() + " to " + sorted[len(sorted)-1].finish(), seconds(t.Bound), "-", "-"}
		if len(sorted) == 1 {
			row[2] = "-"
		}
		if t.Problem == "" {
			row[4], row[5] = fmt.Sprintf("%.1f", t.speedUp()), fmt.Sprintf("%.1f%%", 100*max(t.End().Spent()/t.Work-1, 0))
		}
		times, row = append(times, row), []string{v.Name()}
		for _, bytes := range t.End().Bytes {
			row = append(row, terminal.Bytes(bytes))
		}
		share := "-"
		if t.Intermediate > 0 {
			share = fmt.Sprintf("%.2f%%", 100*float64(t.ViaSubmitter)/float64(t.Intermediate))
		}
		moved = append(moved, append(row, share))
		row = []string{v.Name(), humanize.Comma(int64(t.Saved)), humanize.Comma(int64(t.Resumed)), "-"}
		if t.CheckpointBytes > 0 {
			row[3] = terminal.Bytes(t.CheckpointBytes)
		}
		saved = append(saved, row)
	}
	if !r.Scenario.HasCheckpoints() {
		saved = nil
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range slices.Concat(times, [][]string{nil}, moved, saved, r.sharing()) {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := text.WriteTo(to)
	return err
}

func pathNames(suffix string) []string {
	var names []string
	for path := range outcome.Paths {
		names = append(names, path.String()+suffix)
	}
	return names
}

// Save writes the CSV files and the plots into a folder.
func (r Report) Save(dir string) error {
	key := []string{"engine", "policy", "steady_cores", "seed"}
	sample := slices.Concat([]string{"seconds", "peers", "slots", "running", "done"}, pathNames("_bytes"))
	runs := [][]string{slices.Concat(key, sample, []string{"bound_seconds", "work_core_seconds", "spent_core_seconds",
		"tasks_started", "intermediate_bytes", "intermediate_bytes_via_submitter", "problem", "checkpoints_saved", "tasks_resumed", "checkpoint_bytes"})}
	timeline := [][]string{slices.Concat(key, sample, []string{"useful_core_seconds", "repeated_core_seconds"})}
	for _, v := range r.Variants {
		for _, t := range v.Trials {
			key := []string{v.Engine, string(v.Policy), strconv.Itoa(v.Cores), strconv.FormatUint(t.Seed, 10)}
			intermediates := []string{"", ""}
			if t.Intermediate > 0 {
				intermediates = []string{whole(t.Intermediate), whole(t.ViaSubmitter)}
			}
			checkpoints := []string{whole(t.Saved), whole(t.Resumed), ""}
			if t.CheckpointBytes > 0 {
				checkpoints[2] = whole(t.CheckpointBytes)
			}
			runs = append(runs, slices.Concat(key, cells(t.End()),
				[]string{decimal(t.Bound.Seconds()), decimal(t.Work), decimal(t.End().Spent()), whole(t.Started)}, intermediates, []string{t.Problem}, checkpoints))
			for _, s := range t.Timeline {
				timeline = append(timeline, slices.Concat(key, cells(s), []string{decimal(s.Useful), decimal(s.Repeated)}))
			}
		}
	}
	return errors.Join(writeCSV(filepath.Join(dir, "runs.csv"), runs), writeCSV(filepath.Join(dir, "timeline.csv"), timeline), r.plot(dir))
}

func whole[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }
func decimal(x float64) string        { return strconv.FormatFloat(x, 'f', 3, 64) }

func cells(s outcome.Sample) []string {
	row := []string{decimal(s.At.Seconds()), whole(s.Peers), whole(s.Slots), whole(s.Running), whole(s.Done)}
	for _, bytes := range s.Bytes {
		row = append(row, whole(bytes))
	}
	return row
}

func writeCSV(path string, rows [][]string) error {
	var text bytes.Buffer
	if err := csv.NewWriter(&text).WriteAll(rows); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}
