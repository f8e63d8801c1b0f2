package coordinator

import (
	"fmt"
	"testing"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/testing/golden"
	"github.com/moyai-net/moyai/jobs"
)

func TestGolden(t *testing.T) {
	receipt := golden.Message[task.Receipt](t, "Receipt")
	digests := func() string { return fmt.Sprintf("%x %x", Digest(receipt, false), Digest(receipt, true)) }
	golden.Text(t, "result digests", digests())
	receipt.Spawned = task.Spawned{}
	golden.Text(t, "result digests with no steps", digests())
	golden.Text(t, "recipe", fmt.Sprintf("%x", recipeOf(new(golden.Message[jobs.Step](t, "Step")))))
}
