package objects

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	// A caller sends a Ref and then requests. The home replies to each in turn,
	// and ends with a farewell, which says that the unanswered ones never ran.
	callProtocol = "/moyai/objects/call/1"
	// A home sends a Ref and then the state, and gets a reply to each.
	moveProtocol = "/moyai/objects/move/1"

	maxName  = 128
	maxText  = 16 << 10
	maxValue = 8 << 20
	maxState = 64 << 20
	// maxEnvelope bounds a message without its value.
	maxEnvelope = 4 * maxText
	// window is how many of a stream's requests may be unanswered.
	window = 1024
)

// Place is one stay of an object on a peer.
type Place struct {
	Home peer.ID `cbor:"1,keyasint,omitzero" json:"home,omitzero"`
	// Epoch rises with every attempt at a move.
	Epoch uint64 `cbor:"2,keyasint,omitempty" json:"epoch,omitzero"`
	// Ticket is secret until the last home has let go, so it proves that it has.
	Ticket string `cbor:"3,keyasint,omitempty" json:"ticket,omitzero"`
}

func (p Place) check() error { return cmp.Or(checkPeer(p.Home), checkName(p.Ticket)) }

// checkPeer catches an ID that was sent as text, which decoding does not check.
func checkPeer(id peer.ID) (err error) {
	if id != "" {
		_, err = peer.IDFromBytes([]byte(id))
	}
	return err
}

// Ref names an object for good. Its place is only where to look first.
type Ref struct {
	ID    string `cbor:"1,keyasint" json:"id,omitzero"`
	Type  string `cbor:"2,keyasint" json:"type,omitzero"`
	Name  string `cbor:"3,keyasint,omitempty" json:"name,omitzero"`
	Place Place  `cbor:"4,keyasint" json:"at,omitzero"`
}

func (r Ref) String() string { return fmt.Sprintf("%s %q", r.Type, cmp.Or(r.Name, r.ID)) }

func (r Ref) check() error {
	if r.ID == "" || r.Type == "" || r.Place.Home == "" {
		return errors.New("the reference is empty: get one from Publish or Lookup")
	}
	return cmp.Or(checkName(r.ID), checkName(r.Type), checkName(r.Name), r.Place.check())
}

func checkName(name string) error {
	if len(name) > maxName {
		return fmt.Errorf("a name has %d bytes, and the limit is %d", len(name), maxName)
	}
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("the name %q is not printable", name)
	}
	return nil
}

func checkSize(what string, data []byte, limit int) error {
	if len(data) > limit {
		return fmt.Errorf("the %s has %d bytes as JSON, and the limit is %d MiB", what, len(data), limit>>20)
	}
	return nil
}

type verb uint8

const (
	verbCall verb = iota + 1
	verbMove
	verbRemove
	// verbCancel is not counted, and gets no reply.
	verbCancel
)

type request struct {
	Verb   verb    `cbor:"1,keyasint"`
	Method string  `cbor:"2,keyasint,omitempty"`
	Value  []byte  `cbor:"3,keyasint,omitempty"`
	To     peer.ID `cbor:"4,keyasint,omitzero"`
	// Number says which request to cancel, counting from 1.
	Number uint64 `cbor:"5,keyasint,omitempty"`
}

func (r request) check() error {
	if r.Verb < verbCall || r.Verb > verbCancel || r.Verb == verbMove && r.To == "" {
		return errors.New("the request makes no sense")
	}
	return cmp.Or(checkName(r.Method), checkPeer(r.To), checkSize("argument", r.Value, maxValue))
}

// weight is about what a request costs in memory while it waits.
func (r request) weight() int64 { return int64(len(r.Value)) + 1<<10 }

type outcome uint8

const (
	done outcome = iota + 1
	// failed is a method's own error or panic.
	failed
	refused

	// The rest are farewells.
	elsewhere
	absent
	removed
)

type reply struct {
	Outcome outcome `cbor:"1,keyasint"`
	Value   []byte  `cbor:"2,keyasint,omitempty"`
	Text    string  `cbor:"3,keyasint,omitempty"`
	Stack   string  `cbor:"4,keyasint,omitempty"`
	Place   Place   `cbor:"5,keyasint,omitzero"`
}

func (r reply) check() error {
	if r.Outcome < done || r.Outcome > removed || r.Outcome == elsewhere && r.Place.Home == "" || max(len(r.Text), len(r.Stack)) > maxText {
		return errors.New("the reply makes no sense")
	}
	return cmp.Or(r.Place.check(), checkSize("result", r.Value, maxValue))
}

func clip(text string) string { return text[:min(len(text), maxText)] }

// verdict is the reply that says only whether something worked.
func verdict(err error) reply {
	if err != nil {
		return reply{Outcome: refused, Text: clip(err.Error())}
	}
	return reply{Outcome: done}
}

type state []byte

func (s state) check() error { return checkSize("state", s, maxState) }

type message interface{ check() error }

// receive reads a message whose value has at most limit bytes.
func receive[M message](in *bufio.Reader, limit int) (M, error) {
	m, err := wire.Read[M](in, limit+maxEnvelope)
	if err != nil {
		return m, err
	}
	return m, m.check()
}
