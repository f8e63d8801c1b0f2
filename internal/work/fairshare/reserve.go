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
// leave it room, or should end within its wait. If one of those then keeps it waiting, much
// shorter ones may pass once more. So it loses at most the lengths of two tasks.
type reservation[T, L any] struct {
	line  *Line[T, L]
	lacks Resource
	// made is when it was, and renewed when only tasks that had passed were left in its way.
	made, renewed mark
}

// mark tells tasks that started before some moment from later ones. The zero value is not set.
type mark struct {
	serial uint64
	// passed adds up what the later ones hold.
	passed Size
}

func (m *mark) note(serial uint64, size Size) {
	if m.serial > 0 && serial > m.serial {
		m.passed = m.passed.plus(size)
	}
}

// reserve does nothing for a line that only wants a turn, or one task would drain every peer.
func (q *Queue[T, L]) reserve(line *Line[T, L], at moment) {
	if len(line.ready) == 0 || !line.size.within(q.capacity) ||
		slices.ContainsFunc(q.reservations, func(r *reservation[T, L]) bool { return r.line == line }) {
		return
	}
	lacks, _ := line.size.lacks(q.capacity.minus(q.used))
	i := slices.IndexFunc(q.reservations, func(r *reservation[T, L]) bool { return r.lacks == lacks })
	if i < 0 {
		q.reservations = append(q.reservations, &reservation[T, L]{line: line, lacks: lacks, made: mark{serial: q.nextSerial()}})
	} else if r := q.reservations[i]; displaces(line, r.line, at) {
		r.line = line
	}
}

func (q *Queue[T, L]) unreserve(line *Line[T, L]) {
	q.reservations = slices.DeleteFunc(q.reservations, func(r *reservation[T, L]) bool { return r.line == line })
}

// displaces reports whether a line may take what was reserved for another. A smaller
// task may not just because it is its turn, or the room would never grow large enough.
func displaces[T, L any](line, holder *Line[T, L], at moment) bool {
	return line.job.overrules(holder.job) || holder.size.within(line.size) && compare(line, holder, at) < 0
}

// mayPass reports whether the reservations let a line's next task start. One that has its own minds only older ones.
func (q *Queue[T, L]) mayPass(line *Line[T, L], at moment) bool {
	for _, r := range q.reservations {
		if r.line == line || line.expects() {
			break
		}
		if !r.line.size.within(q.capacity) || displaces(line, r.line, at) {
			continue
		}
		// What may pass for any length of time leaves room for it, once the earlier tasks have ended.
		spare, length := q.capacity.minus(r.line.size).minus(r.made.passed), cmp.Or(line.job.length(), unknownLength)
		if lacks, blocked := r.line.size.lacks(q.roomWithout(r.made)); blocked {
			if length <= q.expectedWait(r.made, at.now) {
				continue
			} else if lacks != Slots {
				spare.Slots = q.capacity.Slots
			}
		} else {
			if q.renew(r) && 4*length <= q.expectedWait(r.renewed, at.now) {
				continue
			}
			spare = q.capacity.minus(q.used).minus(r.line.size)
		}
		if !line.size.within(spare) {
			return false
		}
	}
	return true
}

// roomWithout is what would be free if no task had started since a mark.
func (q *Queue[T, L]) roomWithout(m mark) Size { return q.capacity.minus(q.used).plus(m.passed) }

// renew reports whether tasks from before the reservation's renewal, which may be now, are in its way.
func (q *Queue[T, L]) renew(r *reservation[T, L]) bool {
	if r.renewed.serial == 0 {
		r.renewed.serial = q.nextSerial()
	}
	return !r.line.size.within(q.roomWithout(r.renewed))
}

// expectedWait guesses how much longer the tasks run that started before a mark:
// as long as their jobs' tasks usually do, or else a quarter as long again as they have.
func (q *Queue[T, L]) expectedWait(m mark, now time.Duration) (wait time.Duration) {
	for _, t := range q.holding {
		if usual, age := t.line.job.length(), now-t.since; t.serial < m.serial {
			wait = max(wait, usual+usual/8-age, age/4)
		}
	}
	return wait
}
