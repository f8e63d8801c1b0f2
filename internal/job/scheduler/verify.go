package scheduler

import "slices"

const (
	// extraVotes bounds the replicas beyond twice the number that must agree.
	extraVotes = 4
	// replicasPerSlot bounds how far ahead replicas are drawn, so that peers that join later get their share.
	replicasPerSlot = 3
)

// ballot collects the replicas' results for a task that has to be verified.
type ballot struct {
	votes []vote
	// spare asks for one replica more, beside a straggler.
	spare bool
}

type vote struct {
	peer   *peer
	invite string
	result Result
}

func (b *ballot) alike(digest Digest) []*peer {
	var peers []*peer
	for _, v := range b.votes {
		if v.result.Digest == digest && !v.peer.record.distrusted {
			peers = append(peers, v.peer)
		}
	}
	return peers
}

func (b *ballot) trusted() int {
	count := 0
	for _, v := range b.votes {
		if !v.peer.record.distrusted {
			count++
		}
	}
	return count
}

func (b *ballot) mostAlike() int {
	most := 0
	for _, v := range b.votes {
		most = max(most, len(b.alike(v.result.Digest)))
	}
	return most
}

func (s *Scheduler) callForReplicas(t *task) {
	if t.ballot == nil {
		t.ballot = &ballot{}
	}
	pl := s.poolOf(t)
	if s.touchPool(pl); len(t.ballot.votes) > 0 {
		pl.disputes.push(entry{task: t})
	} else {
		pl.ballots.push(entry{task: t})
	}
}

func (s *Scheduler) callForSpareReplica(t *task) {
	if !t.ballot.spare {
		t.ballot.spare = true
		s.callForReplicas(t)
	}
}

// lacking is how many more replicas the task needs if all of them agree.
func (s *Scheduler) lacking(t *task) int {
	if t.ballot == nil || t.onLastRuns() || t.state != queued && t.state != running {
		return 0
	}
	lacking := s.stepOf(t).Verify - t.ballot.mostAlike() - len(t.runs)
	if t.ballot.spare && len(t.runs) > 0 {
		lacking++
	}
	return lacking
}

// drawReplicas picks peers by lot, whatever their scores and however idle they
// are: a liar must not get more tasks by answering fast.
func (s *Scheduler) drawReplicas(pl *pool) {
	if s.expecting || pl.ballots.len()+pl.disputes.len() == 0 {
		return
	}
	slots := 0
	for _, st := range pl.seats {
		if !st.vacated && st.peer.takes() {
			slots += st.peer.Slots
		}
	}
	for _, line := range []*fifo[entry]{&pl.disputes, &pl.ballots} {
		for looks := min(line.len(), maxLooks); looks > 0 && line.len() > 0 && pl.replicas*pl.width < replicasPerSlot*slots; {
			if e, _ := line.pop(); !s.drawFor(e.task) {
				line.push(e)
				looks--
			}
		}
	}
}

// drawFor reports whether the task now has all the replicas that it needs.
func (s *Scheduler) drawFor(t *task) bool {
	for s.lacking(t) > 0 {
		if len(t.runs) == 0 && (s.park(t) || s.crowdOut(t)) {
			return true
		}
		if t.resting(s.now) {
			return false
		}
		p := s.draw(t)
		switch {
		case p == nil && len(t.runs) == 0 && s.deadlocked(t):
			s.fail(t, Disagreed)
		case p == nil || p.load >= maxAhead*p.Slots || s.lostInput(t) != nil:
			return false
		default:
			s.assign(t, p)
		}
	}
	return true
}

// deadlocked reports whether the replicas differ and nobody is left to ask.
func (s *Scheduler) deadlocked(t *task) bool {
	return t.ballot.trusted() >= s.stepOf(t).Verify && !s.poolOf(t).has(func(p *peer) bool {
		return p.presence == present && !p.record.distrusted && !t.heardFrom(p.Invite)
	})
}

func (t *task) heardFrom(invite string) bool {
	return slices.ContainsFunc(t.runs, func(r *run) bool { return r.peer.Invite == invite }) ||
		slices.ContainsFunc(t.ballot.votes, func(v vote) bool { return v.invite == invite })
}

// draw gives each invite the same chance, however many peers it has minted.
func (s *Scheduler) draw(t *task) *peer {
	var invites []string
	peers, onlyFull := map[string][]*peer{}, s.awaitsFullSandbox(t)
	for _, allowShunned := range []bool{false, true} {
		for _, st := range s.poolOf(t).seats {
			p := st.peer
			if st.vacated || !p.takes() || t.heardFrom(p.Invite) || s.rulesOut(t, p) || t.shuns(p) && !allowShunned || onlyFull && !p.FullSandbox {
				continue
			}
			if peers[p.Invite] == nil {
				invites = append(invites, p.Invite)
			}
			peers[p.Invite] = append(peers[p.Invite], p)
		}
		if len(invites) > 0 {
			drawn := peers[invites[s.random.IntN(len(invites))]]
			return drawn[s.random.IntN(len(drawn))]
		}
	}
	return nil
}

func (s *Scheduler) vote(t *task, p *peer, res Result) {
	b, quorum := t.ballot, s.stepOf(t).Verify
	b.votes = append(b.votes, vote{p, p.Invite, res})
	agreed := b.alike(res.Digest)
	switch {
	case len(agreed) >= quorum:
		slices.Reverse(agreed) // the result at hand is p's
		s.accept(t, res, agreed...)
		for _, v := range b.votes {
			if v.result.Digest != res.Digest {
				s.distrust(v.peer)
			}
		}
	case b.trusted() >= 2*quorum+extraVotes:
		s.fail(t, Disagreed)
	default:
		s.requeue(t)
	}
}

// distrust benches an outvoted peer for the rest of the job, and voids the
// results for which only its word was taken.
func (s *Scheduler) distrust(p *peer) {
	if p.record.distrusted {
		return
	}
	p.record.distrusted, p.record.benched = true, true
	s.emit(Bench, nil, p, Outvoted)
	for _, r := range p.runs {
		s.emit(Cancel, r.task, p, 0)
	}
	s.abandonRuns(p)
	s.distrustCheckpoints(p)
	// Latest first, so that none is merely reset as the dependent of another, with its receipt left for reuse.
	for _, t := range slices.Backward(p.holds) {
		if t.result != nil && t.result.by == p && s.stepOf(t).Verify <= 1 {
			s.reset(t, Outvoted)
			s.unblock(t)
		}
	}
}
