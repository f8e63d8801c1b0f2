package coordinator

import "github.com/moyai-net/moyai/internal/protocol/task"

// revise takes the offer of an executor whose owner has changed its limits.
func (c *Coordinator) revise(e *executor, offer task.Offer) {
	member, known := c.Network.Member(e.id)
	if !known || len(offer.Verdicts) != len(e.verdicts) {
		return
	}
	e.slots, e.verdicts = min(max(offer.Slots, 0), maxSlots), nil
	c.addVerdicts(e, offer.Verdicts)
	meets := map[int]int{}
	for need, verdict := range e.verdicts {
		if e.meets(need) {
			meets[need], c.search.takers[need][e] = verdict.AtOnce, struct{}{}
		}
	}
	c.scheduler.Revise(e.number, c.offerOf(e, offer, member), meets)
	c.reviewOffers()
}
