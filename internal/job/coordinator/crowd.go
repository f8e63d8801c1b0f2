package coordinator

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

// remindEvery is how often a job is announced when every member has a stream to it, so that only a cancel order can come of it.
const remindEvery = 30 * time.Second

// needlessToAnnounce spares every member a signature to check, which adds up over hundreds of jobs.
func (c *Coordinator) needlessToAnnounce(now time.Time) bool {
	return now.Sub(c.search.last) < remindEvery && len(c.executors.connected) >= len(c.Network.Members())
}

// A peer's jobs together repeat their announcements at a limited rate. Members that are flooded
// answer late, which would draw yet more repeats. Each job still gets two before it can be refused.
const (
	repeatsASecond = 20
	repeatWithin   = refusedBySilence/2 - 2*tickEvery
)

// NewRepeats makes the [Services.Repeats] of one peer.
func NewRepeats() *rate.Limiter { return rate.NewLimiter(repeatsASecond, repeatsASecond) }

// hasTurn reports whether an announcement that is due may go out. A first one, and one with news, always may.
func (s *search) hasTurn(repeats *rate.Limiter, now time.Time) bool {
	return s.next.IsZero() || now.Sub(s.last) >= repeatWithin || repeats.AllowN(now, 1)
}

// crowdedOut reports whether a member may be silent only because it serves its limit of this peer's
// jobs, or did so lately. The job then waits for some of those to end, and is not refused.
func (c *Coordinator) crowdedOut() bool {
	if time.Since(c.search.crowded) < announceEvery {
		return true
	}
	for _, id := range c.Network.Connected() {
		if c.hasAnswered(id) {
			continue
		}
		streams := 0
		for _, conn := range c.Network.Host().Network().ConnsToPeer(id) {
			for _, stream := range conn.GetStreams() {
				if stream.Protocol() == task.Protocol {
					streams++
				}
			}
		}
		if streams >= task.MaxSessions/2 {
			c.search.crowded = time.Now()
		}
	}
	return time.Since(c.search.crowded) < refusedBySilence
}

// hearing adds up how long the coordinator has listened for offers. On a machine
// that is so busy that it does not get to run, the silence is not its members'.
type hearing struct{ listened, age time.Duration }

func (h *hearing) note(age time.Duration) {
	h.listened, h.age = h.listened+min(age-h.age, 2*tickEvery), age
}
