package network

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/relay"
)

// generations is the range of protocol generations that a release speaks. One
// that changes what a message means raises Newest, and raises Oldest once it
// drops the old meaning. So that any two releases can tell each other, hellos
// and pleas keep their protocol IDs and the types of their keys for ever.
type generations struct {
	Oldest int `cbor:"1,keyasint"`
	Newest int `cbor:"2,keyasint"`
}

func (n *Network) speaks() generations {
	return cmp.Or(n.config.generations, generations{Oldest: 1, Newest: 1})
}

// mismatch is empty if this peer can work with one that speaks theirs, or that
// has not said. Otherwise it completes a sentence that starts with that one's name.
func (n *Network) mismatch(theirs generations) string {
	switch ours := n.speaks(); {
	case theirs == generations{}:
	case theirs.Newest < ours.Oldest:
		return fmt.Sprintf("runs an older Moyai (protocol %d, and %s needs %d): it must upgrade", theirs.Newest, n.Self().Name, ours.Oldest)
	case theirs.Oldest > ours.Newest:
		return fmt.Sprintf("runs a newer Moyai (it needs protocol %d, not %d): %s must upgrade", theirs.Oldest, ours.Newest, n.Self().Name)
	}
	return ""
}

// compare notes whether a peer's hello lets the two work together, and warns once if a member's does not.
func (n *Network) compare(id peer.ID, theirs generations) error {
	mismatch := n.mismatch(theirs)
	member, known := n.roster.Member(id)
	news := false
	n.locked(func() {
		if news = known && mismatch != "" && n.mismatches[id] != mismatch; news {
			n.mismatches[id] = mismatch
		} else if mismatch == "" {
			delete(n.mismatches, id)
		}
	})
	if news {
		n.log.Warn(member.Name + " " + mismatch)
	}
	if mismatch != "" {
		return errors.New(mismatch)
	}
	return nil
}

// Mismatch says, after a member's name, why its release cannot work with this one. It is empty if that is not known.
func (n *Network) Mismatch(id peer.ID) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.mismatches[id]
}

func (n *Network) withMismatches(findings []relay.Finding) []relay.Finding {
	for _, member := range n.Members() {
		if mismatch := n.Mismatch(member.ID); mismatch != "" {
			findings = append(findings, relay.Finding{Topic: "release", Detail: member.Name + " " + mismatch})
		}
	}
	return findings
}
