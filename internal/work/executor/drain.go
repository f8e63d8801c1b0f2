package executor

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

const drainedByOwner = "drained by its owner"

var errDrained = errors.New("given back: the peer was drained")

// Of returns the executor of a *node.Node. Package node sets it, and so need not export what only the daemon uses.
var Of func(node any) *Executor

// Drainage says what stopping the peer now would lose.
type Drainage struct {
	// On is set from the start of a drain until it is undone.
	On    bool      `json:"on"`
	Tasks []Running `json:"tasks,omitempty"`
	// Suspended says why those stand still, if they do.
	Suspended string `json:"suspended,omitempty"`
	// Uncollected are jobs that have results here, and no coordinator that is known to be there to have them moved.
	Uncollected []Uncollected `json:"uncollected,omitempty"`
}

// Uncollected names such a job.
type Uncollected struct {
	Job       string `json:"job"`
	JobName   string `json:"job_name"`
	Submitter string `json:"submitter"`
}

// SetDraining stops or restarts the taking of tasks. Running ones go on, and the others go back.
func (e *Executor) SetDraining(on bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.drainAsked = time.Now(); e.draining == on {
		return
	}
	e.draining = on
	for _, s := range e.sessions() {
		e.tellBusy(s)
	}
	e.giveBack(errDrained, func(r *run) bool { return on && r.state != running })
}

// refusal says why no new task is taken, or is empty.
func (e *Executor) refusal() string {
	if e.draining && e.busy == "" {
		return drainedByOwner
	}
	return e.busy
}

func (e *Executor) tellBusy(s *session) {
	reason := e.refusal()
	if s.onHold {
		reason = cmp.Or(reason, changingLimits)
	}
	message := task.Up{Busy: &reason}
	for key, r := range s.runs {
		if e.busy != "" && r.state == running && !r.need.inGo() {
			message.Suspended = append(message.Suspended, key)
		}
	}
	s.send(message)
}

// Drainage says how far a drain has come.
func (e *Executor) Drainage() Drainage {
	e.mu.Lock()
	defer e.mu.Unlock()
	d := Drainage{On: e.draining, Suspended: e.busy}
	for _, r := range e.running {
		d.Tasks = append(d.Tasks, r.describe())
	}
	for _, j := range e.jobs {
		if e.isUncollected(j) {
			d.Uncollected = append(d.Uncollected, Uncollected{j.id, j.name, j.submitterName})
		}
	}
	slices.SortFunc(d.Uncollected, func(a, b Uncollected) int { return cmp.Compare(a.Job, b.Job) })
	return d
}

// isUncollected does not take an open stream for a coordinator, since that may have gone silent within its lease.
// It must have been heard since the drain was asked for, and since the job's last result.
func (e *Executor) isUncollected(j *job) bool {
	holds, since := len(j.held)+len(j.resultOf) > 0, e.drainAsked
	for _, res := range j.resultOf {
		if res.sent.After(since) {
			since = res.sent
		}
	}
	for _, s := range j.sessions {
		if s.outbox != nil && (s.from == e.self || s.lastRead().After(since)) {
			return false
		}
		holds = holds || len(s.held) > 0
	}
	return holds
}
