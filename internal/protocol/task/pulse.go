package task

import (
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
)

const (
	// mostBeats is how many streams to one peer beat in each half of a [Heartbeat]. It is more than one since a stream may be stuck.
	mostBeats = 8
	// mostQuiet is how long a stream goes without a heartbeat, well within the minute that an executor allows.
	mostQuiet = 15 * time.Second
)

// Pulse thins out the heartbeats between two peers that have many jobs in common.
// A byte on any stream renews the lease of all. The zero value is ready to use.
type Pulse struct {
	mu    sync.Mutex
	since time.Time
	beats map[peer.ID]int
}

// Due reports whether a stream must send its heartbeat. If so it sets last, which is the stream's own.
func (p *Pulse) Due(to peer.ID, last *time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Sub(p.since) >= Heartbeat/2 {
		p.since, p.beats = now, map[peer.ID]int{}
	}
	if p.beats[to] >= mostBeats && now.Sub(*last) < mostQuiet {
		return false
	}
	p.beats[to]++
	*last = now
	return true
}
