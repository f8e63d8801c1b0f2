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
func (m *model) saveLater(p *peer, r *run) {
	if every := m.checkpointEvery(r.task.step); every > 0 {
		r.nextSave = m.after(every, func() {
			m.save(p, r)
			m.saveLater(p, r)
		})
	}
}

// save takes no time.
func (m *model) save(p *peer, r *run) {
	c := &checkpoint{file: file{size: r.task.step.Checkpoint.Size, checkpoint: true},
		reached: m.progress(p, r), worked: r.from.worked + m.now - r.began}
	c.put(p)
	m.result.Saved++
	told := scheduler.Checkpoint{ID: scheduler.CheckpointID(m.result.Saved), Worked: c.worked}
	if !c.inline() {
		told.Bytes = c.size
	}
	m.tell(p, func() {
		m.checkpoints[told.ID] = c
		m.scheduler.Checkpointed(p.id, r.task.id, told)
	})
}

func (m *model) keepCheckpoint(p *peer, t *taskState, id scheduler.CheckpointID) {
	if m.policy == outcome.Master { // which leaves only the submitter to hold it
		m.scheduler.CheckpointCopied(p.id, t.id, id, false)
		return
	}
	c := m.checkpoints[id]
	m.send(p, func() {
		m.fetch(&c.file, p, func(ok bool) {
			if p.on {
				m.tell(p, func() { m.scheduler.CheckpointCopied(p.id, t.id, id, ok) })
			}
		})
	})
}
