package scheduler

import "slices"

// A reader may start while its writers still run, and is hungry until they have
// all passed. A hungry task gets only a slot that nothing else wants. Other
// tasks may still be sent to wait behind it, and its executor gives it back if
// it then sits idle: so too few slots are no deadlock.

// awaiting returns the count in which a task notes a dep that has not passed.
// What is verified, or read by a replica, is not read early.
func (s *Scheduler) awaiting(t, on *task, dep Dep) *int32 {
	if dep.Stream && s.stepOf(t).Verify <= 1 && s.stepOf(on).Verify <= 1 {
		return &t.unfed
	}
	return &t.waiting
}

func (t *task) hungry() bool { return t.unfed > 0 }

// stored reports whether the task has outputs that lie on a peer.
func (t *task) stored() bool { return t.result != nil && t.result.Bytes > 0 }

// flow lets a writer's readers start.
func (s *Scheduler) flow(writer *task) {
	if !writer.writes {
		return
	}
	for _, edge := range writer.dependents {
		if reader := s.tasks[edge.On]; edge.Stream {
			reader.flowing = true
			s.unblock(reader)
		}
	}
}

// feed brings a reader that started early up to date with a writer that has passed.
func (s *Scheduler) feed(reader, writer *task) {
	if reader.doomed > 0 && reader.state < done {
		s.reset(reader, 0)
	}
	if !reader.active() {
		return
	}
	if writer.stored() {
		input := Input{From: writer.id, Bytes: writer.result.Bytes}
		at, _ := slices.BinarySearchFunc(reader.inputs, input, byProducer)
		reader.inputs = slices.Insert(reader.inputs, at, input)
	}
	if reader.hungry() {
		return
	}
	for _, r := range reader.runs {
		s.sate(r)
	}
	if reader.state == queued {
		s.enqueue(reader)
	}
}

func (s *Scheduler) sate(r *run) {
	if r.hungry {
		r.hungry = false
		r.peer.hungry -= s.poolOf(r.task).width
	}
}

// Passed reports whether a task's dependents know how it ended.
func (s *Scheduler) Passed(id TaskID) bool { return s.tasks[id].passed }
