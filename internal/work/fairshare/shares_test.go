package fairshare

import (
	"testing"
	"time"
)

// A script submits its next job once the last has ended, so between the two the peer knows of none.
func TestJobsInALoopTakeNobodysShare(t *testing.T) {
	for _, slots := range []int{1, 4} {
		m := newMachine(t, Size{Slots: slots})
		bulk := m.line("alice", "bulk", one)
		m.send(bulk, 50_000, 2*time.Second)
		for m.now < 3*time.Hour {
			line := m.line("bob", "loop", Size{Slots: slots})
			for task := m.send(line, 1, 2*time.Minute); task.stage != absent; {
				m.pass(time.Second)
			}
			m.Leave(line.job)
			m.pass(time.Second)
		}
		m.expectEqualTime("bulk", "loop")

		for len(m.running) > 0 {
			m.pass(time.Hour)
		}
		if m.Leave(bulk.job); !m.Empty() {
			t.Error("the queue remembers somebody, though nobody has a job")
		}
	}
}

func TestTimeThatNobodyElseWantedIsNotOwed(t *testing.T) {
	m := newMachine(t, one)
	later, first := m.line("alice", "later", one), m.line("bob", "first", one)
	m.send(first, 1, 10*time.Hour)
	m.pass(10 * time.Hour)
	m.Leave(first.job)
	m.send(later, 1000, time.Minute)
	m.expectStart(m.send(m.line("bob", "second", one), 1, time.Minute), m.now+2*time.Minute)
}
