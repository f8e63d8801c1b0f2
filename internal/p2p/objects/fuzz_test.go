package objects

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// survives checks that a message which is accepted can be passed on as it is.
func survives[M message](t *testing.T, data []byte) {
	read := func(data []byte) (M, error) { return receive[M](bufio.NewReader(bytes.NewReader(data)), maxValue) }
	m, err := read(data)
	if err != nil {
		return
	}
	sent := wire.Append(nil, m)
	if again, err := read(sent); err != nil || !bytes.Equal(wire.Append(nil, again), sent) {
		t.Errorf("%+v came back as %+v, %v", m, again, err)
	}
}

func FuzzMessages(f *testing.F) {
	place := Place{Home: peer.ID("\x00\x02hi"), Epoch: 3, Ticket: "ticket"}
	f.Add(wire.Append(nil, Ref{ID: "id", Type: "counter", Name: "hits", Place: place}))
	f.Add(wire.Append(nil, request{Verb: verbCall, Method: "counter.add", Value: []byte("1")}))
	f.Add(wire.Append(nil, request{Verb: verbMove, To: place.Home}))
	f.Add(wire.Append(nil, request{Verb: verbCancel, Number: 1 << 63}))
	f.Add(wire.Append(nil, reply{Outcome: failed, Text: "panic", Stack: "main.go"}))
	f.Add(wire.Append(nil, reply{Outcome: elsewhere, Place: place}))
	f.Add(wire.Append(nil, state("{}")))
	f.Add([]byte{0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, data []byte) {
		survives[Ref](t, data)
		survives[request](t, data)
		survives[reply](t, data)
		survives[state](t, data)
	})
}
