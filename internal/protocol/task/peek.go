package task

// MaxTail bounds the data of a [Tail].
const MaxTail = 16 << 10

// Peek asks for a [Glimpse] of each running command that has printed something.
type Peek uint8

const (
	// PeekNew leaves out what earlier glimpses held, and PeekAll does not.
	PeekNew Peek = iota + 1
	PeekAll
)

// Glimpse answers a [Peek], or comes unasked from a run that has a window.
type Glimpse struct {
	Key     Key  `cbor:"1,keyasint"`
	Attempt int  `cbor:"2,keyasint"`
	Stdout  Tail `cbor:"3,keyasint,omitzero"`
	Stderr  Tail `cbor:"4,keyasint,omitzero"`
	// Read is how many more bytes of [Control.Stdin] have gone to the command.
	Read int `cbor:"5,keyasint,omitzero"`
}

// Tail is the last of the End bytes that a task has written to stdout or stderr.
type Tail struct {
	Data []byte `cbor:"1,keyasint,omitempty"`
	End  int64  `cbor:"2,keyasint,omitzero"`
}

// Valid reports whether a peer that follows the protocol could have sent the tail.
func (t Tail) Valid() bool { return len(t.Data) <= MaxTail && int64(len(t.Data)) <= t.End }
