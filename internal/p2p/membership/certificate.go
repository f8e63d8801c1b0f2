package membership

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// maxChain bounds the certificates from the founder to a member, both included.
const maxChain = 8

// ErrForeign reports a record from another network, or a peer that has none.
var ErrForeign = errors.New("not a member of this network")

// NetworkID is a hash of the founder's key and a random number, so a network
// that the same peer founds later is a different one.
type NetworkID [16]byte

func (id NetworkID) String() string { return hex.EncodeToString(id[:]) }

// InviteID is shared by all the members that one invite admitted.
type InviteID [16]byte

func (id InviteID) String() string { return hex.EncodeToString(id[:]) }

type certificate struct {
	Network NetworkID `cbor:"1,keyasint"`
	Subject peer.ID   `cbor:"2,keyasint"`
	Role    Role      `cbor:"3,keyasint"`
	// Invite is the network's random number in the founder's certificate.
	Invite InviteID `cbor:"4,keyasint"`
}

func (certificate) Domain() string { return "moyai certificate 1" }

// Chain proves a membership: the founder's own certificate, then one signed
// by each subject in turn for the next.
type Chain []wire.Signed[certificate]

// lineage is a chain that has been checked. An index into it is a depth: the
// number of invites between the founder and that peer.
type lineage []certificate

func (l lineage) depth() int        { return len(l) - 1 }
func (l lineage) leaf() certificate { return l[l.depth()] }

func networkOf(founder peer.ID, random InviteID) NetworkID {
	sum := sha256.Sum256(append([]byte(founder), random[:]...))
	return NetworkID(sum[:])
}

func foundChain(key crypto.PrivKey, self peer.ID) (Chain, error) {
	root := certificate{Subject: self, Role: Founder}
	rand.Read(root.Invite[:])
	root.Network = networkOf(self, root.Invite)
	signed, err := wire.Sign(key, root)
	return Chain{signed}, err
}

// verify checks every link. It knows nothing of revocations.
func (c Chain) verify(network NetworkID) (lineage, error) {
	line, err := c.read()
	if err != nil {
		return nil, err
	}
	for depth, cert := range line {
		if cert.Network != network {
			return nil, ErrForeign
		}
		issuer := line[max(depth-1, 0)]
		entitled := issuer.Role.MayInvite() && cert.Role.invitable()
		if depth == 0 {
			entitled = cert.Role == Founder && networkOf(cert.Subject, cert.Invite) == network
		}
		if !entitled || c[depth].Signer != issuer.Subject {
			return nil, errors.New("a certificate was signed by a peer that may not issue it")
		}
		if _, err := c[depth].Open(); err != nil {
			return nil, fmt.Errorf("bad certificate: %w", err)
		}
	}
	return line, nil
}

func (c Chain) digest() []byte {
	hash := sha256.New()
	for _, signed := range c {
		hash.Write(wire.Marshal(signed.Body))
	}
	return hash.Sum(nil)
}

// read decodes a chain without checking it.
func (c Chain) read() (lineage, error) {
	if len(c) == 0 {
		return nil, ErrForeign
	}
	if len(c) > maxChain {
		return nil, fmt.Errorf("a chain has %d certificates, and the limit is %d", len(c), maxChain)
	}
	line := make(lineage, len(c))
	for depth, signed := range c {
		var err error
		if line[depth], err = signed.Peek(); err != nil {
			return nil, fmt.Errorf("bad certificate: %w", err)
		}
	}
	return line, nil
}
