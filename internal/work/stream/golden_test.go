package stream

import (
	"bytes"
	"strconv"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/golden"
)

func TestGolden(t *testing.T) {
	golden.Text(t, "protocol", protocol)
	golden.Message[request](t, "request")
	var sent bytes.Buffer
	for _, chunk := range []string{"one", "", strings.Repeat("x", 128)} {
		if _, err := (chunks{&sent}).Write([]byte(chunk)); err != nil {
			t.Fatal(err)
		}
	}
	golden.Text(t, "chunks", strconv.Quote(sent.String()))
}
