package node

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/moyai-net/moyai/internal/work/executor"
)

const (
	// trimEvery is how soon an idle peer's cache gives way to the owner's files.
	trimEvery = 5 * time.Second
	// Compiled wasm is removed at compiledTime old, which is looked for once in expireEvery.
	compiledTime = 30 * 24 * time.Hour
	expireEvery  = time.Hour
)

// Clean removes all that this peer only caches, and returns how many bytes that
// freed. What was put, what running jobs use and results that wait to be collected stay.
func (n *Node) Clean() (freed int64) {
	return n.store.Evict(math.MaxInt64) + executor.RemoveCompiled(n.home.Dir(), 0)
}

func (n *Node) tendCache(context.Context) error {
	var tending sync.WaitGroup
	stop := make(chan struct{})
	tending.Go(func() {
		trim := time.NewTicker(trimEvery)
		defer trim.Stop()
		for expired := (time.Time{}); ; {
			select {
			case <-stop:
				return
			case <-trim.C:
			}
			if diskFull := n.store.Trim(); diskFull {
				executor.RemoveCompiled(n.home.Dir(), 0)
			} else if time.Since(expired) >= expireEvery {
				executor.RemoveCompiled(n.home.Dir(), compiledTime)
				expired = time.Now()
			}
		}
	})
	n.onClose(func() error {
		close(stop)
		tending.Wait()
		return nil
	})
	return nil
}
