package coordinator

import (
	"slices"
	"sync"
	"time"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/results"
	"github.com/moyai-net/moyai/jobs"
)

// maxNotices bounds the notices that a job keeps for its watchers.
const maxNotices = 1000

// Feed holds what has happened in a job, for any number of watchers to read
// at their own pace.
type Feed struct {
	mu      sync.Mutex
	view    View
	changed chan struct{}

	followers map[chan<- Glimpse]struct{}
	// newcomer is set if a follower has come since peeked, when workers were last asked.
	newcomer bool
	peeked   time.Time
}

// View is a feed's state at one moment. Ended and Notices only ever grow.
type View struct {
	Ended    []Ended
	Notices  []string
	Progress []jobs.StepProgress
	// Outcome is set once the job has ended. Closed is set once nothing more
	// will happen, even if the coordinator stopped before that.
	Outcome *journal.Outcome
	Closed  bool
}

// Ended is a task that has ended, with its stdout in this peer's store.
type Ended struct {
	journal.Task
	// Results may be written at once, without waiting for the job's end.
	Results []results.Result
}

func newFeed() *Feed { return &Feed{followers: map[chan<- Glimpse]struct{}{}} }

// FeedOf returns a closed feed that replays an outcome.
func FeedOf(outcome *journal.Outcome) *Feed {
	view := View{Progress: outcome.Steps, Outcome: outcome, Closed: true}
	for _, t := range outcome.Tasks {
		if state := t.Report.State; state == jobs.Done || state == jobs.Failed || state == jobs.Skipped {
			view.Ended = append(view.Ended, Ended{Task: t})
		}
	}
	feed := newFeed()
	feed.view = view
	return feed
}

// View returns the current state, which must not be changed, and a channel
// that is closed when there is a newer one.
func (f *Feed) View() (View, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.changed == nil {
		f.changed = make(chan struct{})
	}
	return f.view, f.changed
}

// Outcome returns how the job ended, or nil.
func (f *Feed) Outcome() *journal.Outcome {
	view, _ := f.View()
	return view.Outcome
}

func (f *Feed) update(change func(*View)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.view)
	if f.changed != nil {
		close(f.changed)
		f.changed = nil
	}
}

func (f *Feed) add(ended Ended) {
	f.update(func(v *View) { v.Ended = append(v.Ended, ended) })
}

func (f *Feed) notice(text string) {
	f.update(func(v *View) {
		if len(v.Notices) < maxNotices {
			v.Notices = append(v.Notices, text)
		}
	})
}

func (f *Feed) setProgress(progress []jobs.StepProgress) {
	if view, _ := f.View(); !slices.Equal(view.Progress, progress) {
		f.update(func(v *View) { v.Progress = progress })
	}
}

func (f *Feed) finish(outcome *journal.Outcome) {
	f.update(func(v *View) { v.Progress, v.Outcome, v.Closed = outcome.Steps, outcome, true })
}

func (f *Feed) close() {
	f.update(func(v *View) { v.Closed = true })
}
