// Package fairshare decides whose task runs next on one peer.
//
// Submitters get equal time, and so do the jobs of one submitter that have the same priority.
// A job may ask for its turn without sending a task: it is then invited to send one, and the
// slot is kept for it meanwhile. A task that does not fit yet may be passed, but not for ever.
//
// The package has no goroutine, lock or clock. Times are durations since any fixed moment.
package fairshare

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// Queue holds one peer's tasks. T is the caller's own name for a task, and L for a [Line].
type Queue[T, L any] struct {
	// used adds up the tasks that hold resources, and asked also those that wait or fetch.
	capacity, used, asked Size
	accounts              []*account
	// clock is the time that the last submitter to be served had had.
	clock float64

	// waiting are the lines that have a task ready, or want a turn.
	waiting []*Line[T, L]
	// holding are the tasks and invitations that have resources.
	holding      []*Task[T, L]
	reservations []*reservation[T, L]
	// serial orders arrivals, starts and reservations.
	serial uint64
	// salt makes peers differ in whom they invite first.
	salt uint64
}

// New returns a queue with no capacity. The seed should differ between peers.
func New[T, L any](seed uint64) *Queue[T, L] { return &Queue[T, L]{salt: seed} }

// SetCapacity ends no task, even if they no longer fit.
func (q *Queue[T, L]) SetCapacity(capacity Size) { q.capacity = capacity }

// Used adds up what the running tasks hold, and what is kept for invited ones.
func (q *Queue[T, L]) Used() Size { return q.used }

// Fits reports whether so much is free.
func (q *Queue[T, L]) Fits(size Size) bool { return size.within(q.capacity.minus(q.used)) }

// Empty reports whether the queue knows of no job and no task.
func (q *Queue[T, L]) Empty() bool {
	return len(q.accounts)+len(q.waiting)+len(q.holding)+len(q.reservations) == 0 && q.used == Size{} && q.asked == Size{}
}

// Line is a series of tasks of one job and one size. They start in the order in which they became ready.
type Line[T, L any] struct {
	Value L
	job   *Job
	size  Size

	ready []*Task[T, L]
	// fetching counts its tasks that are not ready, and for which nothing is kept.
	fetching int
	// wants says that the job has more tasks elsewhere. muted is set once an invitation went unanswered.
	wants, muted bool
	// wantsFrom is when its wish for a turn counts as having arrived.
	wantsFrom time.Duration
	listed    bool
}

// NewLine needs no undoing once the line has no tasks and wants no turn.
func (q *Queue[T, L]) NewLine(job *Job, size Size, value L) *Line[T, L] {
	return &Line[T, L]{Value: value, job: job, size: size}
}

type stage uint8

const (
	absent stage = iota
	// An invitation is a place that is kept for a task that has yet to come.
	invitation
	fetching
	// An expected task is fetching, and has taken over an invitation.
	expected
	ready
	running
	// A lent task has started, and has freed its resources for a while.
	lent
)

// Task is a task's place in a queue. The caller makes it, and sets only the exported fields.
type Task[T, L any] struct {
	Value T
	// Saved is when it last made a checkpoint, or 0.
	Saved time.Duration

	line  *Line[T, L]
	stage stage
	// invited puts it before all others once it is ready.
	invited bool
	// yieldAsked is when it was last asked to yield, or 0.
	yieldAsked time.Duration
	// since and serial tell when it reached its stage.
	since  time.Duration
	serial uint64
	// weight is the slots that it is charged for while it holds resources.
	weight float64
}

// Add enters a task that does not have its inputs yet.
func (q *Queue[T, L]) Add(t *Task[T, L], line *Line[T, L], now time.Duration) {
	t.line, line.muted = line, false
	if line.wants {
		if i := slices.IndexFunc(q.holding, line.isInvitation); i >= 0 {
			kept := q.holding[i]
			t.stage, t.since, t.serial, t.weight, q.holding[i] = expected, kept.since, kept.serial, kept.weight, t
			return
		}
	}
	t.stage = fetching
	line.fetching++
	q.ask(line, +1)
	q.review(line, now)
}

// Ready makes a task that has its inputs wait for its turn.
func (q *Queue[T, L]) Ready(t *Task[T, L], now time.Duration) {
	line := t.line
	if t.invited = t.stage == expected; t.invited {
		q.release(t, now)
		line.ready = slices.Insert(line.ready, 0, t)
	} else {
		line.fetching--
		line.ready = append(line.ready, t)
	}
	line.job.ready++
	t.stage, t.since, t.serial = ready, now, q.nextSerial()
	q.review(line, now)
}

// Remove takes a task out, whatever its stage.
func (q *Queue[T, L]) Remove(t *Task[T, L], now time.Duration) {
	line := t.line
	switch t.stage {
	case absent:
		return
	case fetching:
		line.fetching--
	case ready:
		line.ready = without(line.ready, t)
		line.job.ready--
	case lent:
		line.job.count(-t.weight)
		q.ask(line, +1)
	case running:
		line.job.learn(now - t.since)
		fallthrough
	default:
		q.release(t, now)
	}
	t.stage = absent
	q.ask(line, -1)
	q.review(line, now)
}

