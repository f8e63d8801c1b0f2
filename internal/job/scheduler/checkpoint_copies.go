package scheduler

import (
	"slices"
	"time"
)

const (
	// A peer has copyPatience, plus the time to fetch at slowRate, to answer for a copy.
	copyPatience = time.Minute
	// askAgain is how long a checkpoint waits once nobody would take it.
	askAgain = 30 * time.Second
)

// safe reports whether the checkpoint would outlast any one peer.
func (g *generation) safe() bool { return g.Bytes == 0 || g.stored || g.staying() > 1 }

func (g *generation) heldBy(p *peer) {
	g.holders, p.checkpoints = with(g.holders, p), with(p.checkpoints, g)
}

// guard follows any change to a task's checkpoints or their holders. One
// transfer runs at a time, or checkpoints that come faster than they travel would never arrive.
func (s *Scheduler) guard(t *task) {
	if t.saved == nil || !t.active() {
		return
	}
	for _, g := range t.saved.kept {
		s.review(g)
	}
	s.prune(t)
	newest, wanted := t.restartPoint(), generations
	s.catchUp(t, newest)
	busy := slices.ContainsFunc(t.saved.kept, func(g *generation) bool { return g.moving() })
	for _, g := range slices.Backward(t.saved.kept) {
		if !g.usable() || wanted == 0 {
			continue
		}
		if g.safe() || g.wasSafe || g == newest {
			wanted--
		} else if slices.ContainsFunc(t.saved.kept, func(older *generation) bool { return older.worked < g.worked && older.usable() && older.wasSafe }) {
			continue // it was overtaken while it waited, and an older one serves
		}
		if g.safe() {
			continue
		}
		// No other will follow the last checkpoint of a run, so that one does not wait.
		if s.watch(t); !g.moving() && (!busy || g == newest && t.runOn(g.by) == nil) {
			busy = s.move(g) || busy
		}
	}
	s.detainLeavers(t)
}

// detainLeavers keeps the leaving peers that a transfer depends on, and then lets the others go.
func (s *Scheduler) detainLeavers(t *task) {
	needed := func(g *generation) bool { return g.moving() && g.staying() == 0 && !g.stored }
	for _, g := range t.saved.kept {
		for _, p := range g.holders {
			if p.presence == leaving && p.handovers > 0 && needed(g) && !slices.Contains(g.leavers, p) {
				g.leavers = append(g.leavers, p)
				p.handovers++
			}
		}
	}
	for _, g := range t.saved.kept {
		if !needed(g) {
			s.endHandover(&g.result)
		}
	}
}

// review notes that a checkpoint has become safe, and gives up on a copy that is never answered for.
func (s *Scheduler) review(g *generation) {
	if len(g.copying) > 0 && (s.now-g.since-copyPatience).Seconds() > float64(g.Bytes)/slowRate {
		g.refused = append(g.refused, g.copying...)
		s.abandonCopy(g)
	}
	t := g.task
	if g.wasSafe = g.wasSafe || g.safe(); g.wasSafe && g.worked > t.saved.furthest {
		// However many peers have died under it, a task that gets further is not what kills them.
		if t.saved.furthest = g.worked; t.trouble != nil {
			t.trouble.diedOn, t.trouble.exposure = nil, 0
		}
	}
}

// move starts a transfer, if there is a place for one.
func (s *Scheduler) move(g *generation) bool {
	if g.notBefore > 0 && s.now >= g.notBefore {
		g.refused, g.uncollected, g.notBefore = nil, false, 0
	}
	if s.expecting && g.staying() == 0 && !slices.ContainsFunc(g.holders, func(p *peer) bool { return p.presence == leaving }) {
		return false // its holders may be about to join
	}
	if p := s.placeFor(g); p != nil {
		g.copying, g.since, p.checkpoints = append(g.copying, p), s.now, with(p.checkpoints, g)
		s.emitFor(CopyCheckpoint, g, p)
	} else if !g.uncollected {
		s.collectCheckpoint(g)
	} else if g.notBefore == 0 {
		g.notBefore = s.now + askAgain
	}
	return g.moving()
}

// placeFor returns the peer that should hold a checkpoint, or nil if the coordinator is the better place.
func (s *Scheduler) placeFor(g *generation) *peer {
	if len(g.refused) >= maxTries {
		return nil
	}
	good := func(p *peer) bool {
		return p != nil && !p.Submitter && (p.Stay == 0 || p.Stay > s.stepOf(g.task).CheckpointEvery)
	}
	// A peer that has another of the task's checkpoints fetches only what has changed.
	for _, other := range slices.Backward(g.task.saved.kept) {
		for _, p := range other.holders {
			if good(p) && g.mayCopyTo(p) {
				return p
			}
		}
	}
	if p := s.copyTarget(&g.result); good(p) {
		return p
	}
	return nil
}

