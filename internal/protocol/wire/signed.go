package wire

import (
	"errors"
	"fmt"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
)

// Statement is a record that can be signed. Its domain is signed with it, so
// a signature on one kind of record is worthless on another.
type Statement interface {
	Domain() string
}

// Signed keeps the exact bytes that were signed, so that it still verifies
// after passing through a peer that knows fewer fields.
type Signed[T Statement] struct {
	Body      []byte  `cbor:"1,keyasint"`
	Signer    peer.ID `cbor:"2,keyasint,omitzero"`
	Signature []byte  `cbor:"3,keyasint"`
}

// Sign signs a statement with an Ed25519 key, which its peer ID holds whole.
func Sign[T Statement](key crypto.PrivKey, statement T) (Signed[T], error) {
	signer, err := peer.IDFromPrivateKey(key)
	if err != nil {
		return Signed[T]{}, err
	}
	signed := Signed[T]{Body: Marshal(statement), Signer: signer}
	signed.Signature, err = key.Sign(signed.message())
	return signed, err
}

// Open checks the signature and returns the statement. Whether the signer
// may make that statement is the caller's question.
func (s Signed[T]) Open() (T, error) {
	var none T
	key, err := s.Signer.ExtractPublicKey()
	if err != nil {
		return none, fmt.Errorf("signer's key: %w", err)
	}
	if ok, err := key.Verify(s.message(), s.Signature); err != nil || !ok {
		return none, errors.New("the signature does not match")
	}
	return s.Peek()
}

// Peek returns the statement unchecked, for one that came straight from its
// signer or from this peer's own disk.
func (s Signed[T]) Peek() (T, error) {
	return Unmarshal[T](s.Body)
}

func (s Signed[T]) message() []byte {
	var statement T
	return append([]byte(statement.Domain()+"\x00"), s.Body...)
}
