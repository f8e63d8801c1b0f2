//go:build unix

package runner

import (
	"os/exec"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// BenchmarkTask takes turns between bare processes and a slot in each mode, so
// that all meet the same load. The sandbox is to add under 0.5 ms a task.
func BenchmarkTask(b *testing.B) {
	const batch = 50
	program, err := exec.LookPath("true")
	must(b, err)
	command := Command{Argv: []string{program}, CPUs: 1, Limits: Limits{Time: time.Hour, Memory: 1 << 30, Disk: 1 << 30, Stdout: 1 << 30}}
	for _, v := range everyMode {
		b.Run(v.name, func(b *testing.B) {
			slot, plain := newPeer(b, v).open(b, sandbox.View{}), newPeer(b, noSandbox).open(b, sandbox.View{})
			inSlot := func(slot *Slot) func() {
				return func() {
					succeed(b, slot, command)
					must(b, slot.Wipe())
				}
			}
			ways := []func(){func() { must(b, exec.Command(program).Run()) }, inSlot(plain), inSlot(slot)}
			for _, way := range ways {
				way()
			}
			var took [3]float64
			for b.Loop() {
				for i, way := range ways {
					start := time.Now()
					for range batch {
						way()
					}
					took[i] += time.Since(start).Seconds() * 1000 / batch
				}
			}
			n := float64(b.N)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(took[2]/n, "ms/task")
			b.ReportMetric((took[2]-took[1])/n, "ms/task-over-no-sandbox")
			b.ReportMetric(took[2]/took[0], "x-bare-process")
		})
	}
}

// BenchmarkFirstTask is what a job pays once for each slot.
func BenchmarkFirstTask(b *testing.B) {
	for _, v := range everyMode {
		b.Run(v.name, func(b *testing.B) {
			p := newPeer(b, v)
			for b.Loop() {
				slot, err := p.Open(sandbox.View{})
				must(b, err)
				succeed(b, slot, argv("true"))
				must(b, slot.Close())
			}
		})
	}
}
