package model

import (
	"time"

	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/work/fairshare"
	"github.com/moyai-net/moyai/scoring"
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
	// life counts the times that it has been switched on.
	life int
	// stays are its past sessions, from which it tells how long it expects to stay.
	stays []time.Duration

	runs  []*run
	queue *fairshare.Queue[*run, asker]
	// jobs counts those that it has offered to, and that have not ended or dismissed it.
	jobs      int
	fetching  []fetching
	transfers []*transfer
}

func (p *peer) alive(life int) bool { return p.on && p.life == life }

func (p *peer) expectedStay() time.Duration {
	history := scoring.History{Stays: p.stays}
	if p.AlwaysOn {
		history.Staying = steadyFor
	}
	return scoring.StayOf(scoring.Steadiest(history))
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
	m.boot(p)
	m.measure()
	m.state.Peers++
	m.state.Slots += p.Slots
	for _, j := range m.jobs {
		j.announceTo(p)
	}
}

func (m *model) boot(p *peer) {
	p.on, p.leaving, p.life, p.jobs = true, false, p.life+1, 0
	p.queue = fairshare.New[*run, asker](m.Seed<<32 + uint64(p.id))
	p.queue.SetCapacity(fairshare.Size{Slots: p.Slots})
}

func (m *model) leave(p *peer, crash bool) {
	m.measure()
	m.state.Peers--
	m.state.Slots -= p.Slots
	for p.leaving = true; len(p.runs) > 0; {
		if r := p.runs[0]; r.nextSave != nil && !crash {
			r.job.save(p, r)
		}
		m.drop(p, p.runs[0])
	}
	life := p.life
	if crash || p.jobs == 0 {
		m.switchOff(p)
		return
	}
	for _, j := range m.jobs {
		j.tell(p, func() { j.scheduler.Leaving(p.id) })
	}
	m.after(handOverWithin, func() {
		if p.alive(life) {
			m.hangUp(p)
		}
	})
}

func (m *model) hangUp(p *peer) {
	for _, j := range m.jobs {
		j.tell(p, func() { j.part(p) })
	}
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