// Lend frees a running task's resources until [Queue.Reclaim]. It still counts
// as running for the order, so that the jobs of the calls that it waits for go first.
func (q *Queue[T, L]) Lend(t *Task[T, L], now time.Duration) {
	q.release(t, now)
	t.line.job.count(t.weight)
	q.ask(t.line, -1)
	t.stage = lent
}

// Reclaim gives a task its resources back, whether or not they are free.
func (q *Queue[T, L]) Reclaim(t *Task[T, L], now time.Duration) {
	t.line.job.count(-t.weight)
	q.ask(t.line, +1)
	q.occupy(t, running, now)
}

// Next returns a task that is to start, or else a line whose job is to be invited to send one,
// or neither. Call it after every change until it returns neither, and about once a second.
func (q *Queue[T, L]) Next(now time.Duration) (start *Task[T, L], invite *Line[T, L]) {
	if q.used.Slots >= q.capacity.Slots || len(q.waiting) == 0 {
		return nil, nil
	}
	line := q.choose(q.moment(now))
	if line == nil {
		return nil, nil
	}
	q.advanceClocks(line.job, now)
	if len(line.ready) == 0 {
		q.ask(line, +1)
		q.occupy(&Task[T, L]{line: line}, invitation, now)
		return nil, line
	}
	t := line.ready[0]
	line.ready[0], line.ready = nil, line.ready[1:]
	line.job.ready--
	q.unreserve(line)
	q.occupy(t, running, now)
	q.review(line, now)
	return t, nil
}

// choose returns the first line in order that may go ahead. Those before it that do not fit get reservations.
func (q *Queue[T, L]) choose(at moment) *Line[T, L] {
	var first *Line[T, L]
	for line := range q.candidates() {
		if first == nil || compare(line, first, at) < 0 {
			first = line
		}
	}
	if first == nil || q.Fits(first.size) && q.mayPass(first, at) {
		return first
	}
	for _, line := range slices.SortedFunc(q.candidates(), func(a, b *Line[T, L]) int { return compare(a, b, at) }) {
		if !q.Fits(line.size) {
			q.reserve(line, at)
		} else if q.mayPass(line, at) {
			return line
		}
	}
	return nil
}

// candidates leaves out a line that only wants a turn while a task of its own is about to be ready.
func (q *Queue[T, L]) candidates() iter.Seq[*Line[T, L]] {
	return func(yield func(*Line[T, L]) bool) {
		for _, line := range q.waiting {
			if (len(line.ready) > 0 || line.fetching == 0) && !yield(line) {
				return
			}
		}
	}
}

// compare puts first the line whose turn it is.
func compare[T, L any](a, b *Line[T, L], at moment) int {
	if a.expects() != b.expects() {
		return trueFirst(a.expects())
	}
	if order := a.job.compare(b.job, at); order != 0 {
		return order
	}
	aTime, aSerial := a.arrival()
	bTime, bSerial := b.arrival()
	return cmp.Or(cmp.Compare(aTime, bTime), cmp.Compare(aSerial, bSerial))
}

func trueFirst(first bool) int {
	if first {
		return -1
	}
	return 1
}

// expects reports whether the line's next task came by invitation.
func (l *Line[T, L]) expects() bool { return len(l.ready) > 0 && l.ready[0].invited }

func (l *Line[T, L]) arrival() (time.Duration, uint64) {
	if len(l.ready) == 0 {
		return l.wantsFrom, 0
	}
	return l.ready[0].since, l.ready[0].serial
}

// review follows any change to a line.
func (q *Queue[T, L]) review(line *Line[T, L], now time.Duration) {
	if len(line.ready) == 0 {
		q.unreserve(line)
	}
	waits := len(line.ready) > 0 || line.wants && !line.muted
	if waits == line.listed {
		return
	}
	if line.listed = waits; waits {
		q.waiting = append(q.waiting, line)
		q.beginWait(line.job, now)
	} else {
		q.waiting = without(q.waiting, line)
		line.job.endWait()
	}
}

func (q *Queue[T, L]) ask(line *Line[T, L], sign int) {
	size := line.size.times(sign)
	q.asked, line.job.asked = q.asked.plus(size), line.job.asked.plus(size)
}

func (q *Queue[T, L]) occupy(t *Task[T, L], as stage, now time.Duration) {
	t.stage, t.since, t.serial, t.weight = as, now, q.nextSerial(), t.line.size.weight(q.capacity)
	q.holding = append(q.holding, t)
	q.use(t, +1, now)
}

func (q *Queue[T, L]) release(t *Task[T, L], now time.Duration) {
	q.holding = without(q.holding, t)
	q.use(t, -1, now)
}

func (q *Queue[T, L]) use(t *Task[T, L], sign int, now time.Duration) {
	job, size := t.line.job, t.line.size.times(sign)
	q.used, job.used = q.used.plus(size), job.used.plus(size)
	job.charge(float64(sign)*t.weight, now)
	job.count(float64(sign) * t.weight)
	for _, r := range q.reservations {
		r.made.note(t.serial, size)
		r.renewed.note(t.serial, size)
	}
}

func (q *Queue[T, L]) nextSerial() uint64 {
	q.serial++
	return q.serial
}

func without[T comparable](list []T, element T) []T {
	if i := slices.Index(list, element); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
