package fairshare

import (
	"testing"
	"time"
)

func BenchmarkLoneJob(b *testing.B) {
	q := New[int, int](1)
	q.SetCapacity(Size{Slots: 8})
	line, tasks := q.NewLine(q.Join("alice", false), Size{Slots: 1}, 0), make([]Task[int, int], 1)
	b.ReportAllocs()
	for now := time.Duration(0); b.Loop(); now++ {
		q.Add(&tasks[0], line, now)
		q.Ready(&tasks[0], now)
		started, _ := q.Next(now)
		q.Remove(started, now)
	}
}
