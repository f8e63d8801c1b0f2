package executor

import (
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/testing/skip"
)

// pump runs b.N tasks, with as many sent ahead as a coordinator would for short ones.
func pump(b *testing.B, c *coordinator, spec task.Spec) {
	const ahead = 16
	c.succeed(spec)
	b.ReportAllocs()
	b.ResetTimer()
	for i := range b.N + ahead {
		if i < b.N {
			spec.Item = strconv.Itoa(i)
			c.assign(spec)
		}
		if i >= ahead {
			for (<-c.up).Receipt == nil {
			}
		}
	}
	b.StopTimer()
}

// BenchmarkTrue reports a task's time as a multiple of starting the same program directly.
func BenchmarkTrue(b *testing.B) {
	program, err := exec.LookPath("true")
	if err != nil {
		skip.OutsideCI(b, "%v", err)
	}
	pump(b, newRig(b, nil).open(alice, "j", runNeed), task.Spec{Command: task.Command{Argv: []string{program}}})
	began := time.Now()
	for range b.N {
		if err := exec.Command(program).Run(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(time.Since(began)), "x-exec")
}

// BenchmarkGoFunction is the cost of the executor alone.
func BenchmarkGoFunction(b *testing.B) {
	r := newGoRig(b, nil)
	r.register(fill, idle)
	pump(b, r.open(alice, "j", needOf(fill)), task.Spec{})
}
