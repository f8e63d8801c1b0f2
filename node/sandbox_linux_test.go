package node_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/jobs"
)

func TestWhatLandlockRefusesRunsUnderNamespaces(t *testing.T) {
	t.Parallel()
	me, workers := nodetest.Pool(t, "full")
	if mode := workers[0].Status().Sandbox; mode != "namespaces" {
		skip.OutsideCI(t, "the sandbox is %s", mode)
	}
	config := nodetest.Config(t, "strict", 4)
	config.Sandbox = "landlock"
	nodetest.Join(t, me, config)

	const steps = "steps:\n  - name: a\n    each: 1..8\n    retries: 0\n    run: ls /tmp; sleep 0.1 # {}\n"
	nodetest.Until(t, "a task to be tried under Landlock first", func() bool {
		report, _, err := nodetest.Run(t, me, nodetest.Job(t, steps), jobs.Options{})
		nodetest.Must(t, err)
		return slices.ContainsFunc(report.Tasks, func(task jobs.TaskReport) bool { return task.Attempts > 1 })
	})

	nodetest.Must(t, workers[0].Close())
	report, _, _ := nodetest.Run(t, me, nodetest.Job(t, "steps:\n  - name: a\n    retries: 0\n    run: exit 1\n"), jobs.Options{})
	if task := report.Tasks[0]; task.State != jobs.Failed || task.Attempts != 1 || !strings.Contains(task.Error, "exit status 1 (under the landlock sandbox)") {
		t.Errorf("with only Landlock, the task is %+v", task)
	}
}
