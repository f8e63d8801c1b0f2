package objects

import (
	"testing"

	"github.com/moyai-net/moyai/internal/testing/golden"
)

func TestGolden(t *testing.T) {
	golden.Text(t, "protocols", callProtocol, moveProtocol)
	golden.Text(t, "directory", byID, byName, byType)
	golden.Text(t, "verbs", int(verbCall), int(verbMove), int(verbRemove), int(verbCancel))
	golden.Text(t, "outcomes", int(done), int(failed), int(refused), int(elsewhere), int(absent), int(removed))
	golden.Message[Ref](t, "Ref")
	golden.Message[request](t, "request")
	golden.Message[reply](t, "reply")
	golden.Message[state](t, "state")
}
