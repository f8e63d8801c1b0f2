package scheduler

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// Assumed transfer rates in bytes a second, inside a site and between sites.
	siteRate, wideRate = 100e6, 10e6
	// unknownRuntime stands in until a task of the pool has ended.
	unknownRuntime = time.Second
	// maxLooks bounds the search for a match, in tasks and in peers.
	maxLooks = 32
)

// enqueue makes a prepared task wait for a peer, or for its lost inputs.
func (s *Scheduler) enqueue(t *task) {
	if s.park(t) {
		return
	}
	s.setState(t, queued)
	pl, e := s.poolOf(t), entry{task: t, ticket: t.ticket}
	s.touchPool(pl)
	switch {
	case t.resting(s.now):
		s.resting = append(s.resting, e)
	case s.stepOf(t).Verify > 1:
		s.callForReplicas(t)
	case t.hungry():
		pl.hungry.push(e)
	case t.picky():
		pl.picky.push(e)
	default:
		if t.home, t.homeBytes = s.homeOf(t); t.home != nil {
			t.home.near.push(e)
			s.touchPeer(t.home)
		}
		pl.fresh.push(e, t.priority())
	}
}

// requeue follows a run that ended with no result.
func (s *Scheduler) requeue(t *task) {
	switch {
	case t.state != running:
	case len(t.runs) == 0:
		s.enqueue(t)
	case t.ballot != nil:
		s.callForReplicas(t)
	}
}

// priority puts first what others wait for, then later steps, which free
// intermediates and give results early, then the order of the items.
func (t *task) priority() float64 {
	rank := float64(t.step)*(1<<31) - float64(t.id)
	if t.passed {
		rank += 1 << 50
	}
	return rank
}

// homeOf finds the peer that could run the task with the least fetched.
func (s *Scheduler) homeOf(t *task) (home *peer, most int64) {
	if s.blind || len(t.inputs) == 0 {
		return nil, 0
	}
	held := map[*peer]int64{}
	for _, input := range t.inputs {
		if input.From == Submitter {
			continue
		}
		for _, p := range s.tasks[input.From].result.holders {
			held[p] += input.Bytes
			better := held[p] > most || held[p] == most && home != nil && p.load*home.Slots < home.load*p.Slots
			if better && p.takes() && p.seatIn(s.poolOf(t)) != nil {
				home, most = p, held[p]
			}
		}
	}
	return home, most
}

// place fills all free slots before it sends anything ahead, and gives each
// peer the tasks whose inputs it holds before any others.
func (s *Scheduler) place() {
	peers := s.touchedPeers
	s.touchedPeers = nil
	for _, p := range peers {
		p.touched = false
		s.placeNear(p, freeSlot)
		for _, st := range p.seats {
			s.list(st, freeSlot)
			s.list(st, ahead)
			s.touchPool(st.pool)
		}
	}
	pools := s.touchedPools
	s.touchedPools = nil
	slices.SortStableFunc(pools, func(a, b *pool) int { return cmp.Compare(b.urgency(), a.urgency()) })
	for _, pl := range pools {
		pl.touched = false
		s.drawReplicas(pl)
		s.placePicky(pl, &pl.picky, freeSlot)
		s.placeFresh(pl, freeSlot)
	}
	for _, pl := range pools {
		s.placePicky(pl, &pl.hungry, freeSlot)
	}
	for _, p := range peers {
		s.placeNear(p, ahead)
	}
	for _, pl := range pools {
		s.placePicky(pl, &pl.picky, ahead)
		s.placeFresh(pl, ahead)
		s.rebalance(pl)
	}
}

func (pl *pool) urgency() float64 {
	if pl.fresh.len() == 0 {
		return math.Inf(1) // at most a few retries, which go first
	}
	return pl.fresh.top().rank
}

func (s *Scheduler) placeNear(p *peer, l level) {
	for p.near.len() > 0 {
		e := p.near.items[0]
		st := p.seatIn(s.poolOf(e.task))
		if !e.stale() && !st.fits(l) {
			return
		}
		p.near.pop()
		if !e.stale() && !s.park(e.task) {
			s.assign(e.task, p)
		}
	}
}

func (s *Scheduler) placeFresh(pl *pool, l level) {
	for pl.fresh.len() > 0 {
		st := pl.best(l)
		if st == nil {
			return
		}
		e := pl.fresh.pop()
		if e.stale() || s.park(e.task) || !e.impatient && s.linger(e.task, st.peer, l) {
			continue
		}
		pl.unlistBest(l)
		s.assign(e.task, st.peer)
		s.list(st, l)
	}
}

// linger leaves a task to the peer that holds its inputs, if that should start
// it sooner than they could be moved. In case the guess is wrong, the task
// waits no longer than the move would take.
func (s *Scheduler) linger(t *task, instead *peer, l level) bool {
	home := t.home
	if home == nil || home == instead || !home.takes() {
		return false
	}
	rate := wideRate
	if home.Site == instead.Site {
		rate = siteRate
	}
	move := time.Duration(float64(t.homeBytes) / rate * float64(time.Second))
	each := cmp.Or(s.poolOf(t).runtime.value, unknownRuntime)
	wait := each * time.Duration(max(home.load-home.Slots, 0)+home.near.len()) / time.Duration(home.Slots)
	if l == ahead {
		move += each // the other peer has no free slot either
	}
	if wait > move {
		return false
	}
	t.until = s.now + move
	s.lingering = append(s.lingering, t)
	return true
}

func (s *Scheduler) endLingering() {
	s.lingering = slices.DeleteFunc(s.lingering, func(t *task) bool {
		if t.state != queued || t.home == nil || t.picky() {
			return true
		}
		if s.now < t.until && t.home.takes() {
			return false
		}
		s.poolOf(t).fresh.push(entry{task: t, ticket: t.ticket, impatient: true}, t.priority())
		return true
	})
}

func (s *Scheduler) placePicky(pl *pool, line *fifo[entry], l level) {
	for looks := min(line.len(), maxLooks); looks > 0 && line.len() > 0 && pl.best(l) != nil; {
		e, _ := line.pop()
		if e.stale() || s.park(e.task) {
			continue
		}
		if p := s.suitable(e.task, l); p != nil {
			s.assign(e.task, p)
		} else {
			line.push(e)
			looks--
		}
	}
}

// suitable returns the best peer with room that the task does not object to.
func (s *Scheduler) suitable(t *task, l level) *peer {
	pl := s.poolOf(t)
	var seen []*seat
	defer func() {
		for _, st := range seen {
			s.list(st, l)
		}
	}()
	for st := pl.best(l); st != nil && len(seen) < maxLooks; st = pl.best(l) {
		if s.suits(t, st.peer) {
			return st.peer
		}
		pl.unlistBest(l)
		seen = append(seen, st)
	}
	return nil
}
