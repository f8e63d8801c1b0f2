package wire_test

import (
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/golden"
)

func TestGolden(t *testing.T) {
	golden.Text(t, "frame", hex.EncodeToString(wire.Append(nil, map[int]any{24: strings.Repeat("x", 128), 2: 1.5, 1: time.Unix(1, 2)})))
}
