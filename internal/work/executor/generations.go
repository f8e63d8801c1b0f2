package executor

import (
	"context"
	"errors"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

// maxGenerations bounds the checkpoints of one task that stay pinned for
// a coordinator: the two that it keeps, and one that it has yet to copy.
const maxGenerations = 3

type generation struct {
	key   task.Key
	files *holding
}

// saved are the checkpoints that one task has made here. Executor.mu guards it.
type saved struct {
	origin
	// recent are those that sessions may hold, oldest first.
	recent []generation
	// latest is for the job's next coordinator, and has a reference of its own to the last of recent.
	latest *task.Checkpoint
	// running is set until the task ends, and released once a coordinator has no more use for latest.
	running, released bool
}

func (v *saved) newest() generation { return v.recent[len(v.recent)-1] }

func (v *saved) sendTo(s *session) {
	if s.outbox != nil && v.mayPassTo(s) && s.features.Has(task.FeatureCheckpoint) {
		s.held.add(v.newest().key, v.newest().files)
		s.send(task.Up{Checkpoint: v.latest, Ticket: v.ticket})
	}
}

func (j *job) publish(r *run, checkpoint *task.Checkpoint, made generation) {
	v := j.saved[r.key]
	if v == nil {
		v = &saved{}
		j.saved[r.key] = v
	} else {
		v.newest().files.release()
	}
	if len(v.recent) == maxGenerations {
		j.unpin(v.recent[0])
		v.recent = v.recent[1:]
	}
	made.files.retain()
	*v = saved{origin: r.origin, recent: append(v.recent, made), latest: checkpoint, running: true}
	for _, s := range r.claims {
		v.sendTo(s)
	}
}

func (j *job) unpin(g generation) {
	j.held.drop(g.key, g.files)
	for _, s := range j.sessions {
		s.held.drop(g.key, g.files)
	}
}

// forgetSaved leaves a task's checkpoints to the sessions that hold them.
func (j *job) forgetSaved(key task.Key) {
	if v := j.saved[key]; v != nil {
		v.newest().files.release()
		delete(j.saved, key)
	}
}

// dropSaved makes a task's checkpoints evictable, whoever holds them.
func (j *job) dropSaved(key task.Key) {
	if v := j.saved[key]; v != nil {
		for _, g := range v.recent {
			j.unpin(g)
		}
		j.forgetSaved(key)
	}
}

// noteRelease takes any key that a coordinator releases.
func (j *job) noteRelease(released task.Key) {
	for key, v := range j.saved {
		if v.released = v.released || v.newest().key == released; v.released && !v.running {
			j.forgetSaved(key)
		}
	}
}

// endSaving follows a run's last word. Its latest checkpoint stays for a coordinator that may have missed it.
func (e *Executor) endSaving(r *run, succeeded bool) {
	if r.saver == nil {
		return
	}
	close(r.saver.gone)
	j, cause := r.job, context.Cause(r.ctx)
	switch v := j.saved[r.key]; {
	case v == nil:
	case succeeded:
		j.dropSaved(r.key)
	case v.released, e.jobs[j.jobKey] != j, errors.Is(cause, errCancelled), errors.Is(cause, errRevoked):
		j.forgetSaved(r.key)
	default:
		v.running = false
	}
}

// growPastCheckpoints grows a task's room at the cost of all that this peer has made, since no task may fail for them.
func (e *Executor) growPastCheckpoints(r *run, bytes int64) error {
	e.mu.Lock()
	var savers []*saver
	for _, other := range e.running {
		if other.saver != nil {
			savers = append(savers, other.saver)
		}
	}
	e.mu.Unlock()
	for _, v := range savers {
		v.storing.Lock()
		defer v.storing.Unlock()
	}
	e.mu.Lock()
	for _, j := range e.jobs {
		for key := range j.saved {
			j.dropSaved(key)
		}
	}
	e.mu.Unlock()
	return r.room.Grow(bytes)
}
