package coordinator

import (
	"cmp"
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
	// redo stops it from reusing an earlier job's receipt.
	redo bool
	// retained is [planner.Node.Retained], until [Coordinator.LetGo].
	retained bool
	// earlier are the records of its attempts that are not its outcome.
	earlier []uint64
}

// taskState is what the coordinator knows of a task beyond the scheduler and the plan.
type taskState struct {
	standing
	key    task.Key
	sentTo []*executor
	flow   *flow
	saves  *saves
	// blobs are its large inputs from the submitter.
	blobs []cid.Cid

	// offered are the results that the scheduler has not yet decided on.
	offered           []*attempt
	accepted, failure *attempt
	// problem says why the task failed, if no receipt does.
	problem string
	noPeer  bool
	// unable has what peers said when they could not run it.
	unable map[*executor]string

	// lastResults turned out to be results only when the job was over.
	lastResults []task.File
	// collection numbers the latest fetch, so that a stale one is ignored.
	collection int
	// printedHere is set once its stdout and stderr have been fetched, as far as they can be.
	printedHere bool
	// here are the results that this peer holds.
	here             map[blocks.Entry]bool
	reused, reported bool
	// newestInput is a time that nothing that it writes may precede, and redated says that its receipt's did.
	newestInput int64
	redated     bool
}

func (c *Coordinator) prepare(t *taskState) {
	if t.gate {
		c.open(t)
		return
	}
	spec, producers, err := c.plan.Resolve(t.id)
	if err != nil {
		c.reject(t, err)
		return
	}
	c.keys.give(t, spec, c.plan.Needs()[c.plan.NeedOf(t.step)])
	t.earlier = append(t.earlier, c.job.Receipts.notes[t.key]...)
	delete(c.job.Receipts.notes, t.key)
	t.newestInput = newestOf(spec.Inputs)
	inputs := c.weigh(t, spec, producers)
	if !c.reuse(t, inputs) && c.mayRun("the command's run was lost") {
		c.recoverCheckpoints(t, spec)
		c.scheduler.Queue(t.id, inputs)
	}
}

func (c *Coordinator) reject(t *taskState, err error) {
	t.problem = err.Error()
	c.scheduler.Reject(t.id)
}

func (c *Coordinator) assign(t *taskState, e *executor, from scheduler.CheckpointID) {
	spec, producers, err := c.plan.Resolve(t.id)
	if err != nil {
		c.end(journal.Ending{State: jobs.Failed, Reason: err.Error()})
		return
	}
	if !c.mayRun("the command's run was lost") {
		return
	}
	r, unstored := c.beginRun(t, e), c.lighten(t, spec.Inputs, producers)
	c.noteShipped(t, e)
	c.nameZone(t, e, &spec)
	if need := c.plan.NeedOf(t.step); e.meets(need) {
		c.compareBuilds(t, e.name, e.verdicts[need])
	}
	files, producers := c.withSoftware(t, spec.Inputs, producers)
	message := task.Down{Assign: &task.Assign{Key: t.key, Need: c.plan.NeedOf(t.step), Attempt: c.scheduler.Attempts(t.id),
		Spec: spec, Sources: c.sourcesFor(e, files, func(i int) planner.ID { return producers[i] }),
		Flow: c.newFlow(t, e), Writers: len(c.writersOf(t)), Unsigned: c.job.Unsigned, Ticket: c.ticket(t.key, e), Sent: time.Now().UnixNano()}}
	c.number(t, message.Assign)
	if t.saves != nil {
		c.resume(t, e, from, message.Assign)
	}
	c.tapRun(t, e, r, message.Assign)
	if unstored = append(unstored, c.fileTimes(message.Assign)...); len(unstored) == 0 {
		e.send(message)
		return
	}
	r.withheld = true
	c.offLoop(func() (err error) {
		for i := 0; i < len(unstored) && err == nil; i++ {
			_, err = c.Store.PutBytes(c.job.Pin, unstored[i].Data)
		}
		return err
	}, func(err error) {
		if err != nil {
			c.outOfRoom(err)
			return
		}
		for _, file := range unstored {
			c.stored[file.Entry.CID] = true
		}
		if r.withheld = false; e.runs[t] == r {
			e.send(message)
		}
	})
}

