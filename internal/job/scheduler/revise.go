package scheduler

import (
	"cmp"
	"slices"
)

// Revise replaces a peer's offer, and all that [Scheduler.MeetsUpTo] has said of
// it: meets has the needs, and how many tasks of each fit. Its runs go on.
func (s *Scheduler) Revise(id PeerID, offer Offer, meets map[int]int) {
	p := s.peer(id)
	if p.presence != present {
		return
	}
	if offer.Slots == 0 { // estimates for its last runs divide by the slots
		offer.Slots, meets = min(p.Slots, 1), nil
	}
	if p.receipts == 0 && offer.Speed > 0 && !s.naive {
		p.speed = offer.Speed
	}
	s.slots += offer.Slots - p.Slots
	p.offers++
	offer.Rates = p.Rates
	p.Offer, p.near = offer, fifo[entry]{}
	p.seats = slices.DeleteFunc(p.seats, func(st *seat) bool {
		most, met := meets[st.pool.need]
		if met && p.Slots >= st.pool.width {
			st.most = min(cmp.Or(max(most, 0), p.Slots), p.Slots)
		} else {
			st.vacated, st.pool.hasVacated = true, true
		}
		s.touchPool(st.pool)
		return st.vacated
	})
	for need, pl := range s.pools {
		if most, met := meets[need]; met && p.seatIn(pl) == nil {
			s.MeetsUpTo(id, need, most)
		}
	}
	s.touchPeer(p)
}
