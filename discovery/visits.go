package discovery

import (
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"
)

// visits runs a function once for each peer, [maxParallel] at a time.
type visits struct {
	visit   func(peer.ID)
	slots   chan struct{}
	seen    sync.Map
	running sync.WaitGroup
}

func newVisits(visit func(peer.ID)) *visits {
	return &visits{visit: visit, slots: make(chan struct{}, maxParallel)}
}

func (v *visits) start(id peer.ID) {
	if _, again := v.seen.LoadOrStore(id, true); again {
		return
	}
	v.slots <- struct{}{}
	v.running.Go(func() {
		defer func() { <-v.slots }()
		v.visit(id)
	})
}

func (v *visits) wait() { v.running.Wait() }
