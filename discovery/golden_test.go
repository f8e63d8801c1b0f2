package discovery

import (
	"testing"

	"github.com/moyai-net/moyai/internal/testing/golden"
)

func TestGolden(t *testing.T) {
	golden.Text(t, "protocols", functionsProtocol, jobsTopic, tellProtocol, gossipProtocol, objectsProtocol)
	golden.Text(t, "keys in the DHT", functionKey("f").cid(), contentKey(key{}.cid()).cid(), objectKey("o").cid())
	golden.Message[notice](t, "notice")
	golden.Message[functionQuery](t, "functionQuery")
	golden.Message[functionAnswer](t, "functionAnswer")
}
