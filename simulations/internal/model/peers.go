package model

import (
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/scoring"
	"github.com/moyai-net/moyai/simulations/internal/outcome"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

const (
	// offerTrips is how many round trips a peer takes to connect, hear the call and offer.
	offerTrips = 5
	// handOverWithin is how long a leaving peer serves its files.
	handOverWithin = time.Minute
	// A peer remembers maxStays sessions. One that is always on has been so for steadyFor.
	maxStays, steadyFor = 32, 7 * 24 * time.Hour
)

// peer plays an executor.
type peer struct {
	*scenario.Peer
	id           scheduler.PeerID
	claimedSpeed float64
	lan, wan     *duplex
	// latency is one way, to the submitter.
	latency time.Duration
	relay   *peer

	on, leaving bool
	// life counts its sessions, and stream is the one that the coordinator knows of, or 0.
	life, stream int
	// stays are its past sessions, from which it tells how long it expects to stay.
	stays []time.Duration

	// runs are all its tasks, and ready those that lack only a slot.
	runs, ready []*run
	busySlots   int
	fetching    []fetching
	transfers   []*transfer
}

// run is one task on one peer.
type run struct {
	fetched  int64
	fetching time.Duration
	task     *taskState
	from     *checkpoint
	began    time.Duration
	// booked is how far into the task its account knows it to be.
	booked time.Duration
	// end is set once it has started, and nextSave too if it saves checkpoints.
	end, nextSave *entry[time.Duration, func()]
	dropped       bool
}

func (p *peer) alive(life int) bool { return p.on && p.life == life }

func (p *peer) expectedStay() time.Duration {
	history := scoring.History{Stays: p.stays}
	if p.AlwaysOn {
		history.Staying = steadyFor
	}
	return scoring.StayOf(scoring.Steadiest(history))
}

// tell has the coordinator hear from a peer, unless their stream breaks first.
func (m *model) tell(p *peer, message func()) {
	life := p.life
	m.after(p.latency, func() {
		if p.stream == life {
			message()
		}
	})
}

// send has a peer hear from the coordinator, unless it goes off first.
func (m *model) send(p *peer, message func()) {
	life := p.stream
	m.after(p.latency, func() {
		if p.alive(life) {
			message()
		}
	})
}

// follow switches a peer on and off for each of its sessions.
func (m *model) follow(p *peer, sessions scenario.Sessions) {
	session, ok := sessions()
	if !ok || session.From > m.Limit {
		return
	}
	m.after(session.From-m.now, func() {
		m.switchOn(p)
		if session.To > m.Limit {
			return
		}
		m.after(session.To-m.now, func() {
			p.stays = append(p.stays[max(len(p.stays)-maxStays+1, 0):], session.To-session.From)
			m.leave(p, session.Crash)
			m.follow(p, sessions)
		})
	})
}

func (m *model) switchOn(p *peer) {
	m.switchOff(p) // it may still be handing over
	p.on, p.leaving = true, false
	p.life++
	m.state.Peers++
	m.state.Slots += p.Slots
	life := p.life
	m.after(2*offerTrips*p.latency, func() {
		m.offers = append(m.offers, offer{p, life})
		m.takeOffers()
	})
}

func (m *model) leave(p *peer, crash bool) {
	m.state.Peers--
	m.state.Slots -= p.Slots
	for p.leaving = true; len(p.runs) > 0; {
		if r := p.runs[0]; r.nextSave != nil && !crash {
			m.save(p, r)
		}
		m.drop(p, p.runs[0])
	}
	life := p.life
	if crash || p.stream != life {
		m.switchOff(p)
		return
	}
	m.tell(p, func() { m.scheduler.Leaving(p.id) })
	m.after(handOverWithin, func() {
		if p.alive(life) {
			m.hangUp(p)
		}
	})
}

func (m *model) hangUp(p *peer) {
	m.tell(p, func() { m.part(p) })
	m.switchOff(p)
}

func (m *model) switchOff(p *peer) {
	for p.on = false; len(p.fetching) > 0; {
		m.endFetch(p.fetching[0], false)
	}
	for len(p.transfers) > 0 {
		m.endTransfer(p.transfers[0], false)
	}
}

// take fetches a task's inputs and the checkpoint that it starts from, while other tasks run.
func (m *model) take(p *peer, t *taskState, from *checkpoint) {
	if p.leaving {
		return
	}
	r := &run{task: t, from: from, booked: from.reached}
	p.runs = append(p.runs, r)
	producers, files := m.inputsOf(t)
	if !from.inline() {
		files = append(files, &from.file)
	}
	for _, f := range files {
		if f.on(p) == nil {
			r.fetched += f.size
		}
	}
	asked := m.now
	m.fetchAll(files, p, func() bool { return !r.dropped }, func(missing []int) {
		if r.fetching = m.now - asked; len(missing) == 0 {
			p.ready = append(p.ready, r)
			m.dispatch(p)
			return
		}
		m.drop(p, r)
		var lost []scheduler.TaskID
		for _, i := range missing {
			if !files[i].checkpoint {
				lost = append(lost, producers[i])
			}
		}
		if lost == nil {
			m.tell(p, func() { m.scheduler.CheckpointMissing(p.id, t.id) })
			return
		}
		m.tell(p, func() { m.scheduler.Missing(p.id, t.id, lost) })
	})
}

func (m *model) dispatch(p *peer) {
	for len(p.ready) > 0 && !p.leaving && p.busySlots+p.ready[0].task.step.CPUs <= p.Slots {
		r := p.ready[0]
		p.ready, p.busySlots = p.ready[1:], p.busySlots+r.task.step.CPUs
		r.began, r.end = m.now, m.after(time.Duration(float64(r.task.takes-r.from.reached)/p.Speed), func() { m.finish(p, r) })
		m.saveLater(p, r)
		m.state.Running++
		if m.result.Started++; r.from.checkpoint {
			m.result.Resumed++
		}
		m.tell(p, func() { m.scheduler.Started(p.id, r.task.id) })
	}
}

func (m *model) finish(p *peer, r *run) {
	t, life := r.task, p.life
	t.output.put(p)
	result := scheduler.Result{Took: m.now - r.began, Fetched: r.fetched, Fetching: r.fetching}
	report := func(ok bool) {
		switch {
		case !p.alive(life):
		case ok:
			m.tell(p, func() { m.scheduler.Succeeded(p.id, t.id, result) })
		default:
			m.tell(p, func() { m.scheduler.Returned(p.id, t.id) })
		}
	}
	if m.policy == outcome.Master {
		m.collect(&t.output, report)
	} else {
		if !t.output.inline() {
			result.Bytes, result.Wanted = t.output.size, !t.output.intermediate
		}
		report(true)
	}
	m.drop(p, r)
}

// giveBack drops a task that has not started, or any task if it is cancelled.
func (m *model) giveBack(p *peer, t *taskState, cancelled bool) {
	i := slices.IndexFunc(p.runs, func(r *run) bool { return r.task == t })
	if i < 0 || p.runs[i].end != nil && !cancelled {
		return
	}
	if m.drop(p, p.runs[i]); !cancelled {
		m.tell(p, func() { m.scheduler.Returned(p.id, t.id) })
	}
}

func (m *model) drop(p *peer, r *run) {
	r.dropped, p.runs, p.ready = true, without(p.runs, r), without(p.ready, r)
	if r.end != nil {
		m.events.remove(r.end)
		m.events.remove(r.nextSave)
		p.busySlots -= r.task.step.CPUs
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
