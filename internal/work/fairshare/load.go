package fairshare

// Others is the slots that other jobs' tasks hold or wait for. It may be more than the peer has.
func (q *Queue[T, L]) Others(j *Job) int { return q.asked.Slots - j.asked.Slots }

// Misleads reports whether a job has a task behind others' work, and would not think so from an earlier [Queue.Others].
func (q *Queue[T, L]) Misleads(told int, j *Job) bool {
	return q.Others(j) > told && q.asked.Slots > q.capacity.Slots && (told == 0 || told+j.asked.Slots <= q.capacity.Slots)
}

// Shortage says for how many of a line's tasks other jobs leave the memory or
// the GPUs, if that is fewer than they leave slots for. Otherwise short is false.
func (q *Queue[T, L]) Shortage(line *Line[T, L]) (of Resource, room int, short bool) {
	free := q.capacity.minus(q.used.minus(line.job.used))
	room = free.Slots / line.size.Slots
	for _, resource := range [...]Resource{GPUs, Memory} {
		left, each := free.of(resource), line.size.of(resource)
		for _, r := range q.reservations {
			// What is reserved for another's task is not to be had, but tasks may pass it.
			if r.lacks == resource && r.line.job != line.job {
				left = min(left, q.capacity.of(resource)-r.line.size.of(resource))
			}
		}
		if each > 0 && int(max(left, 0)/each) < room {
			of, room, short = resource, int(max(left, 0)/each), true
		}
	}
	return of, room, short
}

// Holder returns a running task of the job, other than j, that holds the most of a resource, or nil.
func (q *Queue[T, L]) Holder(j *Job, of Resource) (holder *Task[T, L]) {
	var most int64
	for _, t := range q.holding {
		if other := t.line.job; t.stage == running && other != j && other.used.of(of) > most {
			holder, most = t, other.used.of(of)
		}
	}
	return holder
}
