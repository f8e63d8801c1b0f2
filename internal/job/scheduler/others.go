package scheduler

import (
	"slices"
	"time"
)

// Other jobs use the same peers, and nobody knows which slot will fall free first. So a job tells
// the peers that it shares that it wants turns. One that has a slot for it sends an invitation,
// which counts as a free slot until it is answered: with a queued task, with one that is recalled
// from behind others' work, or by wanting no more. A job that shares no peer does none of this.

const (
	// A task leaves a shared peer only once it has waited there for as long as its inputs would take to
	// fetch again, less promptFetch. So moving can at most double its wait, however often that happens.
	promptFetch = 500 * time.Millisecond
	// keptFor is how long a peer keeps the slot for an invited task that is fetching its inputs.
	keptFor = 10 * time.Second
	// A peer whose invitation suited no waiting task is left alone for firstPause, and then twice as long each time.
	firstPause, maxPause = 500 * time.Millisecond, 8 * time.Second
)

// Room says that other jobs leave a peer the memory or the GPUs for only so many Tasks of a Need.
type Room struct{ Need, Tasks int }

// turns is how a seat stands in a peer's own queue.
type turns struct {
	// short is set if room bounds its runs.
	short bool
	room  int
	// wanted is what the peer was last told, and invitations counts those that are not answered.
	wanted      bool
	invitations int
	pause       time.Duration
	pausedUntil time.Duration
}

// SetLoad says how many slots other jobs hold or wait for on a peer, and what else they leave short.
// It is only for peers that understand Want, and follows Meets.
func (s *Scheduler) SetLoad(id PeerID, slots int, rooms []Room) {
	p := s.peer(id)
	p.others, s.shared = slots, s.shared || slots > 0
	for _, st := range p.seats {
		i := slices.IndexFunc(rooms, func(r Room) bool { return r.Need == st.pool.need })
		if st.short = i >= 0 && slots > 0; st.short {
			st.room = rooms[i].Tasks
		}
		st.noteExcess()
	}
	s.touchPeer(p)
}

// Invited says that a peer keeps a slot for a task of a need.
func (s *Scheduler) Invited(id PeerID, need int) {
	p, pl := s.peer(id), s.pools[need]
	st := p.seatIn(pl)
	if st == nil || !st.wanted || st.invitations >= st.most {
		return
	}
	// The peer had no task of the need, so one that has not started was on its way, and has the slot by now.
	for _, r := range p.runs {
		if r.seat == st && !r.started && !r.invited {
			r.invited = true
			return
		}
	}
	st.invitations++
	pl.inviting = with(pl.inviting, st)
	s.touchPeer(p)
}

func (r *run) useInvitation() {
	if st := r.seat; st != nil && st.invitations > 0 {
		st.invitations--
		r.invited, st.pause = true, 0
	}
}

// limit is how many of the pool's tasks can run on the peer beside those of other jobs.
func (st *seat) limit() int {
	if st.short {
		return min(st.most, st.room)
	}
	return st.most
}

// mayWaitMore holds the tasks that wait on a shared peer to as many as run there, or one.
// More would fetch their inputs for a turn that may come sooner elsewhere.
func (st *seat) mayWaitMore() bool {
	started := 0
	for _, r := range st.peer.runs {
		if r.seat == st && r.started && !r.waiting {
			started++
		}
	}
	return st.runs-started < max(started, 1)
}

// worthWaiting reports whether a run that waits on a shared peer should not yet move to where its inputs take so many seconds to fetch.
func (s *Scheduler) worthWaiting(r *run, fetch float64) bool {
	return r.invited && s.now-r.since < keptFor || fetch > (s.now-r.since+promptFetch).Seconds()
}

// hasWaiting reports whether the pool has a task that an invitation could start.
func (s *Scheduler) hasWaiting(pl *pool) bool {
	if pl.queued > 0 || pl.recalls > 0 {
		return true
	}
	for pl.overfull.len() > 0 {
		st := pl.overfull.items[0]
		if s.lastInLine(st, nil) != nil {
			return true
		}
		pl.overfull.pop()
		st.listedAsOverfull = false
	}
	return false
}

func (pl *pool) openInvitations() (count int) {
	for _, st := range pl.inviting {
		count += st.invitations
	}
	return count
}

// askForTurns follows each placement. Peers hear at once that a pool has begun to wait,
// but that it has ceased only with a tick or a refusal, since it often soon begins again.
func (s *Scheduler) askForTurns(pl *pool) {
	pl.inviting = slices.DeleteFunc(pl.inviting, func(st *seat) bool { return st.invitations == 0 || st.vacated })
	if len(pl.inviting) > 0 && pl.recalls == 0 {
		pl.relistOverfull()
		waits := s.hasWaiting(pl)
		for _, st := range pl.inviting {
			if s.want(st, false); waits {
				st.pause = min(max(2*st.pause, firstPause), maxPause)
				st.pausedUntil = s.now + st.pause
			}
		}
		pl.inviting = pl.inviting[:0]
		s.setWanting(pl, waits)
	} else if !pl.wanting && s.hasWaiting(pl) {
		s.setWanting(pl, true)
	}
}

// reviewTurns is for each tick: tasks that were worth leaving where they are may no longer be.
func (s *Scheduler) reviewTurns(pl *pool) {
	if s.shared {
		pl.relistOverfull()
		s.setWanting(pl, s.hasWaiting(pl))
	}
}

func (pl *pool) relistOverfull() {
	for _, st := range pl.seats {
		st.noteExcess()
	}
}

func (s *Scheduler) setWanting(pl *pool, wanting bool) {
	pl.wanting = wanting
	for _, st := range pl.seats {
		s.reviewWant(st)
	}
}

func (s *Scheduler) reviewWant(st *seat) {
	s.want(st, st.pool.wanting && st.peer.others > 0 && st.peer.takes() && s.now >= st.pausedUntil)
}

func (s *Scheduler) want(st *seat, wanted bool) {
	if st.wanted == wanted || st.vacated {
		return
	}
	kind := Want
	if st.wanted = wanted; !wanted {
		kind, st.invitations = Unwant, 0
	}
	s.actions.push(Action{Kind: kind, Task: -1, Peer: st.peer.id, Need: int32(st.pool.need)})
}
