package executor

import (
	"cmp"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/machine/gpu"
)

// share is what a submitter, or one of its jobs, has had of the slots.
type share struct {
	// cpus counts tasks that wait too, so that the jobs of the calls that they wait for go first.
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
// Functions that have waited for their calls go before any task that has yet to start.
func (e *Executor) startNext() *run {
	if !e.resumeAll() || e.cpusInUse >= e.config.Slots || e.busy != "" || e.leaving {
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
	if !e.fits(r) || r.need.GPUs > len(e.freeGPUs) {
		return nil
	}
	next.queue[0], next.queue = nil, next.queue[1:]
	e.clock, next.account.clock = max(e.clock, next.account.share.used), max(next.account.clock, next.share.used)
	r.gpus = slices.Clone(e.freeGPUs[:r.need.GPUs])
	e.occupy(r, +1)
	r.state, r.since, e.running = running, r.charged, append(e.running, r)
	r.slot = e.takeSlot(r)
	next.count(r.need.CPUs)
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

func (j *job) count(cpus int) {
	j.share.cpus += cpus
	j.account.share.cpus += cpus
}

func (e *Executor) fits(r *run) bool {
	return e.cpusInUse+r.need.CPUs <= e.config.Slots && e.memoryInUse+r.need.reserved <= e.memory
}

func (e *Executor) gpuInUse(g gpu.GPU) bool { return !slices.Contains(e.freeGPUs, g) }

// occupy takes a task's slots, memory and GPUs or, with a sign of -1, frees them.
func (e *Executor) occupy(r *run, sign int) {
	e.cpusInUse += sign * r.need.CPUs
	e.memoryInUse += int64(sign) * r.need.reserved
	if e.handedOver = time.Now(); sign > 0 {
		r.charged = e.handedOver
	}
	for _, g := range r.gpus {
		// After [Executor.breakStall] two tasks may have one card.
		shared := func(other *run) bool { return other != r && !other.lent && slices.Contains(other.gpus, g) }
		if sign > 0 {
			e.freeGPUs = without(e.freeGPUs, g)
		} else if !slices.ContainsFunc(e.running, shared) {
			e.freeGPUs = append(e.freeGPUs, g)
		}
	}
}

// charge makes a task's job pay for the slots that it has just freed.
func (e *Executor) charge(r *run) {
	// Even a task that takes no time must cost its job a turn.
	spent := max(e.handedOver.Sub(r.charged), time.Microsecond) * time.Duration(r.need.CPUs)
	r.job.share.used += spent
	r.job.account.share.used += spent
}

// serve runs a task, and then each that can start when the one before it ends.
func (e *Executor) serve(r *run) {
	for r != nil {
		receipt := e.perform(r)
		wipe := func() bool { return r.direct && !r.slot.spilled || r.slot.wipe() }
		// The coordinator need not wait for the wiping, unless what follows the task may need its space.
		wipeFirst := e.disk.tight()
		reusable := wipeFirst && wipe()
		e.mu.Lock()
		e.report(r, receipt)
		e.mu.Unlock()
		if !wipeFirst {
			reusable = wipe()
		}

		e.mu.Lock()
		e.vacate(r, reusable)
		r = e.startNext()
		e.dispatch()
		e.mu.Unlock()
	}
}

func (e *Executor) vacate(r *run, reusable bool) {
	e.running = without(e.running, r)
	if e.stopResuming(r); r.lent {
		e.setLent(r, false)
	} else {
		e.occupy(r, -1)
		e.charge(r)
	}
	r.job.count(-r.need.CPUs)
	e.returnSlot(r.slot, reusable)
	e.retire(r)
}
