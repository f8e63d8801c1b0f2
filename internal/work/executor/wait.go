package executor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

const (
	// maxWaiting bounds the Go functions that have given up their slots. Each holds a stack and a folder.
	maxWaiting = 10_000
	// resumeWithin is the first patience of [Executor.breakStall].
	resumeWithin = 5 * time.Second
)

var errTooManyWaiting = fmt.Errorf("%d functions on this peer already wait for calls of their own, which is the limit; give each call more of the work", maxWaiting)

// waits is how a Go function stands with the calls that it has made. Executor.mu guards it.
type waits struct {
	// waiters counts its goroutines that wait for a call.
	waiters int
	// lent is set while its slots, memory and GPUs are free for other tasks.
	lent bool
	// turn is set while it is in [Executor.resuming], and is closed when it may go on.
	turn chan struct{}
}

// Yield frees the function's slots while it waits for other tasks, until resume is called.
// If several of its goroutines wait, the last to resume blocks until the slots are back.
func (in *Invocation) Yield() (resume func(), err error) {
	e, r := in.executor, in.run
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case in.ctx.Err() != nil || r.aborted:
		return func() {}, nil
	case r.lent:
		e.stopResuming(r) // holding a slot through this wait could be a deadlock
	case e.waiting >= maxWaiting:
		return nil, errTooManyWaiting
	default:
		e.lend(r)
	}
	r.waiters++
	e.dispatch()
	return func() { e.resume(in.ctx, r) }, nil
}

func (e *Executor) lend(r *run) {
	e.setLent(r, true)
	e.queue.Lend(&r.place, e.now())
	e.returnGPUs(r)
	e.handedOver = time.Now()
	e.wakeSpaceWaiters() // this task frees no space until others have run
	r.tell(task.Up{Waiting: []task.Key{r.key}})
}

func (r *run) tell(message task.Up) {
	for _, s := range r.claims {
		s.send(message)
	}
}

func (e *Executor) announceFinal(r *run) {
	e.mu.Lock()
	defer e.mu.Unlock()
	r.tell(task.Up{Final: []task.Key{r.key}})
}

func (e *Executor) setLent(r *run, lent bool) {
	by := -1
	if r.lent = lent; lent {
		by = 1
	}
	e.waiting, r.job.waiting, e.advancing = e.waiting+by, r.job.waiting+by, e.advancing-by
}

// resume ends one wait. A function whose context has ended goes on with no slot, since it only has to return.
func (e *Executor) resume(ctx context.Context, r *run) {
	e.mu.Lock()
	if r.waiters--; r.waiters > 0 || !r.lent || ctx.Err() != nil {
		e.mu.Unlock()
		return
	}
	turn := make(chan struct{})
	r.turn, e.resuming = turn, append(e.resuming, r)
	e.dispatch()
	e.mu.Unlock()
	select {
	case <-turn:
	case <-ctx.Done():
		e.mu.Lock()
		defer e.mu.Unlock()
		if r.turn == turn {
			e.stopResuming(r)
			e.dispatch()
		}
	}
}

func (e *Executor) stopResuming(r *run) {
	if r.turn != nil {
		close(r.turn)
		r.turn, e.resuming = nil, without(e.resuming, r)
	}
}

// resumeAll gives functions their slots back in order, and reports whether none is left that wants them.
func (e *Executor) resumeAll() bool {
	for len(e.resuming) > 0 {
		r := e.resuming[0]
		// The limits may have been lowered below what it started with.
		if !e.queue.Fits(r.need.size()) && e.queue.Used().Slots > 0 || slices.ContainsFunc(r.gpus, e.gpuInUse) {
			return false
		}
		e.giveSlotsBack(r)
	}
	return true
}

func (e *Executor) giveSlotsBack(r *run) {
	e.stopResuming(r)
	e.setLent(r, false)
	e.queue.Reclaim(&r.place, e.now())
	e.takeGPUs(r)
	e.handedOver = time.Now()
	r.tell(task.Up{Resumed: []task.Key{r.key}})
}

// breakStall lets a function go on beyond the peer's slots if those have not changed hands for long,
// and a Go function has one: that may be blocked on a lock that the other took before its call.
// Each slot too many doubles the patience, so that tasks that are merely long get little company.
func (e *Executor) breakStall() {
	if len(e.resuming) == 0 || time.Since(e.handedOver) < resumeWithin<<min(max(e.queue.Used().Slots-e.config.Slots, 0), 10) {
		return
	}
	if slices.ContainsFunc(e.running, func(r *run) bool { return !r.lent && r.need.inGo() }) {
		e.giveSlotsBack(e.resuming[0])
	}
}
