package registry

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	// maxRecords bounds one job's journal as other holders can fill it.
	maxRecords = 10_000_000
	maxHolders = 1000
	// maxCheckpoints is more than a scheduler keeps of one task.
	maxCheckpoints = 32
)

// merger adds other holders' records to this peer's journal, each once. On a
// keeper it also counts the journal against the disk cap.
type merger struct {
	job  *job
	turn turn
	// read counts the records of the own journal that are in seen.
	read uint64
	seen map[[32]byte]bool
	// room has the journal's size at the start, and counted of what has been added since.
	room    *blocks.Room
	counted int64
}

func newMerger(j *job) *merger {
	return &merger{job: j, turn: make(turn, 1), seen: map[[32]byte]bool{}}
}

func (m *merger) close() {
	if m.room != nil {
		m.room.Release()
	}
}

func (m *merger) account() error {
	release, _ := m.turn.take(context.Background())
	defer release()
	return m.reserve(0)
}

func (m *merger) reserve(more int64) error {
	if m.job.own {
		return nil
	}
	log, err := m.job.log()
	if err == nil && m.room == nil {
		var size int64
		m.counted = log.Added()
		if size, err = log.Stored(); err == nil {
			m.room, err = m.job.r.Store.Reserve(size)
		}
	}
	if err != nil {
		return err
	}
	if lacking := log.Added() + more - m.counted; lacking > 0 {
		if err = m.room.Grow(lacking); err == nil {
			m.counted += lacking
		}
	}
	return err
}

func (m *merger) merge(records []journal.Record) error {
	if len(records) == 0 {
		return nil
	}
	release, _ := m.turn.take(context.Background())
	defer release()
	log, err := m.job.log()
	if err == nil {
		err = log.Scan(m.read, func(number uint64, record journal.Record) { m.read, m.seen[identityOf(record)] = number, true })
	}
	news := false
	defer func() {
		if news {
			m.job.update(m.job.machine.Learned)
		}
	}()
	for i := 0; i < len(records) && err == nil; i++ {
		record, id := records[i], identityOf(records[i])
		if m.seen[id] || !m.job.r.credible(record) {
			continue
		}
		if len(m.seen) >= maxRecords {
			return fmt.Errorf("the job's journal has more than %d records", maxRecords)
		}
		record.Reuses = journal.Ref{} // it names a job of the sender's
		if err = m.reserve(int64(len(wire.Marshal(record)))); err == nil {
			log.Append(record)
			m.seen[id], news = true, news || len(record.Receipts) > 0
		}
	}
	return err
}

// mergeCheckpoints takes those of another holder's rows that are later than this peer's.
func (m *merger) mergeCheckpoints(rows []journal.Saved) error {
	if len(rows) == 0 {
		return nil
	}
	release, _ := m.turn.take(context.Background())
	defer release()
	log, err := m.job.log()
	for i := 0; i < len(rows) && err == nil; i++ {
		if row := rows[i]; log.SavedTasks() >= maxRecords {
			err = fmt.Errorf("the job's journal has the checkpoints of more than %d tasks", maxRecords)
		} else if len(row.Kept) <= maxCheckpoints && !slices.ContainsFunc(row.Kept, func(c journal.Checkpoint) bool { return len(c.Holders) > maxHolders }) {
			if err = m.reserve(int64(len(wire.Marshal(row)))); err == nil {
				log.MergeSaved(row)
			}
		}
	}
	return err
}

// identityOf is the same for a record that has passed through a release that knows fewer fields.
func identityOf(record journal.Record) [32]byte {
	if len(record.Receipts) > 0 {
		record = journal.Record{Key: record.Key, Receipts: record.Receipts, Holders: record.Holders}
	}
	return sha256.Sum256(wire.Marshal(record))
}

// credible reports whether a record says anything, and its receipts are signed and about its
// task and, if there are several, agree and come from members with different invites.
func (r *Registry) credible(record journal.Record) bool {
	if len(record.Holders) > maxHolders || len(record.Receipts)+len(record.Holders)+len(record.Distrust) == 0 && record.Unsigned == nil {
		return false
	}
	var agreed scheduler.Digest
	invites := map[string]bool{}
	for i, signed := range record.Receipts {
		receipt, err := signed.Open()
		if err != nil || receipt.Key != record.Key {
			return false
		}
		if len(record.Receipts) == 1 {
			break
		}
		digest := coordinator.Digest(receipt, true)
		member, known := r.Network.Member(signed.Signer)
		if !known || invites[member.Invite] || receipt.Failure != nil || i > 0 && digest != agreed {
			return false
		}
		agreed, invites[member.Invite] = digest, true
	}
	return true
}
