package coordinator

import (
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

// remindEvery is how often a job is announced when every member has a stream to it, so that only a cancel order can come of it.
const remindEvery = 30 * time.Second

// needlessToAnnounce spares every member a signature to check, which adds up over hundreds of jobs.
func (c *Coordinator) needlessToAnnounce(now time.Time) bool {
	return now.Sub(c.search.last) < remindEvery && len(c.executors.connected) >= len(c.Network.Members())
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
