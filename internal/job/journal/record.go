package journal

import (
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// Header is what a peer knows of a job without reading its records.
type Header struct {
	Summary jobs.Summary `cbor:"1,keyasint"`
	// Job is the CID of the signed job.
	Job       cid.Cid `cbor:"2,keyasint"`
	Submitter peer.ID `cbor:"3,keyasint"`
	// Source is the folder that the inputs came from, and Recipe a digest of the steps.
	Source string `cbor:"4,keyasint,omitzero"`
	Recipe []byte `cbor:"5,keyasint,omitempty"`
	// Keepers carry a detached job on, the first that is there.
	Keepers []peer.ID `cbor:"6,keyasint,omitempty"`
	// Delivered is set once the results have been written for the submitter.
	Delivered bool `cbor:"7,keyasint,omitzero"`
	// Bundle is the CID of the steps and inputs that the signed job stands for.
	Bundle cid.Cid `cbor:"8,keyasint"`
	// Unattended jobs go on when a daemon starts. Others do so only if somebody waits.
	Unattended bool `cbor:"9,keyasint,omitzero"`
	// KeepOrder prints the tasks' stdout in the order of steps and items.
	KeepOrder bool `cbor:"10,keyasint,omitzero"`
	// Tag is [jobs.Options.Tag].
	Tag bool `cbor:"11,keyasint,omitzero"`
	// Warrant is set on a keeper.
	Warrant *wire.Signed[task.Warrant] `cbor:"12,keyasint,omitzero"`
}

// Record is one fact about a task. Receipts are filed under what the task
// read, so the records of two coordinators of one job can be merged in any
// order and still give one consistent set of results.
type Record struct {
	Key task.Key `cbor:"1,keyasint"`
	// Receipts are the accepted receipt, then those of the replicas that
	// agreed with it; or the last receipt of a task that failed for good.
	Receipts []wire.Signed[task.Receipt] `cbor:"2,keyasint,omitempty"`
	// Holders have the outputs. With no Receipts, they add to those known.
	Holders []peer.ID `cbor:"3,keyasint,omitempty"`
	// Distrust says that this peer's receipt for the task must not be used.
	Distrust peer.ID `cbor:"4,keyasint,omitzero"`

	PeerName string    `cbor:"5,keyasint,omitzero"`
	Attempts int       `cbor:"6,keyasint,omitzero"`
	Started  time.Time `cbor:"7,keyasint,omitzero"`
	// Cached is set if the receipt came from an earlier job.
	Cached bool `cbor:"8,keyasint,omitzero"`
}

// Outcome is how a job ended, or how it stands.
type Outcome struct {
	State jobs.State `cbor:"1,keyasint"`
	// Reason says why a job ended before its tasks did, and NoPeer that it was for want of peers.
	Reason string              `cbor:"2,keyasint,omitzero"`
	NoPeer bool                `cbor:"3,keyasint,omitzero"`
	Steps  []jobs.StepProgress `cbor:"4,keyasint,omitempty"`
	// Tasks are in the order of steps and items.
	Tasks []Task `cbor:"5,keyasint,omitempty"`
	// Results are to be written in order.
	Results       []task.File `cbor:"6,keyasint,omitempty"`
	Intermediates []string    `cbor:"7,keyasint,omitempty"`
	Coordinator   string      `cbor:"8,keyasint,omitzero"`
	// Unforeseen are the results whose paths only a spawned step named.
	Unforeseen []string `cbor:"9,keyasint,omitempty"`
	// After is [jobs.Report.After].
	After map[string][]string `cbor:"10,keyasint,omitempty"`
	// Cached are the results that an earlier job made.
	Cached []string `cbor:"11,keyasint,omitempty"`
	// Removed has, by folder result, the submitter's files that an update in place removed from it.
	Removed map[string][]string `cbor:"12,keyasint,omitempty"`
}

// Task is one task of an [Outcome].
type Task struct {
	Report jobs.TaskReport `cbor:"1,keyasint"`
	// Step indexes [Outcome.Steps]. Spawned steps of one name share an entry there, and differ in Branch.
	Step   int    `cbor:"2,keyasint,omitzero"`
	Branch uint64 `cbor:"5,keyasint,omitzero"`
	// Number counts the step's tasks from 1. It is 0 for a step that could not be planned.
	Number int       `cbor:"3,keyasint,omitzero"`
	Stdout task.File `cbor:"4,keyasint,omitzero"`
}
