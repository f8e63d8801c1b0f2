package coordinator

import (
	"crypto/sha256"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/scheduler"
	"github.com/moyai-net/moyai/internal/task"
	"github.com/moyai-net/moyai/internal/wire"
)

// identity is what decides a task's result. Journals are filed under its
// digest, so its encoding never changes. The step's name and limits are left
// out: renaming a step or giving it more time repeats no work.
type identity struct {
	Item      string            `cbor:"1,keyasint,omitzero"`
	Command   task.Command      `cbor:"2,keyasint"`
	Env       []string          `cbor:"3,keyasint,omitempty"`
	Inputs    []blocks.Entry    `cbor:"4,keyasint,omitempty"`
	Outputs   []task.Output     `cbor:"5,keyasint,omitempty"`
	Function  string            `cbor:"6,keyasint"`
	Interface []byte            `cbor:"7,keyasint,omitempty"`
	Where     map[string]string `cbor:"8,keyasint,omitempty"`
	Uses      []string          `cbor:"9,keyasint,omitempty"`
}

// keys gives each prepared task its own key.
type keys struct {
	tasks map[task.Key]*taskState
	// lastTwin has the latest key given out for each identity that occurs more than once.
	lastTwin map[task.Key]task.Key
}

func newKeys() keys {
	return keys{tasks: map[task.Key]*taskState{}, lastTwin: map[task.Key]task.Key{}}
}

func (k keys) give(t *taskState, spec task.Spec, need task.Need) {
	first := task.Key(sha256.Sum256(wire.Marshal(identity{
		Item: spec.Item, Command: spec.Command, Env: spec.Env, Inputs: entriesOf(spec.Inputs), Outputs: spec.Outputs,
		Function: need.Function, Interface: need.Interface, Where: need.Where, Uses: need.Uses,
	})))
	t.key = first
	// An item that is given twice runs twice.
	if k.tasks[first] != nil {
		if last, ok := k.lastTwin[first]; ok {
			t.key = last
		}
		t.key = sha256.Sum256(t.key[:])
		k.lastTwin[first] = t.key
	}
	k.tasks[t.key] = t
}

func (k keys) takeBack(t *taskState) {
	if k.tasks[t.key] == t {
		delete(k.tasks, t.key)
	}
}

// Digest stands for a receipt's outputs and, for comparing replicas, its stdout too.
func Digest(receipt task.Receipt, withStdout bool) scheduler.Digest {
	entries := entriesOf(receipt.Outputs)
	if withStdout {
		entries = append(entries, receipt.Stdout.Entry)
	}
	return sha256.Sum256(wire.Marshal(entries))
}

func entriesOf(files []task.File) []blocks.Entry {
	entries := make([]blocks.Entry, len(files))
	for i, file := range files {
		entries[i] = file.Entry
	}
	return entries
}
