package membership

import (
	"maps"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
)

const (
	// maxRevocations is the room that all issuers share.
	maxRevocations = 20_000
	// maxCarried bounds the revocations of an admin that its revoker signs afresh.
	maxCarried = 1000
)

// surplus returns the revocations for which there is no room. They are those of whoever has
// issued the most, so each issuer is sure of an equal quota, and may use what the others leave.
// More revocations only ever move one further back, so rosters agree whatever the order of the news.
func surplus(revocations map[Fingerprint]opened[verdict], room int) []opened[verdict] {
	if len(revocations) <= room {
		return nil
	}
	var sorted []opened[verdict]
	for _, fingerprint := range slices.Sorted(maps.Keys(revocations)) {
		sorted = append(sorted, revocations[fingerprint])
	}
	return inTurns(sorted, 0)[room:]
}

// inTurns orders the revocations of the peer at some depth, and of the admins below it. It
// takes turns with each admin that it invited, so an admin gains no room by making more admins.
func inTurns(revocations []opened[verdict], depth int) []opened[verdict] {
	var own []opened[verdict]
	below := map[peer.ID][]opened[verdict]{}
	for _, revocation := range revocations {
		if revocation.signer.depth() == depth {
			own = append(own, revocation)
		} else {
			admin := revocation.signer[depth+1].Subject
			below[admin] = append(below[admin], revocation)
		}
	}
	queues := [][]opened[verdict]{own}
	for _, admin := range slices.Sorted(maps.Keys(below)) {
		queues = append(queues, inTurns(below[admin], depth+1))
	}
	ordered := make([]opened[verdict], 0, len(revocations))
	for turn := 0; len(queues) > 0; turn++ {
		queues = slices.DeleteFunc(queues, func(queue []opened[verdict]) bool { return len(queue) == turn })
		for _, queue := range queues {
			ordered = append(ordered, queue[turn])
		}
	}
	return ordered
}
