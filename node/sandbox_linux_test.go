package node_test

import (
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
	report, _, err := nodetest.Run(t, me, nodetest.Job(t, steps), jobs.Options{})
	nodetest.Must(t, err)
	moved := 0
	for _, task := range report.Tasks {
		moved += task.Attempts - 1
	}
	if moved == 0 {
		t.Error("no task was tried under Landlock first")
	}

	nodetest.Must(t, workers[0].Close())
	report, _, _ = nodetest.Run(t, me, nodetest.Job(t, "steps:\n  - name: a\n    retries: 0\n    run: exit 1\n"), jobs.Options{})
	if task := report.Tasks[0]; task.State != jobs.Failed || task.Attempts != 1 || !strings.Contains(task.Error, "exit status 1 (under the landlock sandbox)") {
		t.Errorf("with only Landlock, the task is %+v", task)
	}
}
