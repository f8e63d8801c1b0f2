package scheduler

import (
	"cmp"
	"slices"
)

// otherSite is how much longer a peer must expect to stay, to be as good a place for a copy as one at another site.
const otherSite = 8

// replicate asks for as many further copies as the step's rule needs and there are peers for.
func (s *Scheduler) replicate(t *task) {
	if copies := s.stepOf(t).Copies; copies > 1 {
		s.copyUntil(t, copies)
	}
}

func (s *Scheduler) copyUntil(t *task, copies int) {
	r := t.result
	if r.Bytes == 0 || !r.available() {
		return
	}
	for have := r.staying() + len(r.copying); have < copies; have++ {
		p := s.copyTarget(r)
		if p == nil {
			return
		}
		r.copying, p.copies = append(r.copying, p), append(p.copies, t)
		s.emit(Copy, t, p, 0)
	}
}

func (r *result) staying() int {
	count := 0
	for _, p := range r.holders {
		if p.presence == present {
			count++
		}
	}
	return count
}

// copyTarget returns the best place for one more copy, or nil.
func (s *Scheduler) copyTarget(r *result) *peer {
	var best *peer
	bestWorth := -1.0
	start := s.random.IntN(max(len(s.live), 1))
	for i := range s.live {
		// In a large job the first look is at random peers, since neighbours joined together and share a site.
		p := s.live[(start+i)%len(s.live)]
		if len(s.live) > 2*maxLooks && i < maxLooks {
			p = s.live[s.random.IntN(len(s.live))]
		} else if i >= 2*maxLooks && best != nil {
			break
		}
		if !r.mayCopyTo(p) {
			continue
		}
		// Of peers that are about as good, the first that was drawn is taken.
		if worth := r.worthOfCopyOn(p); worth > 1.5*bestWorth {
			best, bestWorth = p, worth
		}
	}
	return best
}

func (r *result) mayCopyTo(p *peer) bool {
	return p.presence == present && !p.quiet && !p.record.distrusted &&
		!slices.Contains(r.holders, p) && !slices.Contains(r.copying, p) && !slices.Contains(r.refused, p)
}

// worthOfCopyOn prefers a site that has no copy, since whole sites go dark at once,
// and a peer that stays. It spares the submitter's link, any that is backed up, and a disk that has many checkpoints.
func (r *result) worthOfCopyOn(p *peer) float64 {
	if p.Submitter {
		return 0
	}
	p.copies = slices.DeleteFunc(p.copies, func(t *task) bool { return t.result == nil || !slices.Contains(t.result.copying, p) })
	worth := cmp.Or(p.Stay, usualStay).Seconds() / (1 + min(float64(len(p.copies))/4, otherSite/2))
	worth /= 1 + float64(len(p.checkpoints))/float64(2*generations*max(p.Slots, 1))
	sameSite := func(other *peer) bool { return other.presence == present && other.Site == p.Site }
	if !slices.ContainsFunc(r.holders, sameSite) && !slices.ContainsFunc(r.copying, sameSite) {
		worth *= otherSite
	}
	return worth
}

// Copied answers Copy, for the receipt that the task has now. It reports whether that answer was awaited.
func (s *Scheduler) Copied(id PeerID, taskID TaskID, ok bool) (awaited bool) {
	t, p := s.tasks[taskID], s.peer(id)
	r := t.result
	if r == nil || !slices.Contains(r.copying, p) {
		return false
	}
	r.copying = without(r.copying, p)
	if ok {
		s.addHolder(t, p)
		s.restore(t, p)
		if r.released {
			s.emit(Release, t, p, 0)
		}
	} else {
		r.refused = append(r.refused, p)
	}
	if len(r.refused) <= maxMisses && (t.state == copying || s.needed(t)) {
		s.replicate(t)
		if len(r.leavers) > 0 {
			s.copyUntil(t, 1)
		}
	}
	s.checkHandover(t)
	if t.state == copying && len(r.copying) == 0 {
		s.complete(t)
	}
	return true
}

// handOver keeps a leaving peer until what it alone holds is safe elsewhere.
func (s *Scheduler) handOver(t *task, p *peer) {
	r := t.result
	if r == nil || r.Bytes == 0 || !slices.Contains(r.holders, p) || slices.Contains(r.leavers, p) {
		return
	}
	if r.staying() > 0 || t.state != copying && !s.needed(t) {
		return
	}
	r.refused = nil
	// What only the submitter wants is already on its way there.
	if !r.collecting || t.readers > 0 {
		s.copyUntil(t, 1)
	}
	if r.moving() {
		r.leavers = append(r.leavers, p)
		p.handovers++
	}
}

func (r *result) moving() bool { return len(r.copying) > 0 || r.collecting }

func (s *Scheduler) checkHandover(t *task) {
	if !t.result.moving() {
		s.endHandover(t.result)
	}
}

func (s *Scheduler) endHandover(r *result) {
	for _, p := range r.leavers {
		if p.handovers--; p.handovers == 0 && p.presence == leaving {
			s.emit(Dismiss, nil, p, 0)
		}
	}
	r.leavers = nil
}
