package experience

import (
	"testing"

	"github.com/moyai-net/moyai/internal/golden"
)

func TestGolden(t *testing.T) {
	golden.Message[stored](t, "stored")
}
