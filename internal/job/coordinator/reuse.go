package coordinator

import (
	"bytes"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// receipts finds the records that spare a task its run.
type receipts struct {
	// own are this job's, and earlier those of the jobs that it resumes.
	own, earlier recordIndex
}

type recordIndex struct {
	latest     map[task.Key]*journal.Record
	distrusted map[distrust]struct{}
}

type distrust struct {
	key    task.Key
	signer peer.ID
}

func newReceipts(own, earlier []journal.Record) receipts {
	return receipts{own: newRecordIndex(own), earlier: newRecordIndex(earlier)}
}

func (r receipts) resuming() bool { return len(r.earlier.latest) > 0 }

func newRecordIndex(records []journal.Record) recordIndex {
	index := recordIndex{latest: map[task.Key]*journal.Record{}, distrusted: map[distrust]struct{}{}}
	for _, record := range records {
		index.add(record)
	}
	return index
}

func (x recordIndex) add(record journal.Record) {
	known := x.latest[record.Key]
	switch {
	case record.Distrust != "":
		x.distrusted[distrust{record.Key, record.Distrust}] = struct{}{}
		if known != nil && x.rejects(known) {
			delete(x.latest, record.Key)
		}
	case len(record.Receipts) > 0:
		// Only a success has holders. It is not replaced by another coordinator's failure.
		if !x.rejects(&record) && (known == nil || len(record.Holders) > 0 || len(known.Holders) == 0) {
			x.latest[record.Key] = &record
		}
	case known != nil && len(known.Holders) > 0:
		known.Holders = slices.Concat(known.Holders, record.Holders)
	}
}

func (x recordIndex) rejects(record *journal.Record) bool {
	_, distrusted := x.distrusted[distrust{record.Key, record.Receipts[0].Signer}]
	return distrusted && len(record.Receipts) == 1
}

// record leaves out an open job, whose results are of use only to the program that waits for them.
func (c *Coordinator) record(record journal.Record) {
	if c.calls != nil {
		return
	}
	c.receipts.own.add(record)
	c.Journal.Append(c.job.ID, record)
}

// reuse answers Prepare from the journal, if it has a receipt that still holds.
func (c *Coordinator) reuse(t *taskState, inputs []scheduler.Input) bool {
	record, own := c.receipts.own.latest[t.key]
	if !own {
		if record = c.receipts.earlier.latest[t.key]; record == nil || c.receipts.own.rejects(record) {
			return false
		}
	}
	receipt, err := record.Receipts[0].Peek()
	switch {
	case err != nil:
		return false
	case receipt.Failure != nil:
		if own {
			t.failure = &attempt{record: *record, receipt: receipt}
			c.scheduler.Reject(t.id)
		}
		return own
	case len(record.Receipts) < c.stepOf(t).Verify, c.check(t, receipt) != nil, !c.readAll(t, receipt):
		return false
	case !own && !c.sameTools(c.graph.NeedOf(t.step), record.Receipts[0].Signer, receipt.Tools):
		return false
	}

	reused := &attempt{record: *record, receipt: receipt}
	if !own {
		reused.record.Cached = true
		c.record(reused.record)
	}
	c.setAccepted(t, reused)
	holders := []scheduler.PeerID{c.workers.get(record.Receipts[0].Signer).number}
	for _, id := range record.Holders {
		holders = append(holders, c.workers.get(id).number)
	}
	c.succeed(t, receipt)
	if bulk := bulkOf(receipt); len(bulk) > 0 && !slices.ContainsFunc(bulk, func(f task.File) bool { return !c.Store.Has(f.Entry) }) {
		holders = append(holders, c.workers.get(c.self).number)
		// The collector pins results, as far as the store has room.
		if len(c.resultsOf(t)) == 0 {
			c.job.Pin.Add(task.Entries(bulk)...)
		}
	}
	result := c.resultOf(t, receipt)
	result.Wanted = !c.collected(t)
	c.scheduler.Reuse(t.id, result, holders, inputs)
	if phase := c.scheduler.Phase(t.id); phase == scheduler.Done {
		c.reportIfCollected(t)
	}
	return true
}

// sameTools reports whether the programs that made a receipt are unchanged: on
// the peer that made it or, if that is away, on some peer that could run the task now.
func (c *Coordinator) sameTools(need int, maker peer.ID, tools []byte) bool {
	if w := c.workers.byID[maker]; w != nil && w.meets(need) {
		return bytes.Equal(w.verdicts[need].Tools, tools)
	}
	candidates := 0
	for _, w := range c.workers.byNumber {
		if w.meets(need) {
			if bytes.Equal(w.verdicts[need].Tools, tools) {
				return true
			}
			candidates++
		}
	}
	return candidates == 0
}
