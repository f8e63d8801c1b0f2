package web

import (
	"iter"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

// What a page shows of a job is bounded, whatever the job's size.
const (
	shownSteps   = 100
	shownResults = 12
	// shownFailures bounds the first failures, the steps' first, and the latest, each.
	shownFailures = 25
	shownTasks    = 10
)

// jobLine is a job in the list.
type jobLine struct {
	jobs.Summary
	Over bool `json:"over"`
	// Unwritten and WriteError are as in [registry.Status].
	Unwritten  int    `json:"unwritten,omitempty"`
	WriteError string `json:"write_error,omitempty"`
	// Settled jobs change no more.
	Settled bool `json:"settled"`
}

func lineOf(r *registry.Status) jobLine {
	return jobLine{Summary: r.Summary, Over: r.State != jobs.Waiting && r.State != jobs.Running,
		Unwritten: r.Unwritten, WriteError: r.WriteError, Settled: !r.Ended.IsZero() && r.Unwritten == 0 && r.WriteError == ""}
}

type jobView struct {
	jobLine
	// At is when the view was made, which is what the ages in it count from.
	At          time.Time         `json:"at"`
	Seconds     float64           `json:"seconds"`
	Coordinator string            `json:"coordinator"`
	Total       jobs.StepProgress `json:"total"`
	Cancelled   int               `json:"cancelled"`
	Steps       []stepView        `json:"steps"`
	StepCount   int               `json:"step_count"`
	Timeline    timeline          `json:"timeline"`
	Failures    []jobs.TaskReport `json:"failures,omitempty"`
	// Finished are the first tasks that are done.
	Finished    []jobs.TaskReport `json:"finished,omitempty"`
	Checkpoints registry.Savings  `json:"checkpoints,omitzero"`
	Holds       []holdView        `json:"holds,omitempty"`
	HoldCount   int               `json:"hold_count"`
	Results     []string          `json:"results,omitempty"`
	ResultCount int               `json:"result_count"`
}

type stepView struct {
	jobs.StepProgress
	// After holds places among the steps that are shown.
	After []int `json:"after"`
}

// Tasks lists those of a job's tasks that match.
type Tasks func(registry.Query) iter.Seq2[jobs.TaskReport, error]

func viewOf(r *registry.Status, now time.Time, tasks Tasks) (jobView, error) {
	view := jobView{
		jobLine: lineOf(r), At: now, Coordinator: r.Coordinator, Seconds: r.Took(now).Seconds(), Total: jobs.StepProgress{Planned: true}, Cancelled: r.Cancelled,
		Steps: []stepView{}, StepCount: len(r.Steps), ResultCount: r.FileCounts[registry.Result],
	}
	for _, file := range r.Files {
		if file.Fate == registry.Result && len(view.Results) < shownResults {
			view.Results = append(view.Results, file.Path)
		}
	}
	places := map[string]int{}
	for i, step := range r.Steps {
		places[step.Name] = i
		total := &view.Total
		total.Planned = total.Planned && step.Planned
		total.Total += step.Total
		total.Running += step.Running
		total.Done += step.Done
		total.Cached += step.Cached
		total.Failed += step.Failed
		total.Skipped += step.Skipped
		total.Bytes += step.Bytes
	}
	for _, step := range r.Steps[:min(len(r.Steps), shownSteps)] {
		shown := stepView{step, []int{}}
		for _, name := range r.After[step.Name] {
			if place, ok := places[name]; ok && place < shownSteps {
				shown.After = append(shown.After, place)
			}
		}
		view.Steps = append(view.Steps, shown)
	}
	if view.Total.Failed > 0 {
		var err error
		if view.Failures, err = pickFailures(tasks(registry.Query{State: jobs.Failed})); err != nil {
			return view, err
		}
	}
	sketch := sketch{steps: places, now: now, byPeer: map[string][]bar{}, lost: map[string]int{}}
	for task, err := range tasks(registry.Query{Brief: true}) {
		if err != nil {
			return view, err
		}
		if task.State == jobs.Done && len(view.Finished) < shownTasks {
			view.Finished = append(view.Finished, task)
		}
		sketch.add(task)
		view.Checkpoints.Add(task, now)
	}
	view.Timeline = sketch.timeline()
	return view, nil
}

// pickFailures returns the latest first. Among many it keeps the first ones, each step's
// first, and the latest, since the failure that halts a job is among its last.
func pickFailures(failed iter.Seq2[jobs.TaskReport, error]) ([]jobs.TaskReport, error) {
	ended := func(t jobs.TaskReport) time.Time {
		return t.Started.Add(time.Duration(t.Seconds * float64(time.Second)))
	}
	latestFirst := func(a, b jobs.TaskReport) int { return ended(b).Compare(ended(a)) }
	var first, latest []jobs.TaskReport
	for task, err := range failed {
		switch n := len(first); {
		case err != nil:
			return nil, err
		case n < shownFailures, n < 2*shownFailures && first[n-1].Step != task.Step:
			first = append(first, task)
		default:
			at, _ := slices.BinarySearchFunc(latest, task, latestFirst)
			latest = slices.Insert(latest, at, task)[:min(len(latest)+1, shownFailures)]
		}
	}
	return slices.SortedStableFunc(slices.Values(append(first, latest...)), latestFirst), nil
}
