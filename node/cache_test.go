package node_test

import (
	"testing"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

func TestATaskThatCacheCrowdedOutLosesNoRetry(t *testing.T) {
	me, workers := Pool(t, "a")
	_, _, err := Run(t, me, Job(t, readsLastLine, "data", bulky), jobs.Options{})
	Must(t, err)
	const refused = `echo "fallocate: No space left on device" >&2; exit 1`
	_, stdout, err := Run(t, me, Job(t, `
steps:
  - name: s
    retries: 0
    run: |
      if [ $MOYAI_ATTEMPT = 1 ]; then `+refused+`; fi; echo fits
`), jobs.Options{})
	Must(t, err)
	equal(t, "stdout", stdout, "fits\n")
	equal(t, "the worker's disk", workers[0].Status().DiskUsed, 0)

	// With no cache in its way, the failure is the task's own.
	report, _, err := Run(t, me, Job(t, `steps: [{name: s, retries: 0, run: '`+refused+`'}]`), jobs.Options{})
	failsWith(t, err, jobs.ErrTaskFailed)
	equal(t, "attempts", report.Tasks[0].Attempts, 1)
}

func TestCleanSparesARunningJob(t *testing.T) {
	me, _ := Pool(t)
	stdout, err := runOnLatecomer(t, me, Job(t, readsLastLine, "data", bulky), func() {
		if me.Clean(); me.Status().DiskUsed < int64(len(bulky)) {
			t.Error("its input is gone")
		}
	})
	Must(t, err)
	equal(t, "stdout", stdout, "abc\n")
}
