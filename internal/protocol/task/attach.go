package task

// A run with an [Assign.Window] needs no [Peek]: it sends a [Glimpse] of each write, and waits
// while a window of them is not yet taken. An attached one also gets its stdin and signals that way.

// FeatureAttach is the feature of a need whose tasks have [Spec.Attached].
const FeatureAttach Feature = "attach"

const (
	// MaxWindow bounds [Assign.Window].
	MaxWindow = 4 << 20
	// MaxPiece bounds the data of a glimpse that a run sends by itself.
	MaxPiece = 64 << 10
	// glimpseWeight keeps a window from holding millions of one-byte writes.
	glimpseWeight = 128
)

// Weight is how much of its run's window a glimpse takes.
func (g Glimpse) Weight() int {
	if size := len(g.Stdout.Data) + len(g.Stderr.Data); size > 0 {
		return size + glimpseWeight
	}
	return 0
}

// Pipes is a set of a command's standard files.
type Pipes uint8

// The members of [Pipes].
const (
	Stdin Pipes = 1 << iota
	Stdout
	Stderr
)

// Signals are those that an attached command can be sent. They go by name, since their numbers differ between systems.
var Signals = []string{"HUP", "INT", "QUIT", "TERM", "USR1", "USR2"}

// Control is a message to a run that has a window.
type Control struct {
	Key     Key `cbor:"1,keyasint"`
	Attempt int `cbor:"2,keyasint"`
	// Taken is the weight of the glimpses that have been taken since the last.
	Taken int `cbor:"3,keyasint,omitzero"`
	// Stdin is at most a window ahead of [Glimpse.Read]. It and the rest are only for an attached run.
	Stdin []byte `cbor:"4,keyasint,omitempty"`
	// Close ends stdin after all that was sent, or leaves stdout or stderr with no reader.
	Close  Pipes  `cbor:"5,keyasint,omitzero"`
	Signal string `cbor:"6,keyasint,omitzero"`
}
