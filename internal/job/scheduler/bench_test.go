package scheduler

import (
	"fmt"
	"math"
	"testing"
	"time"
)

// BenchmarkTask runs jobs of growing size: a step of independent tasks, a step
// that reads one output each, and one task that reads everything. A fifth of
// the peers vanish on the way, and others join. If the cost of an
// event does not grow with the job, ns/task is the same on every line.
func BenchmarkTask(b *testing.B) {
	for _, peers := range []int{10, 10_000} {
		for _, tasks := range []int{10_000, 100_000, 1_000_000} {
			b.Run(fmt.Sprintf("peers=%d/tasks=%d", peers, tasks), func(b *testing.B) {
				runs := 0
				for b.Loop() {
					runs += runWideJob(b, peers, tasks/2)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(runs), "ns/task")
			})
		}
	}
}

// runWideJob returns how many runs ended, with those that made lost outputs again.
func runWideJob(b *testing.B, peers, width int) (runs int) {
	s := New(Config{Widths: []int{1}, Steps: []Step{{}, {Copies: 2}, {}}, Lease: math.MaxInt64})
	var all []Dep
	for range width {
		all = append(all, Dep{On: s.Add(1, false, []Dep{{On: s.Add(0, false, nil)}})})
	}
	s.Add(2, false, all)
	join := func(id int) {
		s.Join(PeerID(id), Offer{Slots: 4, Site: fmt.Sprint(id % 7)})
		s.Meets(PeerID(id), 0)
	}
	for id := range peers {
		join(id)
	}
	var sent fifo[Action]
	for left := 0; ; {
		for action, ok := s.Next(); ok; action, ok = s.Next() {
			switch action.Kind {
			case Prepare:
				var inputs []Input
				for _, dep := range s.tasks[action.Task].deps {
					inputs = append(inputs, Input{From: dep.On, Bytes: bulk})
				}
				s.Queue(action.Task, inputs)
			case Assign:
				sent.push(action)
			case Recall:
				s.Returned(action.Peer, action.Task)
			case Copy:
				s.Copied(action.Peer, action.Task, true)
			case Fail:
				b.Fatalf("task %d failed: %v", action.Task, action.Cause)
			}
		}
		if s.Finished() {
			return runs
		}
		run, ok := sent.pop()
		if !ok || runs%(10*peers) == 0 {
			s.Advance(s.clock + time.Second)
			s.Tick()
		}
		if !ok || s.tasks[run.Task].runOn(s.peer(run.Peer)) == nil {
			continue
		}
		s.Succeeded(run.Peer, run.Task, Result{Bytes: bulk, Took: time.Second})
		if runs++; left < peers/5 && runs%(1+width*5/peers) == 0 {
			s.Gone(PeerID(left))
			join(peers + left)
			left++
		}
	}
}
