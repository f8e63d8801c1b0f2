package journal

import (
	"testing"

	"github.com/moyai-net/moyai/internal/testing/golden"
	"github.com/moyai-net/moyai/jobs"
)

func TestGolden(t *testing.T) {
	golden.Message[Header](t, "Header")
	golden.Message[Header](t, "Header with Steered and WriteError")
	golden.Message[Record](t, "Record")
	golden.Message[Outcome](t, "Outcome")
	golden.Message[Row](t, "Row")
	golden.Message[Result](t, "Result")
	golden.Message[Saved](t, "Saved")
	golden.Message[Record](t, "Record with Resumed")
	golden.Message[Row](t, "Row with a checkpoint")
	golden.Text(t, "table of checkpoints", checkpointsTable)
	golden.Text(t, "endings", Failed, Lost, Returned, Cancelled, Superseded)
	golden.Text(t, "lists", tasksList, resultsList, intermediatesList)
	golden.Text(t, "states", jobs.Waiting, jobs.Running, jobs.Done, jobs.Failed, jobs.Skipped, jobs.Cancelled)
}
