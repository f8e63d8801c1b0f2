package planner_test

import (
	"testing"

	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/testing/golden"
	"github.com/moyai-net/moyai/jobs"
)

func TestGolden(t *testing.T) {
	golden.Message[planner.Bundle](t, "Bundle")
	golden.Message[planner.Bundle](t, "Bundle with Open")
	golden.Message[planner.Bundle](t, "Bundle with checkpoints")
	golden.Text(t, "modes", jobs.ModeIn, jobs.ModeOut, jobs.ModeInOut)
	golden.Text(t, "types", jobs.TypeFile, jobs.TypeDir, jobs.TypeString, jobs.TypeInt, jobs.TypeFloat, jobs.TypeBool, jobs.TypeJSON)
}
