package estimates

import (
	"testing"

	"github.com/moyai-net/moyai/internal/testing/golden"
)

func TestGolden(t *testing.T) {
	golden.Message[stored](t, "stored")
}
