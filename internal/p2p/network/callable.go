package network

import (
	"maps"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
)

// maxCallable bounds the members that one command calls.
const maxCallable = 512

// Callable lists the other members that may be on, the connected ones first. A peer that wants
// more connections has tried all the rest, and to call those again would only cost a timeout.
func (n *Network) Callable() []peer.ID {
	n.mu.Lock()
	defer n.mu.Unlock()
	var others []peer.ID
	for id, c := range n.contacts {
		if n.links[id] == nil && (len(n.links) >= wantedLinks || !c.tried) {
			others = append(others, id)
		}
	}
	slices.Sort(others)
	n.likeliestFirstLocked(others)
	all := append(slices.Collect(maps.Keys(n.links)), others...)
	return all[:min(len(all), maxCallable)]
}
