package executor

import (
	"cmp"
	"slices"
	"time"
)

// share is what a submitter, or one of its jobs, has had of the slots.
type share struct {
	cpus int
	// used is the slot time of its tasks that have ended.
	used time.Duration
}

// compare puts first who has fewer slots now, and then who has had less time.
func (s share) compare(other share) int {
	return cmp.Or(cmp.Compare(s.cpus, other.cpus), cmp.Compare(s.used, other.used))
}

// account is one submitter's standing.
type account struct {
	share share
	jobs  int
	// clock is the slot time that the last of its jobs to be served had used.
	clock time.Duration
}

// enqueue makes a task that has its inputs wait for a slot.
func (e *Executor) enqueue(r *run) {
	// Time spent asking for nothing earns no credit.
	j, a := r.job, r.job.account
	a.share.used, j.share.used = max(a.share.used, e.clock), max(j.share.used, a.clock)
	r.state, j.queue = queued, append(j.queue, r)
	e.dispatch()
}

// dispatch starts a worker for each task that can start.
func (e *Executor) dispatch() {
	for r := e.startNext(); r != nil; r = e.startNext() {
		e.work.Go(func() { e.serve(r) })
	}
}

// startNext gives slots to the task whose turn it is. If that does not fit yet,
// none overtakes it: so slots fall free for a wide task, and it cannot starve.
func (e *Executor) startNext() *run {
	if e.cpusInUse == e.config.Slots || e.busy != "" || e.leaving {
		return nil
	}
	var next *job
	for _, j := range e.jobs {
		if len(j.queue) > 0 && (next == nil || j.goesBefore(next)) {
			next = j
		}
	}
	if next == nil {
		return nil
	}
	r := next.queue[0]
	if e.cpusInUse+r.need.CPUs > e.config.Slots || e.memoryInUse+r.need.reserved > e.memory || r.need.GPUs > len(e.freeGPUs) {
		return nil
	}
	next.queue[0], next.queue = nil, next.queue[1:]
	e.clock, next.account.clock = max(e.clock, next.account.share.used), max(next.account.clock, next.share.used)
	e.occupy(r, +1)
	r.gpus, e.freeGPUs = slices.Clone(e.freeGPUs[:r.need.GPUs]), e.freeGPUs[r.need.GPUs:]
	r.state, r.since, e.running = running, time.Now(), append(e.running, r)
	r.slot = e.takeSlot(r)
	for _, s := range r.claims {
		s.noteStart(r.key)
	}
	return r
}

func (j *job) goesBefore(other *job) bool {
	if j.account != other.account {
		return cmp.Or(j.account.share.compare(other.account.share), cmp.Compare(j.submitter, other.submitter)) < 0
	}
	return cmp.Or(j.share.compare(other.share), cmp.Compare(j.id, other.id)) < 0
}

func (e *Executor) occupy(r *run, sign int) {
	cpus := sign * r.need.CPUs
	e.cpusInUse += cpus
	r.job.share.cpus += cpus
	r.job.account.share.cpus += cpus
	e.memoryInUse += int64(sign) * r.need.reserved
}

// serve runs a task, and then each that can start when the one before it ends.
func (e *Executor) serve(r *run) {
	for r != nil {
		receipt := e.perform(r)
		e.mu.Lock()
		e.report(r, receipt)
		e.mu.Unlock()

		// The coordinator need not wait for this.
		reusable := r.direct && !r.slot.spilled || r.slot.wipe()

		e.mu.Lock()
		e.vacate(r, reusable)
		r = e.startNext()
		e.dispatch()
		e.mu.Unlock()
	}
}

func (e *Executor) vacate(r *run, reusable bool) {
	e.running = without(e.running, r)
	e.occupy(r, -1)
	e.freeGPUs = append(e.freeGPUs, r.gpus...)
	// Even a task that takes no time must cost its job a turn.
	spent := max(time.Since(r.since), time.Microsecond) * time.Duration(r.need.CPUs)
	r.job.share.used += spent
	r.job.account.share.used += spent
	e.returnSlot(r.slot, reusable)
	e.retire(r)
}
