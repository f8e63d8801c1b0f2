package fairshare

import (
	"cmp"
	"slices"
	"time"
)

// unknownLength stands in for the length of a job's tasks until one has ended.
const unknownLength = 15 * time.Second

// reservation is held by a line whose turn came when its next task did not fit. There is at most one for each resource.
//
// The task has to wait for earlier ones to end. Meanwhile others may pass it, as far as they
// leave it room, or should end within its wait. So it loses at most the length of one that passed.
type reservation[T, L any] struct {
	line   *Line[T, L]
	lacks  Resource
	serial uint64
	// passed adds up what the tasks hold that have started since.
	passed Size
}

// reserve does nothing for a line that only wants a turn, or one task would drain every peer.
func (q *Queue[T, L]) reserve(line *Line[T, L], now time.Duration) {
	if len(line.ready) == 0 || !line.size.within(q.capacity) ||
		slices.ContainsFunc(q.reservations, func(r *reservation[T, L]) bool { return r.line == line }) {
		return
	}
	lacks, _ := line.size.lacks(q.capacity.minus(q.used))
	i := slices.IndexFunc(q.reservations, func(r *reservation[T, L]) bool { return r.lacks == lacks })
	if i < 0 {
		q.reservations = append(q.reservations, &reservation[T, L]{line: line, lacks: lacks, serial: q.nextSerial()})
	} else if r := q.reservations[i]; displaces(line, r.line, now) {
		r.line = line
	}
}

func (q *Queue[T, L]) unreserve(line *Line[T, L]) {
	q.reservations = slices.DeleteFunc(q.reservations, func(r *reservation[T, L]) bool { return r.line == line })
}

// displaces reports whether a line may take what was reserved for another. A smaller
// task may not just because it is its turn, or the room would never grow large enough.
func displaces[T, L any](line, holder *Line[T, L], now time.Duration) bool {
	return line.job.overrules(holder.job) || holder.size.within(line.size) && compare(line, holder, now) < 0
}

// mayPass reports whether the reservations let a line's next task start. One that has its own minds only older ones.
func (q *Queue[T, L]) mayPass(line *Line[T, L], now time.Duration) bool {
	for _, r := range q.reservations {
		if r.line == line || line.expects() {
			break
		}
		if !r.line.size.within(q.capacity) || displaces(line, r.line, now) {
			continue
		}
		earlier, spare := q.used.minus(r.passed), q.capacity.minus(r.line.size)
		lacks, blocked := r.line.size.lacks(q.capacity.minus(earlier))
		switch {
		case !blocked:
			// Only tasks that passed it are in its way, if any are.
			spare = spare.minus(earlier)
		case cmp.Or(line.job.usual, unknownLength) <= q.expectedWait(r, now):
			continue
		case lacks != Slots:
			spare.Slots = q.capacity.Slots
		}
		if !line.size.within(spare.minus(r.passed)) {
			return false
		}
	}
	return true
}

// expectedWait guesses how much longer the tasks run that started before a reservation:
// as long as their jobs' tasks usually do, or else a quarter as long again as they have.
func (q *Queue[T, L]) expectedWait(r *reservation[T, L], now time.Duration) (wait time.Duration) {
	for _, t := range q.holding {
		if usual, age := t.line.job.usual, now-t.since; t.serial < r.serial {
			wait = max(wait, usual+usual/8-age, age/4)
		}
	}
	return wait
}
