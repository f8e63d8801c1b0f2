package executor_test

import (
	"bytes"
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/internal/work/executor"
	"github.com/moyai-net/moyai/jobs"
)

// The task ends on the peer whose name appears in the gate.
const gatedJob = `steps: [{uses: gate, retries: 0, run: 'echo $MOYAI_PEER $MOYAI_ATTEMPT; until [ -e $MOYAI_SHARE_GATE/$MOYAI_PEER ]; do sleep 0.05; done'}]`

func TestAParkedTaskIsRacedOnRealNodes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		raced, ownerLeaves, drained bool
		want                        string
	}{
		"the owner stays":          {true, false, false, "b 2\n"},
		"the owner leaves":         {true, true, false, "a 1\n"},
		"there is no peer to race": {false, true, false, "a 1\n"},
		"its peer is drained":      {false, true, true, "a 1\n"},
		"its drained peer loses":   {true, false, true, "b 2\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			me, gate := Start(t, Config(t, "me", 0)), t.TempDir()
			var workers []*executor.Executor
			addWorker := func(name string) *executor.Executor {
				config := Config(t, name, 1)
				config.Shares = map[string]string{"gate": gate}
				e := executor.Of(Join(t, me, config))
				Until(t, "the task to start on "+name, func() bool {
					var printed bytes.Buffer
					ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
					defer cancel()
					_ = me.Logs(ctx, "last", jobs.Watcher{Output: func(o jobs.Output) { printed.Write(o.Data) }})
					return len(e.Status().Tasks) == 1 && printed.Len() > 0
				})
				workers = append(workers, e)
				return e
			}
			_, err := me.Submit(Context(t), Job(t, gatedJob), jobs.Options{})
			Must(t, err)
			a := addWorker("a")
			a.Suspend("in use")
			a.Age(time.Hour, "")
			a.Park("in use")
			if c.raced {
				addWorker("b")
			} else {
				Until(t, "the task to wait for a peer", func() bool {
					report, err := me.Report(t.Context(), "last")
					return err == nil && report.Steps[0].Running == 0
				})
			}
			if a.SetDraining(c.drained); len(a.Drainage().Tasks) != 1 {
				t.Fatal("the task was not kept")
			}
			if c.ownerLeaves {
				a.Resume()
			}
			Write(t, filepath.Join(gate, strings.Fields(c.want)[0]), "")

			var stdout bytes.Buffer
			_, err = me.Wait(Context(t), "last", jobs.Watcher{Stdout: &stdout})
			if Must(t, err); stdout.String() != c.want {
				t.Errorf("the result is from %q, want %q", &stdout, c.want)
			}
			for _, e := range workers {
				Until(t, "the loser to end", func() bool { return len(e.Status().Tasks) == 0 })
			}
		})
	}
}
