package node_test

import (
	"strings"
	"testing"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

// Glimpses race with the ends of tasks here. Whichever wins, each byte is told once.
func TestFollowedOutputIsWholeAndOnce(t *testing.T) {
	me, _ := Pool(t, "a", "b")
	job := Job(t, `steps: [{each: 1..4, run: "for i in $(seq {}0); do echo $i; echo $i >&2; sleep 0.02; done"}]`)
	submitted, err := me.Submit(Context(t), job, jobs.Options{})
	Must(t, err)
	type source struct {
		item, peer string
		stderr     bool
	}
	got := map[source]string{}
	Must(t, me.Logs(Context(t), submitted.ID, jobs.Watcher{Output: func(o jobs.Output) { got[source{o.Item, o.Peer, o.Stderr}] += string(o.Data) }}))
	report, err := me.Report(Context(t), submitted.ID)
	Must(t, err)
	for _, task := range report.Tasks {
		stdout, stderr := got[source{task.Item, task.Peer, false}], got[source{task.Item, task.Peer, true}]
		if strings.Count(task.Stderr, "\n") != 10*task.Number || stdout != task.Stderr || stderr != task.Stderr {
			t.Errorf("item %s: got %q and %q, want %q in both", task.Item, stdout, stderr, task.Stderr)
		}
	}
}
