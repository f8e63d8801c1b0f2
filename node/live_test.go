//go:build unix

package node_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/job/registry"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// followLive gives each task's stdout and stderr by its number. It calls each with every piece.
func followLive(t *testing.T, me *node.Node, job *jobs.Job, options registry.Options, each func(jobs.Output)) (stdout, stderr map[int]string, _ error) {
	options.Live = true
	submitted, err := registry.Of(me).Submit(Context(t), job, options)
	Must(t, err)
	stdout, stderr, ended := map[int]string{}, map[int]string{}, map[int]bool{}
	_, err = registry.Of(me).Follow(Context(t), submitted.ID, registry.Following{Deliver: true, Watcher: jobs.Watcher{
		Task: func(task jobs.TaskReport) { ended[task.Number] = true },
		Output: func(o jobs.Output) {
			if ended[o.Number] || o.Skipped != 0 {
				t.Errorf("a piece of task %d came after its end, or after %d skipped bytes", o.Number, o.Skipped)
			}
			if each(o); o.Stderr {
				stderr[o.Number] += string(o.Data)
			} else {
				stdout[o.Number] += string(o.Data)
			}
		},
	}})
	return stdout, stderr, err
}

func TestLiveOutputIsWholeAndIsStoredToo(t *testing.T) {
	me, _ := Pool(t, "a", "b")
	job := Job(t, `steps: [{each: 1..3, run: "seq {}00000 | tee /dev/stderr"}]`)
	for _, resume := range []bool{false, true} {
		stdout, stderr, err := followLive(t, me, job, registry.Options{Options: jobs.Options{Resume: resume}}, func(jobs.Output) {})
		Must(t, err)
		var want strings.Builder
		for i := 1; i <= 300_000; i++ {
			if fmt.Fprintln(&want, i); i%100_000 == 0 && (stdout[i/100_000] != want.String() || stderr[i/100_000] != want.String()) {
				t.Errorf("with resume %t, task %d gave %d and %d bytes, want %d", resume, i/100_000, len(stdout[i/100_000]), len(stderr[i/100_000]), want.Len())
			}
		}
	}
}

func TestLiveOutputComesWhileItsTaskRuns(t *testing.T) {
	me, _ := Pool(t, "a")
	stdout, _, err := followLive(t, me, Job(t, `steps: [{run: "seq 100000; sleep 600"}]`), registry.Options{}, func(o jobs.Output) {
		if strings.HasSuffix(string(o.Data), "00000\n") {
			go me.Cancel(Context(t), "last") //nolint:errcheck // following tells of it
		}
	})
	if strings.Count(stdout[1], "\n") != 100_000 || err == nil {
		t.Errorf("got %d lines and the error %v", strings.Count(stdout[1], "\n"), err)
	}
}

func TestALiveTaskThatRunsAgainIsNotDoubledInSilence(t *testing.T) {
	me, _ := Pool(t, "a")
	for script, want := range map[string]struct {
		stdout string
		fails  bool
	}{
		`echo same; [ $MOYAI_ATTEMPT = 2 ]; echo rest`:           {"same\nrest\n", false},
		`echo $MOYAI_ATTEMPT; [ $MOYAI_ATTEMPT = 2 ]; echo rest`: {"1\n2\nrest\n", true},
		`[ $MOYAI_ATTEMPT = 2 ] || { echo oops; false; }`:        {"oops\n", true},
	} {
		stdout, _, err := followLive(t, me, Job(t, fmt.Sprintf("steps: [{run: %q}]", script)), registry.Options{}, func(jobs.Output) {})
		if stdout[1] != want.stdout || (err != nil) != want.fails {
			t.Errorf("%s: got %q and the error %v, want %+v", script, stdout[1], err, want)
		}
	}
}