// lighten limits a step's inline inputs to what its messages may carry. The rest are served
// from here, since receipts brought them and their makers may be gone. It returns those that are yet to be stored.
func (c *Coordinator) lighten(t *taskState, inputs []task.File, producers []planner.ID) (unstored []task.File) {
	room := max(task.MaxInlineTotal, maxInlinePerStep/c.stepOf(t).tasks)
	for i, input := range inputs {
		if room -= len(input.Data); room >= 0 || len(input.Data) == 0 {
			continue
		}
		if !c.stored[input.Entry.CID] {
			unstored = append(unstored, input)
		}
		inputs[i].Data, producers[i] = nil, planner.Submitter
	}
	return unstored
}

func (c *Coordinator) succeed(t *taskState, receipt task.Receipt) {
	// The receipt may be an earlier job's, or have followed another coordinator's clock.
	outputs, redated := task.NotBefore(receipt.Outputs, t.newestInput)
	t.redated = redated
	c.plan.Succeed(t.id, outputs)
	c.plan.Spawn(t.id, receipt.Spawned)
}

func (c *Coordinator) accept(t *taskState, e *executor) {
	a := t.offered[slices.IndexFunc(t.offered, func(a *attempt) bool { return a.signer == e.id })]
	a.holders = []peer.ID{e.id}
	for _, other := range t.offered {
		if other == a {
			continue
		}
		if c.stepOf(t).Verify > 1 && Digest(other.receipt, true) == Digest(a.receipt, true) {
			a.record.Receipts, a.holders = append(a.record.Receipts, other.record.Receipts[0]), append(a.holders, other.signer)
		}
		c.note(t, journal.Superseded, other.peerName, other.started, other.resumed, other.receipt)
	}
	if old := t.accepted; old != nil {
		c.note(t, journal.Lost, old.peerName, old.started, old.resumed, old.receipt) // or it would not have run again
		t.reported = t.reported && Digest(old.receipt, false) == Digest(a.receipt, false)
	}
	c.setAccepted(t, a)
	t.offered, t.failure, t.sentTo, t.printedHere = nil, nil, nil, false
	c.succeed(t, a.receipt)
	c.noteHolder(t, e.id)
	c.noteResumed(t, a)
	c.journal(t, a)
	c.settle(t)
}

func (c *Coordinator) fail(t *taskState, cause scheduler.Cause) {
	if t.accepted != nil {
		c.plan.Forget(t.id)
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
	switch {
	case cause == scheduler.Failing && t.failure != nil && t.failure.record != nil:
		c.journal(t, t.failure)
	case cause != scheduler.Rejected:
		// With no receipt to show for it, a replay would run the task again.
		failure := &task.Failure{Reason: t.problem}
		if t.failure != nil {
			failure.Reason = cmp.Or(t.problem, t.failure.receipt.Failure.Reason)
		}
		record := journal.Record{Key: t.key, Unsigned: &task.Receipt{Failure: failure}}
		if t.failure != nil && t.failure.record != nil {
			last := t.failure.record.Receipt()
			last.Failure.Reason = failure.Reason
			record.Unsigned, record.PeerName, record.Started, record.Resumed = &last, t.failure.peerName, t.failure.started, t.failure.resumed
		}
		t.failure = newAttempt(record, *record.Unsigned)
		t.failure.record = &record
		c.journal(t, t.failure)
	}
	c.fetchPrinted(t, t.failure)
	c.shelveCheckpoints(t)
}

func (c *Coordinator) void(t *taskState, cause scheduler.Cause) {
	if t.gate {
		t.problem, t.collection = "", t.collection+1
		c.scheduler.Remove(c.plan.Shut(t.id))
		return
	}
	if t.accepted != nil {
		if cause == scheduler.Outvoted {
			c.job.Log.Append(journal.Record{Key: t.key, Distrust: t.accepted.signer})
			c.job.Receipts.own.distrust(t.key, t.accepted.signer)
		}
		t.earlier = append(t.earlier, t.accepted.ref.Number)
		if c.scheduler.Phase(t.id) != scheduler.Removed {
			c.plan.Forget(t.id)
		}
	}
	c.setAccepted(t, nil)
	for _, e := range t.sentTo {
		delete(e.runs, t)
	}
	c.keys.takeBack(t)
	*t = taskState{standing: t.standing, collection: t.collection + 1}
}
