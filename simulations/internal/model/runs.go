package model

import (
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/work/fairshare"
	"github.com/moyai-net/moyai/simulations/internal/outcome"
)

// run is one task on one peer.
type run struct {
	fetched  int64
	fetching time.Duration
	task     *taskState
	job      *job
	place    fairshare.Task[*run, asker]
	from     *checkpoint
	began    time.Duration
	// booked is how far into the task its account knows it to be.
	booked time.Duration
	// end is set once it has started, and nextSave too if it saves checkpoints.
	end, nextSave *entry[time.Duration, func()]
	dropped       bool
}

// take fetches a task's inputs and the checkpoint that it starts from, while other tasks run.
func (j *job) take(s *session, t *taskState, from *checkpoint) {
	p := s.peer
	if p.leaving {
		return
	}
	r := &run{job: j, task: t, from: from, booked: from.reached}
	p.runs, r.place.Value = append(p.runs, r), r
	p.queue.Add(&r.place, s.lines[slices.Index(j.widths, t.step.CPUs)], j.now)
	s.correctLoad()
	producers, files := j.inputsOf(t)
	if !from.inline() {
		files = append(files, &from.file)
	}
	for _, f := range files {
		if f.on(p) == nil {
			r.fetched += f.size
		}
	}
	asked := j.now
	j.fetchAll(files, p, func() bool { return !r.dropped }, func(missing []int) {
		if r.fetching = j.now - asked; len(missing) == 0 {
			p.queue.Ready(&r.place, j.now)
			j.dispatch(p)
			return
		}
		j.drop(p, r)
		var lost []scheduler.TaskID
		for _, i := range missing {
			if !files[i].checkpoint {
				lost = append(lost, producers[i])
			}
		}
		if lost == nil {
			j.tell(p, func() { j.scheduler.CheckpointMissing(p.id, t.id) })
			return
		}
		j.tell(p, func() { j.scheduler.Missing(p.id, t.id, lost) })
	})
}

func (m *model) dispatch(p *peer) {
	for !p.leaving {
		next, invited := p.queue.Next(m.now)
		if invited != nil {
			invited.Value.invite()
			continue
		} else if next == nil {
			return
		}
		r, j := next.Value, next.Value.job
		j.track(r.task, r.task.due, +1)
		r.began, r.end = m.now, m.after(time.Duration(float64(r.task.takes-r.from.reached)/p.Speed), func() { j.finish(p, r) })
		j.saveLater(p, r)
		m.state.Running++
		if m.result.Started++; r.from.checkpoint {
			m.result.Resumed++
		}
		j.tell(p, func() { j.scheduler.Started(p.id, r.task.id) })
	}
}

func (j *job) finish(p *peer, r *run) {
	t, life := r.task, p.life
	t.output.put(p)
	j.track(t, false, 0)
	result := scheduler.Result{Took: j.now - r.began, Fetched: r.fetched, Fetching: r.fetching}
	report := func(ok bool) {
		switch {
		case !p.alive(life):
		case ok:
			j.tell(p, func() { j.scheduler.Succeeded(p.id, t.id, result) })
		default:
			j.tell(p, func() { j.scheduler.Returned(p.id, t.id) })
		}
	}
	if j.policy == outcome.Master {
		j.collect(&t.output, report)
	} else {
		if !t.output.inline() {
			result.Bytes, result.Wanted = t.output.size, !t.output.intermediate
		}
		report(true)
	}
	j.drop(p, r)
}

// giveBack drops a task that has not started, or any task if it is cancelled.
func (j *job) giveBack(p *peer, t *taskState, cancelled bool) {
	i := slices.IndexFunc(p.runs, func(r *run) bool { return r.task == t })
	if i < 0 || p.runs[i].end != nil && !cancelled {
		return
	}
	if j.drop(p, p.runs[i]); !cancelled {
		j.tell(p, func() { j.scheduler.Returned(p.id, t.id) })
	}
}

func (m *model) drop(p *peer, r *run) {
	r.dropped, p.runs = true, without(p.runs, r)
	p.queue.Remove(&r.place, m.now)
	if r.end != nil {
		m.events.remove(r.end)
		m.events.remove(r.nextSave)
		r.job.track(r.task, r.task.due, -1)
		m.state.Running--
		m.book(p, r)
	}
	m.dispatch(p)
}

// progress is how far into its task a started run is, in time at speed 1.
func (m *model) progress(p *peer, r *run) time.Duration {
	if m.now >= r.end.due {
		return r.task.takes
	}
	return r.from.reached + time.Duration(float64(m.now-r.began)*p.Speed)
}

func (m *model) book(p *peer, r *run) {
	if r.end != nil {
		reached := m.progress(p, r)
		r.task.account.Book(&m.state.Work, r.task.step, r.booked, reached)
		r.booked = reached
	}
}
