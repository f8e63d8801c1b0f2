package registry

import (
	"crypto/sha256"
	"fmt"
	"math"

	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	// maxRecords bounds one job's journal as other holders can fill it.
	maxRecords = 10_000_000
	maxHolders = 1000
)

// merger adds other holders' records to this peer's journal, each once.
type merger struct {
	job *job
	// turn is held, across reads of the disk, by whoever uses the rest.
	turn chan struct{}
	// read counts the records of the own journal that are in seen.
	read int
	seen map[[32]byte]struct{}
}

func newMerger(j *job) *merger {
	return &merger{job: j, turn: make(chan struct{}, 1), seen: map[[32]byte]struct{}{}}
}

func (m *merger) merge(records []journal.Record) error {
	if len(records) == 0 {
		return nil
	}
	m.turn <- struct{}{}
	defer func() { <-m.turn }()
	d := m.job.d
	own, err := d.Journal.Records(m.job.id, m.read, math.MaxInt)
	if err != nil {
		return err
	}
	m.read += len(own)
	for _, record := range own {
		m.isNew(record)
	}
	for _, record := range records {
		if len(m.seen) >= maxRecords {
			return fmt.Errorf("the job's journal has more than %d records", maxRecords)
		}
		if m.isNew(record) && d.credible(record) {
			d.Journal.Append(m.job.id, record)
		}
	}
	return nil
}

func (m *merger) isNew(record journal.Record) bool {
	digest := sha256.Sum256(wire.Marshal(record))
	_, seen := m.seen[digest]
	m.seen[digest] = struct{}{}
	return !seen
}

// credible reports whether a record's receipts are signed and about its task
// and, if there are several, agree and come from members with different invites.
func (d *Docket) credible(record journal.Record) bool {
	if len(record.Holders) > maxHolders {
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
		member, known := d.Network.Member(signed.Signer)
		if !known || invites[member.Invite] || receipt.Failure != nil || i > 0 && digest != agreed {
			return false
		}
		agreed, invites[member.Invite] = digest, true
	}
	return true
}
