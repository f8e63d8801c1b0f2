package task

import (
	"crypto/sha256"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// SaveWithin is how long a task has to save its state once it is told to stop.
const SaveWithin = 20 * time.Second

// Checkpointing says which files hold a task's restart state. It is no part of the task's key.
type Checkpointing struct {
	// Paths are paths or globs in the task's folder.
	Paths []string      `cbor:"1,keyasint"`
	Every time.Duration `cbor:"2,keyasint"`
}

// Checkpoint is a task's restart state at one moment.
type Checkpoint struct {
	Task Key `cbor:"1,keyasint"`
	// Files are sorted by path, and none lies inside another.
	Files []File `cbor:"2,keyasint"`
	// Worked is the running time that led to it, over all the runs that it goes back through.
	Worked time.Duration `cbor:"3,keyasint,omitzero"`
	// LeftOut is one of the outputs that those runs had written to, and that are not in Files.
	LeftOut string `cbor:"4,keyasint,omitzero"`
}

// Key is the name under which peers copy, hold and release the files, as they do a task's outputs.
func (c Checkpoint) Key() Key {
	return sha256.Sum256(wire.Marshal([]any{"moyai checkpoint 1", c.Task, Entries(c.Files), c.Worked}))
}

// Unsaved says why a task's checkpoint could not be taken. That does not fail the task.
type Unsaved struct {
	Task   Key    `cbor:"1,keyasint"`
	Reason string `cbor:"2,keyasint"`
}
