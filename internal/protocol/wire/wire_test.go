package wire

import (
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"
)

func TestAPeerIDIsCheckedHoweverItIsSent(t *testing.T) {
	for _, data := range [][]byte{Marshal("nobody"), Marshal([]byte("nobody"))} {
		if id, err := Unmarshal[peer.ID](data); err == nil {
			t.Errorf("%x was taken for the ID %q", data, string(id))
		}
	}
}
