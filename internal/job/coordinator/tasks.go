package coordinator

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// maxInlinePerStep is how many bytes of small inputs may ride in the tasks of a step that has few.
const maxInlinePerStep = 32 << 20

// standing is what stays true of a task when it is voided.
type standing struct {
	id   planner.ID
	step int
	gate bool
	// independent tasks read no other's outputs, so nothing upstream can void them.
	independent bool
	// readers counts the tasks that read its stream.
	readers int32
	// batch is set in an open job.
	batch *Batch
}

// taskState is what the coordinator knows of a task beyond the scheduler and the plan.
type taskState struct {
	standing
	key     task.Key
	started time.Time
	flow    *flow
	// blobs are its large inputs from the submitter.
	blobs []cid.Cid

	// offered are the results that the scheduler has not yet decided on.
	offered           []*attempt
	accepted, failure *attempt
	// problem says why the task failed, if no receipt does.
	problem string
	noPeer  bool

	// lastResults turned out to be results only when the job was over.
	lastResults []task.File
	// collection numbers the latest fetch, so that a stale one is ignored.
	collection int
	reported   bool
}

// attempt is a run that ended with a receipt.
type attempt struct {
	record  journal.Record
	receipt task.Receipt
}

func (c *Coordinator) prepare(t *taskState) {
	if t.gate {
		c.open(t)
		return
	}
	spec, producers, err := c.graph.Resolve(t.id)
	if err != nil {
		c.reject(t, err)
		return
	}
	c.keys.give(t, spec, c.graph.Needs()[c.graph.NeedOf(t.step)])
	inputs := c.weigh(t, spec, producers)
	if !c.reuse(t, inputs) {
		c.scheduler.Queue(t.id, inputs)
	}
}

func (c *Coordinator) reject(t *taskState, err error) {
	t.problem = err.Error()
	c.scheduler.Reject(t.id)
}

func (c *Coordinator) assign(t *taskState, w *worker) {
	spec, producers, err := c.graph.Resolve(t.id)
	if err == nil {
		err = c.lighten(t, spec.Inputs, producers)
	}
	if err != nil {
		c.end(ending{state: jobs.Failed, reason: err.Error()})
		return
	}
	t.started = time.Now()
	w.send(task.Down{Assign: &task.Assign{Key: t.key, Need: c.graph.NeedOf(t.step), Attempt: c.scheduler.Attempts(t.id),
		Spec: spec, Sources: c.sourcesFor(w, spec.Inputs, func(i int) planner.ID { return producers[i] }),
		Flow: c.newFlow(t, w), Writers: len(c.writersOf(t)), Unsigned: c.calls != nil}})
}

// lighten keeps a step's small inputs within what its messages may carry. The
// rest are served from here, since receipts brought them and their makers may be gone.
func (c *Coordinator) lighten(t *taskState, inputs []task.File, producers []planner.ID) error {
	room := max(task.MaxInlineTotal, maxInlinePerStep/c.stepOf(t).tasks)
	for i, input := range inputs {
		if room -= len(input.Data); room >= 0 || len(input.Data) == 0 {
			continue
		}
		if _, err := c.Store.PutBytes(c.job.Pin, input.Data); err != nil {
			return err
		}
		inputs[i].Data, producers[i] = nil, planner.Submitter
	}
	return nil
}

// receive takes a receipt from its signer's own stream. Its error means that the peer broke the protocol.
func (c *Coordinator) receive(w *worker, signed wire.Signed[task.Receipt]) error {
	receipt, err := signed.Peek()
	if err != nil {
		return err
	}
	if signed.Signer != w.id || len(receipt.Stderr) > task.MaxStderr {
		return errors.New("its receipt is another peer's, or has too much stderr")
	}
	t := c.keys.tasks[receipt.Key]
	if t == nil {
		return nil
	}
	if w.id != c.self && c.self == c.job.Submitter {
		c.Journal.AddCPU(max(receipt.CPU, 0))
	}
	a := &attempt{receipt: receipt, record: journal.Record{Key: t.key, Receipts: []wire.Signed[task.Receipt]{signed},
		PeerName: w.name, Started: time.Now().Add(-receipt.Wall)}}
	if receipt.Failure == nil {
		if err := c.check(t, receipt); err != nil {
			a.record.Receipts = nil // it must not be taken for a success later
			a.receipt = task.Receipt{Stderr: receipt.Stderr, Failure: &task.Failure{Reason: err.Error()}}
		}
	}
	switch phase := c.scheduler.Phase(t.id); {
	case a.receipt.Failure != nil:
		c.receiveFailure(t, w, a)
	case !c.readAll(t, receipt):
		c.scheduler.Returned(w.number, t.id)
	case phase >= scheduler.Parked && phase <= scheduler.Running:
		t.offered = append(slices.DeleteFunc(t.offered, func(old *attempt) bool { return old.signer() == w.id }), a)
		result := c.resultOf(t, receipt)
		// Whether its outputs are results is known once the plan has them.
		result.Wanted = result.Bytes > 0
		c.scheduler.Succeeded(w.number, t.id, result)
	}
	return nil
}

func (a *attempt) signer() peer.ID { return a.record.Receipts[0].Signer }

func (c *Coordinator) check(t *taskState, receipt task.Receipt) error {
	if err := checkStdout(receipt.Stdout); err != nil {
		return err
	}
	if c.plan != nil {
		if err := c.plan.CheckSpawned(t.id, receipt.Spawned); err != nil {
			return err
		}
	}
	return c.graph.Check(t.id, receipt.Outputs)
}

func (c *Coordinator) succeed(t *taskState, receipt task.Receipt) {
	if c.graph.Succeed(t.id, receipt.Outputs); c.plan != nil {
		c.plan.Spawn(t.id, receipt.Spawned)
	}
}

