package model

import (
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/fairshare"
)

// loadBytes is about the size of a load that names a job.
const loadBytes = 60

// session is a peer's offer to one job, for one of the peer's lives.
type session struct {
	job   *job
	peer  *peer
	life  int
	share *fairshare.Job
	// lines has one for each of the job's needs.
	lines []*fairshare.Line[*run, asker]
	// told is the load that the job last heard of, and no heartbeat carries another before nextTold.
	told     int
	nextTold time.Duration
	over     bool
}

// asker is who is invited when it is a line's turn.
type asker struct {
	session *session
	need    int
}

func (j *job) newSession(p *peer) *session {
	s := &session{job: j, peer: p, life: p.life, share: p.queue.Join(j.submitter.Name, false)}
	s.share.SetPriority(j.Priority, j.now)
	for need, width := range j.widths {
		s.lines = append(s.lines, p.queue.NewLine(s.share, fairshare.Size{Slots: width}, asker{s, need}))
	}
	s.told = p.queue.Others(s.share)
	p.jobs++
	return s
}

func (s *session) alive() bool { return s.peer.alive(s.life) && !s.over }

// end follows the end of the job.
func (s *session) end() {
	j, p := s.job, s.peer
	for _, line := range s.lines {
		p.queue.Want(line, false, j.now)
	}
	for _, r := range slices.Clone(p.runs) {
		if r.job == j {
			j.drop(p, r)
		}
	}
	p.queue.Leave(s.share)
	s.over, p.jobs = true, p.jobs-1
	if j.dispatch(p); p.leaving && p.jobs == 0 {
		j.hangUp(p)
	}
}

// dismiss lets a leaving peer go, as far as this job is concerned.
func (s *session) dismiss() {
	s.job.tell(s.peer, func() { s.job.part(s.peer) })
	s.end()
}

func (s *session) want(need int, wants bool) {
	s.peer.queue.Want(s.lines[need], wants, s.job.now)
	s.job.dispatch(s.peer)
}

func (a asker) invite() {
	j, p := a.session.job, a.session.peer
	j.tell(p, func() { j.scheduler.Invited(p.id, a.need) })
}

// tellLoad is for each heartbeat.
func (s *session) tellLoad() {
	slots := s.peer.Slots
	if s.job.now >= s.nextTold && min(s.peer.queue.Others(s.share), slots) != min(s.told, slots) {
		s.sendLoad()
	}
}

// correctLoad follows a task's arrival.
func (s *session) correctLoad() {
	if s.peer.queue.Misleads(s.told, s.share) {
		s.sendLoad()
	}
}

func (s *session) sendLoad() {
	j, p, load := s.job, s.peer, s.peer.queue.Others(s.share)
	s.told, s.nextTold = load, max(s.nextTold, j.now)+time.Duration(loadBytes*p.jobs)*time.Second/task.LoadRate
	j.tell(p, func() { j.scheduler.SetLoad(p.id, load, nil) })
}

// reviewQueue is for each second.
func (m *model) reviewQueue(p *peer) {
	p.queue.Expire(m.now)
	if yielder := p.queue.Yielder(m.now); yielder != nil {
		r, j := yielder.Value, yielder.Value.job
		j.save(p, r)
		j.tell(p, func() { j.scheduler.Returned(p.id, r.task.id) })
		m.drop(p, r)
	}
	m.dispatch(p)
}

// demand is what one submitter has of the pool just now, in slots, and how many of their tasks wait.
type demand struct{ slots, waiting int }

// track says whether a task has yet to give a result, and that a run of it has started or stopped.
func (j *job) track(t *taskState, due bool, started int) {
	j.measure()
	d := &j.demand[j.submitter.id]
	if t.due && t.started == 0 {
		d.waiting--
	}
	t.due, t.started, d.slots = due, t.started+started, d.slots+started*t.step.CPUs
	if t.due && t.started == 0 {
		d.waiting++
	}
}

// measure comes before any change to the demand, or to the slots that are on.
func (m *model) measure() {
	passed, busy, waiting := m.now-m.measured, 0, 0
	m.measured = m.now
	for _, d := range m.demand {
		busy, waiting = busy+d.slots, waiting+min(d.waiting, 1)
	}
	if waiting > 0 {
		m.result.Offered += passed.Seconds() * float64(m.state.Slots)
		m.result.Busy += passed.Seconds() * float64(busy)
	}
	if waiting == len(m.demand) {
		m.result.Contested += passed
		for i, d := range m.demand {
			m.result.Had[i] += passed.Seconds() * float64(d.slots)
		}
	}
}
