package runner

import (
	"time"

	"github.com/moyai-net/moyai/internal/machine/zone"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// A helper reads a setup and then requests on its stdin, and answers each with
// a reply on its stdout. A third pipe carries orders, one byte each. When that
// one closes, also because the peer was killed, the helper ends its task and exits.
// Both ends are the same binary, so none of this has a version.

// The names by which this binary knows, from its argv[0], what it is to be.
const (
	helperName = "moyai-slot"
	guestName  = "moyai-wasm"
)

const (
	orderSuspend = 's'
	orderResume  = 'r'
	orderThaw    = 't'
	orderStop    = 'x'
	orderPeekNew = 'n'
	orderPeekAll = 'a'
	// Each [Nudge] is an order too.
)

const (
	maxRequest = 256 << 20
	maxReply   = MaxStdout + 2*heldStderr + 64<<10
)

type setup struct {
	_            struct{} `cbor:",toarray"`
	Plan         sandbox.Plan
	KeepPriority bool
	// Resident says that the pipes of a resident program follow the orders. It is the helper's only task.
	Resident bool
}

type request struct {
	_ struct{} `cbor:",toarray"`
	// Program is a path or a bare name. Empty means the helper's own binary.
	Program string
	Argv    []string
	// Script, if set, goes in a file whose path is added to Argv.
	Script        string
	Env           []string
	Zone          zone.Zone
	Stdin, Stdout string
	// Overlay asks for no task, but for Layers, relative to [sandbox.Plan.Bindable], in place of the last.
	Overlay    bool
	Layers     []string
	Limits     Limits
	Outputs    Outputs
	Saving     *Saving
	SaveStderr int64
	// Fed says that frames of input follow, and Live asks for stdout in replies of its own.
	Fed, Live        bool
	Pushed, Attached bool
}

type reply struct {
	_ struct{} `cbor:",toarray"`
	// Error is a failure of the helper, and not of the task.
	Error  string
	Result Result
	// Chunk is some of a live stdout. Another reply follows.
	Chunk []byte
	// Tails, of stdout and stderr, answer an order to peek, or are pushed. Another reply follows.
	Tails *[2]Tail
	// Frozen waits for an order to thaw, and Suspended answers one to suspend. Another reply follows.
	Frozen    *Frozen
	Suspended *suspension
}

type suspension struct {
	Wall   time.Duration
	Memory int64
}
