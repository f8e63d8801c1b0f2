package web

import (
	"iter"
	"time"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

// What a page shows of a job is bounded, whatever the job's size.
const (
	shownSteps    = 100
	shownFailures = 50
	shownResults  = 12
	shownHolds    = 10
)

type jobView struct {
	jobs.Summary
	Over        bool              `json:"over"`
	Seconds     float64           `json:"seconds"`
	Coordinator string            `json:"coordinator"`
	Total       jobs.StepProgress `json:"total"`
	Steps       []stepView        `json:"steps"`
	StepCount   int               `json:"step_count"`
	Timeline    timeline          `json:"timeline"`
	Failures    []jobs.TaskReport `json:"failures,omitempty"`
	Checkpoints registry.Savings  `json:"checkpoints,omitzero"`
	Holds       []jobs.Hold       `json:"holds,omitempty"`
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
	if !r.Ended.IsZero() {
		now = r.Ended
	}
	view := jobView{
		Summary: r.Summary, Over: r.State != jobs.Waiting && r.State != jobs.Running, Coordinator: r.Coordinator,
		Seconds: max(0, now.Sub(r.Submitted).Seconds()), Total: jobs.StepProgress{Planned: true},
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
		for task, err := range tasks(registry.Query{State: jobs.Failed}) {
			if err != nil {
				return view, err
			}
			if view.Failures = append(view.Failures, task); len(view.Failures) == shownFailures {
				break
			}
		}
	}
	sketch := sketch{steps: places, now: now, byPeer: map[string][]bar{}}
	for task, err := range tasks(registry.Query{Brief: true}) {
		if err != nil {
			return view, err
		}
		sketch.add(task)
		view.Checkpoints.Add(task, now)
	}
	view.Timeline = sketch.timeline()
	return view, nil
}
