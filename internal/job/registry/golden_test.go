package registry

import (
	"fmt"
	"testing"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/golden"
	"github.com/moyai-net/moyai/jobs"
)

func TestGolden(t *testing.T) {
	golden.Text(t, "protocol", keepProtocol)
	golden.Message[request](t, "request")
	golden.Message[reply](t, "reply")
	golden.Text(t, "keys of an order", fmt.Sprintf("%x %x", wire.Marshal(request{Order: &wire.Signed[order]{}}), wire.Marshal(reply{Order: &wire.Signed[order]{}, Obeyed: &obeyed{}})))
	steering := journal.Steering{Version: 1, Priority: -2, Held: true}
	golden.Text(t, "keys of steering", fmt.Sprintf("%x %x %x", wire.Marshal(request{Steering: &steering}), wire.Marshal(standing{Steering: steering, Waiting: true}),
		wire.Marshal(entrust{Steering: steering})))
	golden.Text(t, "request with Abandon", fmt.Sprintf("%x", wire.Marshal(request{Abandon: true})))
	golden.Message[obeyed](t, "obeyed")
	golden.Signed[order](t, "order")
	golden.Text(t, "reply with Saved", fmt.Sprintf("%x", wire.Marshal(reply{Saved: []journal.Saved{{Version: 1}}})))
	golden.Signed[charter](t, "charter")
	golden.Text(t, "seal", fmt.Sprintf("%x", seal(blocks.Sum([]byte("bundle")))))
	golden.Text(t, "recipe", fmt.Sprintf("%x", recipeOf(new(golden.Message[jobs.Job](t, "Job")))))
	golden.Text(t, "recipe of an empty step", fmt.Sprintf("%x", recipeOf(&jobs.Job{Steps: []jobs.Step{{}}})))
}