func checkStdout(stdout task.File) error {
	entry := stdout.Entry
	if !entry.CID.Defined() {
		return nil
	}
	entry.Path = "stdout"
	if entry.Kind != blocks.File || entry.Validate() != nil || len(stdout.Data) > 0 && blocks.Sum(stdout.Data) != entry.CID {
		return errors.New("returned a stdout that does not match its CID")
	}
	return nil
}

func (c *Coordinator) receiveFailure(t *taskState, w *worker, a *attempt) {
	if !c.runs(t, w) {
		return
	}
	if checkStdout(a.receipt.Stdout) != nil {
		a.receipt.Stdout = task.File{}
	}
	w.failedStep = t.step
	failure := a.receipt.Failure
	failure.Reason = remark(failure.Reason)
	// What the command itself said is worth more to the user than a later peer's trouble.
	if t.failure == nil || failure.Fault == task.TaskFault || t.failure.receipt.Failure.Fault != task.TaskFault {
		t.failure = a
	}
	switch failure.Fault {
	case task.TaskFault:
		c.scheduler.Failed(w.number, t.id)
	case task.UnfitFault:
		c.scheduler.Unfit(w.number, t.id)
	case task.InputFault:
		c.scheduler.Missing(w.number, t.id, c.producersOf(t, failure.Missing))
	default:
		c.scheduler.Faulted(w.number, t.id)
	}
}

func (c *Coordinator) producersOf(t *taskState, missing []cid.Cid) []planner.ID {
	spec, producers, err := c.graph.Resolve(t.id)
	if err != nil {
		return nil
	}
	lost := cid.NewSet()
	for _, id := range missing {
		lost.Add(id)
	}
	var found []planner.ID
	for i, input := range spec.Inputs {
		if !input.Inline() && lost.Has(input.Entry.CID) {
			found = append(found, producers[i])
		}
	}
	for _, id := range c.writersOf(t) {
		if a := c.tasks[id].accepted; a != nil && lost.Has(a.receipt.Stdout.Entry.CID) {
			found = append(found, id)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func (c *Coordinator) resultOf(t *taskState, receipt task.Receipt) scheduler.Result {
	result := scheduler.Result{Digest: Digest(receipt, c.stepOf(t).Verify > 1 || c.stepOf(t).To != ""), Took: max(receipt.Wall, 0),
		Fetched: receipt.Fetched, Fetching: receipt.Fetching}
	for _, file := range bulkOf(receipt) {
		result.Bytes += weight(file)
	}
	return result
}

// bulkOf returns what stays on the executor.
func bulkOf(receipt task.Receipt) []task.File {
	var bulk []task.File
	for _, file := range receipt.Outputs {
		if !file.Inline() {
			bulk = append(bulk, task.File{Entry: file.Entry})
		}
	}
	if !receipt.Stdout.Inline() {
		bulk = append(bulk, receipt.Stdout)
	}
	return bulk
}

func (c *Coordinator) accept(t *taskState, w *worker) {
	offered := t.offered
	a := offered[slices.IndexFunc(offered, func(a *attempt) bool { return a.signer() == w.id })]
	a.record.Attempts, a.record.Holders = c.scheduler.Attempts(t.id), []peer.ID{w.id}
	for _, other := range offered {
		if other != a && c.stepOf(t).Verify > 1 && Digest(other.receipt, true) == Digest(a.receipt, true) {
			a.record.Receipts = append(a.record.Receipts, other.record.Receipts[0])
			a.record.Holders = append(a.record.Holders, other.signer())
		}
	}
	if t.accepted != nil && Digest(t.accepted.receipt, false) != Digest(a.receipt, false) {
		t.reported = false
	}
	c.setAccepted(t, a)
	t.offered, t.failure = nil, nil
	c.succeed(t, a.receipt)
	c.noteHolder(t, w.id)
	c.record(a.record)
	c.reportIfCollected(t)
}

func (c *Coordinator) fail(t *taskState, cause scheduler.Cause) {
	if t.accepted != nil {
		c.graph.Forget(t.id)
	}
	c.setAccepted(t, nil)
	t.offered, t.reported = nil, false
	switch cause {
	case scheduler.Deadly:
		t.problem = "every peer that ran it vanished; it may be crashing them"
	case scheduler.Disagreed:
		t.problem = fmt.Sprintf("no %d peers gave the same outputs: the step is not deterministic", c.stepOf(t).Verify)
	case scheduler.Unreachable:
		t.problem = "its data could not be moved between the peers; `peer doctor` on each may say why"
		if t.failure != nil && strings.Contains(t.failure.receipt.Failure.Reason, "damaged") {
			t.problem = t.failure.receipt.Failure.Reason + "; check that disk, and submit the job again"
		}
	}
	if t.failure == nil || cause != scheduler.Failing {
		c.report(t)
		return
	}
	t.failure.record.Attempts = c.scheduler.Attempts(t.id)
	if len(t.failure.record.Receipts) > 0 {
		c.record(t.failure.record)
	}
	c.collectFailure(t)
}

func (c *Coordinator) void(t *taskState, cause scheduler.Cause) {
	if t.gate {
		t.problem, t.collection = "", t.collection+1
		c.scheduler.Remove(c.plan.Shut(t.id))
		return
	}
	if t.accepted != nil {
		if cause == scheduler.Outvoted {
			c.record(journal.Record{Key: t.key, Distrust: t.accepted.signer()})
		}
		if c.scheduler.Phase(t.id) != scheduler.Removed {
			c.graph.Forget(t.id)
		}
	}
	c.setAccepted(t, nil)
	c.keys.takeBack(t)
	*t = taskState{standing: t.standing, collection: t.collection + 1}
}
