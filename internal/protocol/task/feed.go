package task

import (
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"
)

// Flow names the stdout of one run while it is being written. It is random, and
// like a CID it lets any member that knows it read the data.
type Flow [16]byte

// Feed tells a running reader where to get one writer's part of its stream.
// It comes again whenever that changes, until the writer has ended.
type Feed struct {
	Reader Key   `cbor:"1,keyasint"`
	Writer int32 `cbor:"2,keyasint"`
	Flow   Flow  `cbor:"3,keyasint,omitzero"`
	// From are the peers to ask for the flow, in order.
	From []peer.ID `cbor:"4,keyasint,omitempty"`
	// Mirror asks the reader's peer to pass the flow on to others.
	Mirror bool `cbor:"5,keyasint,omitzero"`
	// Ended says that Stdout is the writer's part, whatever flowed before.
	Ended   bool    `cbor:"6,keyasint,omitzero"`
	Stdout  File    `cbor:"7,keyasint,omitzero"`
	Sources Sources `cbor:"8,keyasint,omitzero"`
}

// StreamDigest stands for the parts of a stream, given by writer. It leaves
// the writers' numbers out, since those differ between coordinators.
func StreamDigest(parts map[int32]cid.Cid) []byte {
	var names []string
	for part := range maps.Values(parts) {
		names = append(names, part.KeyString())
	}
	slices.Sort(names)
	digest := sha256.New()
	for _, name := range names {
		digest.Write(append([]byte{byte(len(name))}, name...))
	}
	return digest.Sum(nil)
}
