package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/machine/gpu"
	"github.com/moyai-net/moyai/internal/machine/zone"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/software"
	"github.com/moyai-net/moyai/internal/work/stream"
)

const (
	// maxBacklog bounds [Executor.backlog], which is about the memory that peers
	// make this one hold: their messages, and fileWeight for each file.
	maxBacklog = 4 * task.MaxMessage
	fileWeight = 256
)

// Why a task is ended early, as the log shows it.
var (
	errCancelled = errors.New("cancelled")
	errAbandoned = errors.New("stopped: its coordinator vanished")
	errOwner     = errors.New("given back: the owner needs the machine")
	errLeft      = errors.New("given back: the peer was shut down")
	errYielded   = errors.New("given back: its coordinator asked for it")
	errRevoked   = errors.New("stopped: a membership ended")
)

type state uint8

const (
	fetching state = iota
	queued
	running
)

// run is one task on this peer, from its assignment until its slot is free again.
type run struct {
	origin
	key      task.Key
	job      *job
	need     *need
	spec     task.Spec
	resume   *task.Checkpoint
	attempt  int
	weight   int
	flow     task.Flow
	unsigned bool
	assigned assignment
	// records is set if its coordinator has [task.FeatureRecords].
	records bool
	zone    zone.Zone
	// merge is set if the task reads a stream.
	merge *stream.Merge
	// link is set if it has a window.
	link   *link
	ctx    context.Context
	cancel context.CancelCauseFunc

	// These belong to whoever moves the run on: its fetch, the queue, then its worker.
	inputs  *blocks.Pin
	room    *blocks.Room
	layers  []layer
	sources task.Sources
	// software is held from before it is queued, and fetchedSoftware is the part of fetched that it took.
	software        software.Set
	fetchedSoftware int64
	// copied is the size of the inputs that are staged as copies.
	copied int64
	// fetched is the size of those that had to be fetched, which took fetching.
	fetched  int64
	fetching time.Duration
	// direct says that it is in memory, and values are then its outputs.
	direct bool
	// warm says that it is a call whose program has run here, so that only its values are fetched ahead.
	warm    bool
	values  []task.File
	outputs *blocks.Pin
	// staged is what its output globs matched before it ran.
	staged staged
	// spawned are the encoded steps that a Go function added.
	spawned string
	// began is when its inputs were laid out, and script is what bash then ran.
	began  time.Time
	script string
	// restored are the outputs that came with its checkpoint, and doubtful is one that may lack or repeat a part.
	restored []restoredOutput
	doubtful string

	credit credit

	// The rest is guarded by Executor.mu.
	state state
	// claims are the sessions that wait for its receipt.
	claims []*session
	// aborted means that no receipt is to come, or no other.
	aborted bool
	// grace runs while nobody claims it.
	grace *time.Timer
	since time.Time
	slot  *slot
	gpus  []gpu.GPU
	place place
	// saver is nil unless it makes checkpoints.
	saver      *saver
	suspension suspension
	waits
}

func (r *run) describe() Running {
	return Running{Job: r.job.id, JobName: r.job.name, Submitter: r.job.submitterName,
		Step: clip(r.spec.Step), Item: clip(r.spec.Item), Since: r.since}
}

// assign takes a task on. Its error means that the coordinator broke the protocol.
func (e *Executor) assign(s *session, a *task.Assign, size int) error {
	if a.Need < 0 || a.Need >= len(s.needs) {
		return fmt.Errorf("it assigned a task with need %d, and has told of %d", a.Need, len(s.needs))
	}
	n := s.needs[a.Need]
	r := &run{
		origin: origin{assigner: s.from, ticket: a.Ticket, genuine: a.Key == task.KeyOf(a.Spec, n.Need)},
		key:    a.Key, job: s.job, need: n, spec: a.NumberedSpec(), resume: a.Resume, attempt: a.Attempt, flow: a.Flow, unsigned: a.Unsigned,
		weight:   size + fileWeight*(len(a.Spec.Inputs)+len(a.Spec.Outputs)),
		assigned: assignment{a.Sent, time.Now()},
		inputs:   e.config.Store.NewPin(), records: s.features.Has(task.FeatureRecords), zone: s.zone,
	}
	e.learn(a.Sources.Peers)
	refusal := checkSpec(n, a.Spec, r.resumed())
	r.direct = refusal == nil && (n.resident() || r.inMemory())
	if a.Spec.Attached && (a.Window <= 0 || a.Spec.From != "" || n.Function != task.FunctionRun || n.resident()) {
		return errors.New("it attached a task that has no window, reads a stream or is no command")
	}
	if a.Window > 0 {
		if r.link = e.newLink(s, r, a.Window); a.Spec.Attached {
			r.weight += r.link.window
		}
	}
	if a.Spec.From != "" {
		if a.Writers < 0 || a.Writers > stream.MaxWriters {
			return fmt.Errorf("it assigned a task that reads %d writers, and the limit is %d", a.Writers, stream.MaxWriters)
		}
		r.merge, r.weight = e.config.Streams.NewMerge(a.Writers, e.fetchParts), r.weight+fileWeight*a.Writers
	}
	// A task with nothing to fetch is queued from here, which spares it a goroutine.
	r.warm, r.sources = refusal == nil && n.warm.Load() != nil, a.Sources
	ready := refusal == nil && a.Resume == nil && a.Spec.Mirrors == "" && (r.warm && e.holdWarm(r) ||
		len(n.Software) == 0 && !slices.ContainsFunc(a.Spec.Inputs, func(f task.File) bool { return !f.Inline() })) && e.reserve(r) == nil

	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case s.over, e.answerFromEarlier(s, a.Key):
	case e.refusal() != "" || e.leaving || n.withdrawn || e.outgrown(n):
		s.send(task.Up{Returned: []task.Key{a.Key}})
	case refusal != nil:
		e.refuse(s, r, refusal)
	case len(s.runs)-s.job.waiting >= task.MaxQueued*e.config.Slots:
		e.refuse(s, r, peerFault("has its limit of %d waiting tasks for each slot", task.MaxQueued))
	case e.backlog+r.weight > maxBacklog:
		e.refuse(s, r, peerFault("has too many tasks waiting"))
	default:
		r.ctx, r.cancel = context.WithCancelCause(context.Background())
		s.claim(r)
		e.backlog += r.weight
		e.advancing++
		r.place.Value = r
		e.queue.Add(&r.place, s.lines[a.Need], e.now())
		if ready {
			e.enqueue(r)
		} else {
			e.work.Go(func() { e.prefetch(r, a.Sources) })
		}
		e.correctLoad(s)
		return nil
	}
	r.releaseSpace()
	return nil
}

