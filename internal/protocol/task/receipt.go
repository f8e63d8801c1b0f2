package task

import (
	"time"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
)

const (
	// MaxStderr is how much of the end of a task's stderr a receipt may carry, and a report shows.
	MaxStderr = 16 << 10
	// ShortStderr is how much a success carries beside [Receipt.WholeStderr].
	ShortStderr = 512
	// MaxLog bounds [Failure.Log].
	MaxLog = 4 << 10
)

// Receipt is an executor's statement of how one run of a task ended.
type Receipt struct {
	Key Key `cbor:"1,keyasint"`
	// Failure is nil if the task succeeded.
	Failure *Failure `cbor:"2,keyasint,omitzero"`
	// Outputs are sorted by path, and none lies inside another. A failed run has none, but for [Spec.Changes].
	Outputs []File `cbor:"3,keyasint,omitempty"`
	// Stdout is the zero File if the task printed nothing.
	Stdout File   `cbor:"4,keyasint,omitzero"`
	Stderr []byte `cbor:"5,keyasint,omitempty"`
	// Tools is the [Verdict.Tools] that held when the task ran.
	Tools []byte        `cbor:"6,keyasint,omitempty"`
	Wall  time.Duration `cbor:"7,keyasint,omitzero"`
	CPU   time.Duration `cbor:"8,keyasint,omitzero"`
	// Read is the [StreamDigest] of the task's stdin. The key cannot cover
	// that, since a reader starts before its writers end.
	Read    []byte  `cbor:"9,keyasint,omitempty"`
	Spawned Spawned `cbor:"10,keyasint,omitzero"`
	// Fetched is the size of the inputs that the peer lacked, and Fetching how long they took to come.
	Fetched  int64         `cbor:"11,keyasint,omitzero"`
	Fetching time.Duration `cbor:"12,keyasint,omitzero"`
	// WholeStderr is a file in the executor's store. It is set if Stderr is only the end.
	WholeStderr blocks.Entry `cbor:"13,keyasint,omitzero"`
	// StderrBytes is how much the task wrote there. It is 0 from a peer without [FeatureRecords].
	StderrBytes int64 `cbor:"14,keyasint,omitzero"`
	PeakMemory  int64 `cbor:"15,keyasint,omitzero"`
	// LeftOut is an output that may lack what was written to it before the [Checkpoint] that the run started from.
	LeftOut string `cbor:"16,keyasint,omitzero"`
	// StdinBytes is how much an attached task has read.
	StdinBytes int64 `cbor:"30,keyasint,omitzero"`
	// Removed are the paths among its inputs that a task with [Spec.Changes] no longer has, sorted.
	Removed []string `cbor:"19,keyasint,omitempty"`
}

// Spawned are the steps that a task adds to its job.
type Spawned struct {
	// File is the text of a job file.
	File string `cbor:"1,keyasint,omitzero"`
	// Steps, from a Go function, are an encoded list of jobs.Step.
	Steps string `cbor:"2,keyasint,omitzero"`
}

// Domain implements wire.Statement.
func (Receipt) Domain() string { return "moyai receipt 1" }

// Fault says whose failure it was, which decides what the coordinator does next.
type Fault uint8

const (
	// TaskFault is a non-zero exit, a missing output or a limit passed. It costs a retry.
	TaskFault Fault = iota
	// PeerFault means that this peer could not run the task, say for a full disk. Another may.
	PeerFault
	// InputFault means that no holder gave the inputs in [Failure.Missing].
	InputFault
	// UnfitFault means that this peer cannot hold the task's files, whose names its file system
	// confuses. It says nothing of other tasks. The first release takes it for a [PeerFault].
	UnfitFault
)

// Failure describes a run that did not succeed.
type Failure struct {
	Fault Fault `cbor:"1,keyasint,omitzero"`
	// Exit is the command's exit status, 128+n after signal n, and 0 if it never ran or ended well.
	Exit int `cbor:"2,keyasint,omitzero"`
	// Reason is for people: "exit status 9", `did not write "a.txt"`, "ran past its timeout of 5s".
	Reason string `cbor:"3,keyasint"`
	// Missing holds CIDs of the task's inputs.
	Missing []cid.Cid `cbor:"4,keyasint,omitempty"`
	// Partial is what the task had written of its outputs. It has no Data or
	// Contents, and is cached in the executor's store.
	Partial []blocks.Entry `cbor:"5,keyasint,omitempty"`
	// Log is the end of the declared output at LogPath, if that looks like a log and stderr is empty.
	LogPath string `cbor:"6,keyasint,omitzero"`
	Log     []byte `cbor:"7,keyasint,omitempty"`
	// StrictSandbox says that the command ran under Landlock, and might succeed on a peer with [Offer.FullSandbox].
	StrictSandbox bool `cbor:"8,keyasint,omitzero"`
	// TimedOut says that it ran past [Spec.Timeout]. A peer without [FeatureCheckpoint] does not tell.
	TimedOut bool `cbor:"9,keyasint,omitzero"`
	// TooSmall goes with [UnfitFault], if the task's inputs are more than all the disk that the peer gives.
	TooSmall bool `cbor:"10,keyasint,omitzero"`
	// Signal names the one that ended the command, such as "SEGV", unless its peer sent that for a limit.
	Signal string `cbor:"30,keyasint,omitzero"`
}