func (s *Scheduler) collectCheckpoint(g *generation) {
	g.collecting = true
	s.emitFor(CollectCheckpoint, g, nil)
}

// CheckpointCopied answers [CopyCheckpoint].
func (s *Scheduler) CheckpointCopied(id PeerID, taskID TaskID, checkpoint CheckpointID, ok bool) {
	t, p := s.tasks[taskID], s.peer(id)
	g := t.checkpoint(checkpoint)
	if g == nil || !slices.Contains(g.copying, p) {
		if ok && (g == nil || !slices.Contains(g.holders, p) || g.released) {
			s.actions.push(Action{Kind: ReleaseCheckpoint, Task: t.id, Peer: id, Checkpoint: checkpoint})
		}
		return
	}
	if g.copying = without(g.copying, p); ok {
		g.heldBy(p)
	} else if g.refused = append(g.refused, p); !slices.Contains(g.holders, p) {
		p.checkpoints = without(p.checkpoints, g)
	}
	s.guard(t)
}

// CheckpointCollected answers [CollectCheckpoint].
func (s *Scheduler) CheckpointCollected(taskID TaskID, checkpoint CheckpointID, ok bool) {
	t := s.tasks[taskID]
	if g := t.checkpoint(checkpoint); g != nil && g.collecting {
		g.collecting, g.stored, g.uncollected = false, ok, !ok
		s.guard(t)
	}
}

// MakeRoom answers [CollectCheckpoint] if the coordinator lacks some bytes, and reports whether an older checkpoint
// of the task has made way. Otherwise the coordinator would keep its first ones for ever.
func (s *Scheduler) MakeRoom(taskID TaskID, checkpoint CheckpointID, lacking int64) bool {
	t := s.tasks[taskID]
	g := t.checkpoint(checkpoint)
	if g == nil || g != t.restartPoint() {
		return false
	}
	stored := slices.DeleteFunc(slices.Clone(t.saved.kept), func(older *generation) bool { return !older.stored || older.worked >= g.worked })
	// The only one goes only for one whose maker is still at work.
	if len(stored) == 0 || stored[0].Bytes < lacking || len(stored) == 1 && t.runOn(g.by) == nil {
		return false
	}
	s.discard(stored[0])
	s.collectCheckpoint(g)
	return true
}

func (s *Scheduler) abandonCopy(g *generation) {
	for _, p := range g.copying {
		if s.emitFor(ReleaseCheckpoint, g, p); !slices.Contains(g.holders, p) {
			p.checkpoints = without(p.checkpoints, g)
		}
	}
	g.copying = nil
}

// releaseCheckpoint leaves a checkpoint to its holders' caches.
func (s *Scheduler) releaseCheckpoint(g *generation) {
	s.abandonCopy(g)
	for _, p := range g.holders {
		if !g.released && p.presence == present {
			s.emitFor(ReleaseCheckpoint, g, p)
		}
	}
	g.released, g.collecting = true, false
	s.endHandover(&g.result)
}

// handOverCheckpoints keeps a leaving peer until those that it alone holds are elsewhere.
func (s *Scheduler) handOverCheckpoints(p *peer) {
	p.handovers++ // so that it is not dismissed halfway
	for _, g := range slices.Clone(p.checkpoints) {
		s.guard(g.task)
	}
	p.handovers--
}

// loseCheckpoints acts on the departure of a peer that held some, or was fetching them.
func (s *Scheduler) loseCheckpoints(p *peer) {
	for _, g := range slices.Clone(p.checkpoints) {
		if g.copying = without(g.copying, p); !slices.Contains(g.holders, p) {
			p.checkpoints = without(p.checkpoints, g)
		}
		s.guard(g.task)
	}
}

// regainCheckpoints acts on the return of a peer that may still hold some.
func (s *Scheduler) regainCheckpoints(p *peer) {
	for _, g := range p.checkpoints {
		s.watch(g.task)
	}
}

// watch has the next tick look at a task's checkpoints.
func (s *Scheduler) watch(t *task) {
	if !t.saved.unsafe {
		t.saved.unsafe, s.unsafe = true, append(s.unsafe, t)
	}
}

func (s *Scheduler) guardUnsafe() {
	unsafe := s.unsafe
	s.unsafe = nil
	for _, t := range unsafe {
		t.saved.unsafe = false
		s.guard(t)
	}
}