func (e *Executor) refuse(s *session, r *run, failure *task.Failure) {
	s.send(task.Up{Receipt: e.sign(r, task.Receipt{Key: r.key, Failure: failure})})
}

// answerFromEarlier spares a task its run if it is under way, or was finished
// for an earlier stream. A coordinator that assigns a task twice wants it run again.
func (e *Executor) answerFromEarlier(s *session, key task.Key) bool {
	r := s.runs[key]
	for _, other := range e.running {
		if r == nil && other.key == key && other.job == s.job && !other.aborted && other.mayPassTo(s) && !other.hungry() {
			r = other
			s.claim(r)
		}
	}
	if r != nil {
		if s.noteStart(key); r.lent {
			s.send(task.Up{Waiting: []task.Key{key}})
		}
		return true
	}
	res := s.job.resultOf[key]
	if res == nil || !res.mayPassTo(s) || slices.Contains(res.answered, s) {
		return false
	}
	res.answered = append(slices.DeleteFunc(res.answered, func(old *session) bool { return old.over }), s)
	s.deliver(res)
	s.flush()
	return true
}

func (s *session) claim(r *run) {
	r.stopGrace()
	s.runs[r.key], r.claims = r, append(r.claims, s)
}

func (s *session) unclaim(r *run) {
	delete(s.runs, r.key)
	r.claims = without(r.claims, s)
}

func (r *run) stopGrace() {
	if r.grace != nil {
		r.grace.Stop()
		r.grace = nil
	}
}

// disown ends a task, unless another coordinator wants it too.
func (e *Executor) disown(s *session, r *run, cause error) {
	if s.unclaim(r); len(r.claims) == 0 {
		e.abort(r, cause)
	}
}

// orphan lets a task run on for a while, for another session to claim.
func (e *Executor) orphan(s *session, r *run) {
	if s.unclaim(r); len(r.claims) > 0 {
		return
	}
	var grace *time.Timer
	grace = time.AfterFunc(task.Grace, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if r.grace == grace {
			e.abort(r, errAbandoned)
			e.reviewJob(r.job)
		}
	})
	r.grace = grace
}

// abort ends a task that nobody claims. Its fetch or its worker clears up.
func (e *Executor) abort(r *run, cause error) {
	if r.aborted {
		return
	}
	r.aborted = true
	r.stopGrace()
	r.cancel(cause)
	e.endSaving(r, false)
	if r.state == queued {
		e.retire(r)
	}
}

// retire is the last that happens to a run.
func (e *Executor) retire(r *run) {
	r.cancel(nil)
	e.queue.Remove(&r.place, e.now())
	r.releaseSpace()
	r.releaseLayers()
	e.backlog -= r.weight
	e.advancing--
	e.wakeSpaceWaiters()
}

func (e *Executor) wakeSpaceWaiters() {
	if e.spaceFreed != nil {
		close(e.spaceFreed)
		e.spaceFreed = nil
	}
}

// report sends a receipt to those who wait for it. A success is also retained for
// the next coordinator, and one that nobody waits for goes to any that there is.
func (e *Executor) report(r *run, receipt signedReceipt) {
	if r.aborted {
		receipt.outputs.release()
		return
	}
	claims := slices.Clone(r.claims)
	res := &result{origin: r.origin, key: r.key, receipt: receipt.signed, outputs: receipt.outputs, began: cmp.Or(r.began, r.since), sent: time.Now(), answered: claims}
	for _, s := range r.job.sessions {
		if slices.Contains(claims, s) {
			s.unclaim(r)
		} else if len(claims) > 0 || !receipt.succeeded || s.outbox == nil || !r.mayPassTo(s) {
			continue
		}
		s.deliver(res)
		// While the queue is deep the coordinator has no use for the news yet.
		if receipt.succeeded && len(s.pending) < r.job.share.Ready() && time.Since(r.since) < linger {
			s.flushSoon()
		} else {
			s.flush()
		}
	}
	r.aborted = true
	r.stopGrace()
	e.endSaving(r, receipt.succeeded)
	if receipt.succeeded && !r.spec.Attached { // another stream would lack the end of what it printed
		e.remember(r.job, res)
	}
	receipt.outputs.release()
	e.reviewJob(r.job)
}
