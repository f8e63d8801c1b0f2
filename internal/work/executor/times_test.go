//go:build unix

package executor

import (
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

func TestWrittenTimesFollowTheCoordinatorsClock(t *testing.T) {
	c := newRig(t, nil).open(alice, "j", runNeed)
	for _, skew := range []time.Duration{0, -time.Hour, time.Hour} {
		spec := script(`cp -p in kept; touch -d @5 set; echo > written; echo `+skew.String(), "kept", "set", "written")
		// By this peer's clock, the input was modified while the task ran.
		recent := task.TimeOf(task.Exact, time.Now().Truncate(time.Second))
		spec.Inputs = []task.File{inline("in", "x")}
		spec.Inputs[0].Modified = recent
		key, sent := task.KeyOf(spec, runNeed), time.Now().Add(skew)
		c.send(task.Down{Assign: &task.Assign{Key: key, Attempt: 1, Spec: spec, Sent: sent.UnixNano()}})
		outputs := c.success(key).Outputs
		equal(t, "the time of a copy", outputs[0].Modified, recent)
		equal(t, "a time that was set", outputs[1].Modified, task.Time{Kind: task.Exact, Nanos: 5e9})
		if written := outputs[2].Modified; written.Kind != task.Written || written.Time().Before(sent) || written.Time().After(time.Now().Add(skew)) {
			t.Errorf("a task that was sent at %v wrote at %v", sent, written.Time())
		}
	}
}
