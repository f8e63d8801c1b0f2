package scheduler

import "time"

// Phase is where a task stands.
type Phase uint8

const (
	// Blocked tasks wait for earlier tasks.
	Blocked Phase = iota
	// Parked tasks wait for a lost input to be made again.
	Parked
	// Held tasks wait for others of their step to end or resume, or are left over from a halt.
	Held
	// Queued tasks lack only a peer.
	Queued
	// Sent tasks are on a peer, fetching inputs or waiting for a slot.
	Sent
	Running
	// Copying tasks have a result and wait for its copies.
	Copying
	Done
	Failed
	Skipped
	Removed
)

var phases = [states]Phase{
	blocked: Blocked, preparing: Blocked, parked: Parked, held: Held, queued: Queued, doubted: Queued, running: Sent,
	copying: Copying, done: Done, failed: Failed, skipped: Skipped, removed: Removed,
}

// Phase returns where a task stands.
func (s *Scheduler) Phase(id TaskID) Phase {
	t := s.tasks[id]
	for _, r := range t.runs {
		if r.started {
			return Running
		}
	}
	return phases[t.state]
}

// Attempts counts the runs of a task that were not given back unstarted.
func (s *Scheduler) Attempts(id TaskID) int { return int(s.tasks[id].attempts) }

// Runners returns the peers that have been assigned a task and not yet answered.
func (s *Scheduler) Runners(id TaskID) []PeerID {
	var ids []PeerID
	for _, r := range s.tasks[id].runs {
		ids = append(ids, r.peer.id)
	}
	return ids
}

// Holders returns the peers that should be able to serve a task's outputs.
func (s *Scheduler) Holders(id TaskID) []PeerID {
	var ids []PeerID
	if r := s.tasks[id].result; r != nil {
		for _, p := range r.holders {
			if p.presence != gone {
				ids = append(ids, p.id)
			}
		}
	}
	return ids
}

// Counts are a step's tasks. Running are those that a peer says have started, which it does not for the shortest.
type Counts struct {
	Total, Queued, Running, Done, Failed, Skipped int
	// Starting have a slot by all that is known, and may be fetching their inputs.
	Starting int
}

// TimeLeft estimates, for each step, how long its open tasks would take by
// themselves, or gives 0. Its cost follows the number of slots and steps.
func (s *Scheduler) TimeLeft() []time.Duration {
	done := make([]float64, len(s.steps))
	for _, p := range s.live {
		for _, r := range p.runs {
			if work, _ := s.workSoFar(r); r == r.task.runs[0] {
				done[r.task.step] += min(work, s.workOf(r.task))
			}
		}
	}
	for _, t := range s.saving {
		if t.active() && len(t.runs) == 0 {
			done[t.step] += min(t.headStart(), s.workOf(t))
		}
	}
	left := make([]time.Duration, len(s.steps))
	for i, st := range s.steps {
		left[i] = st.timeLeft(done[i])
	}
	return left
}

// Counts returns the counts of each step. Its cost follows the number of slots, not of tasks.
func (s *Scheduler) Counts() []Counts {
	counts := make([]Counts, len(s.steps))
	for i := range s.steps {
		in := &s.steps[i].counts
		counts[i] = Counts{Queued: in[queued], Done: in[done], Failed: in[failed], Skipped: in[skipped]}
		for _, n := range in[:removed] {
			counts[i].Total += n
		}
	}
	for _, p := range s.live {
		slots := p.Slots - p.others
		for _, r := range p.runs {
			slots -= s.slotsOf(r)
			switch t := r.task; {
			case r != t.runs[0]:
			case s.Phase(t.id) == Running:
				counts[t.step].Running++
			case slots >= 0:
				counts[t.step].Starting++
			}
		}
	}
	return counts
}

// Standing is how a peer stands in the job.
type Standing struct {
	// Load is the slots that its unfinished tasks add up to.
	Load int
	// Benched is why it gets no tasks, or 0.
	Benched Cause
}

// Standing returns how a peer stands.
func (s *Scheduler) Standing(id PeerID) Standing {
	p := s.peer(id)
	standing := Standing{Load: p.load}
	if p.record.distrusted {
		standing.Benched = Outvoted
	} else if p.record.benched {
		standing.Benched = Failing
	}
	return standing
}
