package registry

import (
	"slices"
	"time"

	"github.com/moyai-net/moyai/jobs"
)

// shownSavings bounds [Savings.First].
const shownSavings = 20

// Savings gathers, from a job's tasks, what a person wants to know of their checkpoints.
type Savings struct {
	// First has the tasks that are not done before those that are.
	First []Saving `json:"first"`
	Count int      `json:"count"`
}

// Saving is a task that has a checkpoint, or went on from one.
type Saving struct {
	Step  string     `json:"step"`
	Item  string     `json:"item"`
	State jobs.State `json:"state"`
	// Seconds is the work in its last checkpoint, and Age how many seconds old that is. Both are 0 if it has none.
	Seconds     float64      `json:"seconds"`
	Age         float64      `json:"age"`
	Resumptions []Resumption `json:"resumptions,omitempty"`
}

// Resumption is a run that started from a checkpoint with so many seconds of work in it.
type Resumption struct {
	Peer    string  `json:"peer"`
	Seconds float64 `json:"seconds"`
}

// Add looks at the next task.
func (s *Savings) Add(task jobs.TaskReport, now time.Time) {
	row := Saving{Step: task.Step, Item: task.Item, State: task.State}
	if task.EarlierAttempts != nil {
		for _, a := range *task.EarlierAttempts {
			if a.ResumedSeconds > 0 {
				row.Resumptions = append(row.Resumptions, Resumption{a.Peer, a.ResumedSeconds})
			}
		}
	}
	if task.ResumedSeconds > 0 && !task.Cached {
		row.Resumptions = append(row.Resumptions, Resumption{task.Peer, task.ResumedSeconds})
	}
	if !task.Checkpointed.IsZero() {
		row.Seconds, row.Age = task.CheckpointSeconds, max(now.Sub(task.Checkpointed), 0).Seconds()
	} else if row.Resumptions == nil {
		return
	}
	at := slices.IndexFunc(s.First, func(other Saving) bool { return other.State == jobs.Done && row.State != jobs.Done })
	if at < 0 {
		at = len(s.First)
	}
	s.First = slices.Insert(s.First, at, row)
	s.First, s.Count = s.First[:min(len(s.First), shownSavings)], s.Count+1
}
