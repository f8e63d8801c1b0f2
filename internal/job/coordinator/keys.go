package coordinator

import (
	"crypto/sha256"

	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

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
	first := task.KeyOf(spec, need)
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

// Digest stands for a receipt's outputs and steps and, for a replica or a stream's writer, its stdout too.
func Digest(receipt task.Receipt, withStdout bool) scheduler.Digest {
	entries := task.Entries(receipt.Outputs)
	if withStdout {
		entries = append(entries, receipt.Stdout.Entry)
	}
	encoded := wire.Marshal(entries)
	if receipt.Spawned != (task.Spawned{}) {
		encoded = wire.Append(encoded, receipt.Spawned)
	}
	if len(receipt.Removed) > 0 {
		encoded = wire.Append(encoded, receipt.Removed)
	}
	return sha256.Sum256(encoded)
}
