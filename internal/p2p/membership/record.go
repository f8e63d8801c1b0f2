package membership

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// maxRecord bounds the encoded size of one record with its chain.
const maxRecord = 32 << 10

// Record is a statement by a member, with the proof that its signer is one.
type Record[T wire.Statement] struct {
	Signed wire.Signed[bound[T]] `cbor:"1,keyasint"`
	Chain  Chain                 `cbor:"2,keyasint"`
}

// bound ties a statement to one of its signer's certificates, so that nobody
// can present it under another, or in another network.
type bound[T wire.Statement] struct {
	Invite    InviteID  `cbor:"1,keyasint"`
	Statement T         `cbor:"2,keyasint"`
	Network   NetworkID `cbor:"3,keyasint"`
	// Chain is the digest of the whole chain: any admin can certify the signer
	// again, with the same invite and a lower rank.
	Chain []byte `cbor:"4,keyasint"`
}

func (b bound[T]) Domain() string { return b.Statement.Domain() }

// Fingerprint stands for a record when two peers compare what they hold.
type Fingerprint uint64

// opened is a record with what it says.
type opened[T wire.Statement] struct {
	record      Record[T]
	statement   T
	signer      lineage
	fingerprint Fingerprint
	size        int
}

func sign[T wire.Statement](key crypto.PrivKey, chain Chain, statement T) (opened[T], error) {
	line, err := chain.read()
	if err != nil {
		return opened[T]{}, err
	}
	own := line.leaf()
	signed, err := wire.Sign(key, bound[T]{Invite: own.Invite, Statement: statement, Network: own.Network, Chain: chain.digest()})
	if err != nil {
		return opened[T]{}, err
	}
	return Record[T]{Signed: signed, Chain: chain}.read()
}

// Signer is who the record claims to be from.
func (r Record[T]) Signer() peer.ID { return r.Signed.Signer }

// read decodes a record without checking its signatures.
func (r Record[T]) read() (opened[T], error) {
	line, err := r.Chain.read()
	if err != nil {
		return opened[T]{}, err
	}
	size := len(wire.Marshal(r))
	if size > maxRecord {
		return opened[T]{}, fmt.Errorf("a record has %d bytes, and the limit is %d", size, maxRecord)
	}
	body, err := r.Signed.Peek()
	if err != nil {
		return opened[T]{}, err
	}
	swapped := !bytes.Equal(body.Chain, r.Chain.digest())
	if own := line.leaf(); swapped || own.Subject != r.Signer() || own.Invite != body.Invite || own.Network != body.Network {
		return opened[T]{}, errors.New("a record comes with a certificate that is not its own")
	}
	return opened[T]{record: r, statement: body.Statement, signer: line, fingerprint: r.fingerprint(), size: size}, nil
}

func (r Record[T]) verify(network NetworkID) (opened[T], error) {
	if _, err := r.Chain.verify(network); err != nil {
		return opened[T]{}, err
	}
	if _, err := r.Signed.Open(); err != nil {
		return opened[T]{}, err
	}
	return r.read()
}

func (r Record[T]) fingerprint() Fingerprint {
	sum := sha256.Sum256(r.Signed.Signature)
	return Fingerprint(binary.BigEndian.Uint64(sum[:]))
}
