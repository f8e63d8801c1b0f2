package registry

import (
	"fmt"
	"testing"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/testing/golden"
	"github.com/moyai-net/moyai/jobs"
)

func TestGolden(t *testing.T) {
	golden.Text(t, "protocol", keepProtocol)
	golden.Message[request](t, "request")
	golden.Message[reply](t, "reply")
	golden.Signed[charter](t, "charter")
	golden.Text(t, "seal", fmt.Sprintf("%x", seal(blocks.Sum([]byte("bundle")))))
	golden.Text(t, "recipe", fmt.Sprintf("%x", recipeOf(new(golden.Message[jobs.Job](t, "Job")))))
	golden.Text(t, "recipe of an empty step", fmt.Sprintf("%x", recipeOf(&jobs.Job{Steps: []jobs.Step{{}}})))
}
