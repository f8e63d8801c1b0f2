package fairshare

import (
	"cmp"
	"time"
)

const (
	// A task is asked to yield only once it has run for minTurn, and another member's has waited for minWait.
	minTurn, minWait = 10 * time.Minute, 2 * time.Minute
	// maxLoss is how soon after a checkpoint it is asked, since it may not save again when it is told to stop.
	maxLoss = time.Minute
	// farBehind is how long the task would have to be off for that member to catch up, at least.
	// If they would then hold more slots than its submitter, they must have none, and be three times as far behind.
	farBehind = 10 * time.Minute
)

// Yielder returns a running task that should save its state and leave, since that lets a member
// who is far below their share start one. It returns each task once, and the next only when that has gone,
// or has had another turn. Call it about once a second.
func (q *Queue[T, L]) Yielder(now time.Duration) *Task[T, L] {
	var next *Line[T, L]
	at := q.moment(now)
	for _, line := range q.waiting {
		if len(line.ready) > 0 && now-line.ready[0].since >= minWait && (next == nil || compare(line, next, at) < 0) {
			next = line
		}
	}
	if next == nil || q.Fits(next.size) {
		return nil
	}
	var yielder *Task[T, L]
	for _, t := range q.holding {
		switch {
		case t.stage != running || t.Saved == 0:
		case t.yieldAsked > 0 && now-t.yieldAsked < minTurn:
			return nil
		case now-t.since < minTurn || now-t.Saved > maxLoss || !q.owes(t, next, at):
		case yielder == nil || cmp.Or(t.line.job.compare(yielder.line.job, at), cmp.Compare(t.serial, yielder.serial)) > 0:
			yielder = t
		}
	}
	if yielder != nil {
		yielder.yieldAsked = now
	}
	return yielder
}

// owes reports whether a line's task would start in the place of a running one, and should.
func (q *Queue[T, L]) owes(t *Task[T, L], line *Line[T, L], at moment) bool {
	holder, waiter := t.line.job.account, line.job.account
	if holder == waiter || holder.own || !line.size.within(q.capacity.minus(q.used).plus(t.line.size)) {
		return false
	}
	// The waiter must come first even once the holder has one task less, or that would get its slot back.
	after := holder.share
	after.slots -= t.weight
	gap := t.weight * farBehind.Seconds()
	if !waiter.own && waiter.slots+line.size.weight(q.capacity) > after.slots {
		if waiter.slots > 0 {
			return false
		}
		gap *= 3
	}
	return waiter.own || after.standing(at) > waiter.standing(at) && holder.hadBy(at.now)-waiter.hadBy(at.now) >= gap
}
