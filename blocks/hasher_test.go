package blocks

import (
	"bytes"
	"slices"
	"testing"
)

func TestHasherAgreesWithSumAtEveryLength(t *testing.T) {
	content := bytes.Repeat([]byte("seven b"), 3*leafSize/7)
	for _, piece := range []int{leafSize / 2, leafSize, leafSize + 1, len(content)} {
		var h Hasher
		written := 0
		for part := range slices.Chunk(content, piece) {
			if got, want := h.Entry(), (Entry{CID: Sum(content[:written]), Size: int64(written)}); got != want {
				t.Fatalf("in pieces of %d: got %v, want %v", piece, got, want)
			}
			n, _ := h.Write(part)
			written += n
		}
		if h.Entry().CID != Sum(content) {
			t.Errorf("in pieces of %d, the whole differs", piece)
		}
	}
}
