// Package estimates carries what a peer's jobs have measured over to its
// next ones: how long steps take, how fast links are, and who has which inputs.
package estimates

import (
	"log/slog"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/job/scheduler"
)

const (
	file    = "experience"
	version = 1

	// capacity bounds each kind of fact, and maxHolders the peers that are remembered for one input.
	capacity, maxHolders = 4096, 16
)

// Recipe stands for a step's command, whatever its items.
type Recipe [16]byte

// Experience is safe for concurrent use. All of it is a guess, so losing it costs only time.
type Experience struct {
	Models *lru.Cache[Recipe, scheduler.Model]
	Rates  *lru.Cache[peer.ID, scheduler.Rates]

	dir     string
	mu      sync.Mutex
	holders *lru.Cache[cid.Cid, []peer.ID]
}

type fact[K comparable, V any] struct {
	Key   K `cbor:"1,keyasint"`
	Value V `cbor:"2,keyasint"`
}

// stored lists each kind of fact, the oldest first.
type stored struct {
	Models  []fact[Recipe, scheduler.Model]  `cbor:"1,keyasint"`
	Rates   []fact[peer.ID, scheduler.Rates] `cbor:"2,keyasint"`
	Holders []fact[cid.Cid, []peer.ID]       `cbor:"3,keyasint"`
}

func cacheOf[K comparable, V any](facts []fact[K, V]) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](capacity) // it fails only for a size below 1
	for _, f := range facts {
		cache.Add(f.Key, f.Value)
	}
	return cache
}

func factsOf[K comparable, V any](cache *lru.Cache[K, V]) (facts []fact[K, V]) {
	for _, key := range cache.Keys() {
		value, _ := cache.Peek(key)
		facts = append(facts, fact[K, V]{key, value})
	}
	return facts
}

// Open reads what a home folder has stored, and starts afresh if that is damaged.
func Open(dir string, logger *slog.Logger) (*Experience, error) {
	s, err := home.LoadHints[stored](dir, file, version, logger)
	return &Experience{dir: dir, Models: cacheOf(s.Models), Rates: cacheOf(s.Rates), holders: cacheOf(s.Holders)}, err
}

// Save stores it all.
func (e *Experience) Save() error {
	if e.Models.Len() == 0 {
		return nil
	}
	return home.Save(e.dir, file, version, stored{factsOf(e.Models), factsOf(e.Rates), factsOf(e.holders)})
}

// Holders lists the peers that have lately run a task on an input.
func (e *Experience) Holders(input cid.Cid) []peer.ID {
	holders, _ := e.holders.Get(input)
	return holders
}

// AddHolder notes one more.
func (e *Experience) AddHolder(input cid.Cid, id peer.ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if holders := e.Holders(input); !slices.Contains(holders, id) {
		e.holders.Add(input, slices.Concat([]peer.ID{id}, holders[:min(len(holders), maxHolders-1)]))
	}
}
