package journal

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	bolt "go.etcd.io/bbolt"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const checkpointsTable = "checkpoints"

// Saved has the checkpoints of one task. It is replaced whenever they change, so the
// journal does not grow with time. One with none tells the job's other holders that they are gone.
type Saved struct {
	Task task.Key `cbor:"1,keyasint"`
	// Version counts the changes. Of two holders' rows, the higher stands.
	Version uint64 `cbor:"2,keyasint"`
	// Kept is oldest first.
	Kept []Checkpoint `cbor:"3,keyasint,omitempty"`
	// Paths and Zone are what the task ran with. Its key covers neither.
	Paths []string `cbor:"4,keyasint,omitempty"`
	Zone  string   `cbor:"5,keyasint,omitzero"`
	// Runner was the last peer to be sent the task, with a checkpoint that had Resumed of work.
	Runner  peer.ID       `cbor:"6,keyasint,omitzero"`
	Resumed time.Duration `cbor:"7,keyasint,omitzero"`
}

// Checkpoint is one that has not been discarded.
type Checkpoint struct {
	// State has no [task.File.Contents].
	State   task.Checkpoint `cbor:"1,keyasint"`
	Maker   peer.ID         `cbor:"2,keyasint,omitzero"`
	Holders []peer.ID       `cbor:"3,keyasint,omitempty"`
	Taken   time.Time       `cbor:"4,keyasint"`
	// Tools is as in a receipt.
	Tools []byte `cbor:"5,keyasint,omitempty"`
}

// checkpoints mirrors a job's table, so that no reader waits for the disk.
type checkpoints struct {
	mu      sync.Mutex
	rows    map[task.Key]*savedRow
	changes uint64
}

type savedRow struct {
	Saved
	size   int
	change uint64
}

func (l *Log) savedTable() Table[Saved] { return TableOf[Saved](l.journal, l.job, checkpointsTable) }

// loadCheckpoints passes over a damaged row, which costs one task its head start.
func (l *Log) loadCheckpoints(tx *bolt.Tx) error {
	bucket := l.savedTable().bucket(tx)
	if bucket == nil {
		return nil
	}
	return bucket.ForEach(func(_, data []byte) error {
		if c, err := wire.UnmarshalChecked[cell[Saved]](data); err == nil {
			l.saved.set(c.Row, len(data))
		}
		return nil
	})
}

func (c *checkpoints) set(row Saved, size int) {
	if c.rows == nil {
		c.rows = map[task.Key]*savedRow{}
	}
	c.changes++
	c.rows[row.Task] = &savedRow{row, size, c.changes}
}

func (c *checkpoints) get(key task.Key) *savedRow { return cmp.Or(c.rows[key], &savedRow{}) }

// Saved returns a task's row, which must not be changed. Its Version is 0 if there is none.
func (l *Log) Saved(key task.Key) Saved {
	l.saved.mu.Lock()
	defer l.saved.mu.Unlock()
	return l.saved.get(key).Saved
}

// Save replaces a task's row with its next version.
func (l *Log) Save(row Saved) {
	l.saved.mu.Lock()
	defer l.saved.mu.Unlock()
	row.Version = l.saved.get(row.Task).Version + 1
	l.putSaved(row)
}

// MergeSaved takes another holder's row, if that is the later one.
func (l *Log) MergeSaved(row Saved) {
	l.saved.mu.Lock()
	defer l.saved.mu.Unlock()
	if row.Version > l.saved.get(row.Task).Version {
		l.putSaved(row)
	}
}

func (l *Log) putSaved(row Saved) {
	size, before := len(wire.Marshal(row)), l.saved.get(row.Task).size
	l.saved.set(row, size)
	l.savedTable().Put(string(row.Task[:]), row)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.added += int64(size - before)
}

// SavedTasks counts the rows.
func (l *Log) SavedTasks() int {
	l.saved.mu.Lock()
	defer l.saved.mu.Unlock()
	return len(l.saved.rows)
}

// SavedSince returns a page of the rows that have changed after a cursor, which starts at 0
// and lasts as long as the journal is open.
func (l *Log) SavedSince(cursor uint64) (page []Saved, next uint64, more bool) {
	l.saved.mu.Lock()
	defer l.saved.mu.Unlock()
	if cursor == l.saved.changes {
		return nil, cursor, false
	}
	var changed []*savedRow
	for _, row := range l.saved.rows {
		if row.change > cursor {
			changed = append(changed, row)
		}
	}
	slices.SortFunc(changed, func(a, b *savedRow) int { return cmp.Compare(a.change, b.change) })
	for size := 0; len(page) < len(changed) && size < pageBytes; {
		row := changed[len(page)]
		page, size, cursor = append(page, row.Saved), size+row.size, row.change
	}
	return page, cursor, len(page) < len(changed)
}
