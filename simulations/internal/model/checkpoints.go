package model

import (
	"time"

	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/simulations/internal/outcome"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

// checkpoint is a task's restart state at one moment. The zero value is the task's start.
type checkpoint struct {
	file
	// reached is how far into the task it is, in time at speed 1, and worked how long its runs took to get there.
	reached, worked time.Duration
}

// checkpointEvery is 0 if the step's tasks save none.
func (m *model) checkpointEvery(step *scenario.Step) time.Duration {
	if m.policy == outcome.NoCheckpoints {
		return 0
	}
	return step.Checkpoint.Every
}

// saveLater has a started run save checkpoints for as long as it lasts.
func (j *job) saveLater(p *peer, r *run) {
	if every := j.checkpointEvery(r.task.step); every > 0 {
		r.nextSave = j.after(every, func() {
			j.save(p, r)
			j.saveLater(p, r)
		})
	}
}

// save takes no time.
func (j *job) save(p *peer, r *run) {
	c := &checkpoint{file: file{size: r.task.step.Checkpoint.Size, checkpoint: true, submitter: j.submitter},
		reached: j.progress(p, r), worked: r.from.worked + j.now - r.began}
	c.put(p)
	r.place.Saved = j.now
	j.result.Saved++
	told := scheduler.Checkpoint{ID: scheduler.CheckpointID(j.result.Saved), Worked: c.worked}
	if !c.inline() {
		told.Bytes = c.size
	}
	j.tell(p, func() {
		j.checkpoints[told.ID] = c
		j.scheduler.Checkpointed(p.id, r.task.id, told)
	})
}

func (j *job) keepCheckpoint(p *peer, t *taskState, id scheduler.CheckpointID) {
	if j.policy == outcome.Master { // which leaves only the submitter to hold it
		j.scheduler.CheckpointCopied(p.id, t.id, id, false)
		return
	}
	c := j.checkpoints[id]
	j.send(p, func() {
		j.fetch(&c.file, p, func(ok bool) {
			if p.on {
				j.tell(p, func() { j.scheduler.CheckpointCopied(p.id, t.id, id, ok) })
			}
		})
	})
}
