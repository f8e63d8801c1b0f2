package blocks

import (
	"crypto/sha256"
	"hash"
)

// Hasher works out the CID of a file as it is written. The zero value is that of an empty file.
type Hasher struct {
	size   int64
	leaves digests
	last   hash.Hash
}

// Write never fails.
func (h *Hasher) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if h.last == nil {
			h.last = sha256.New()
		} else if h.size%leafSize == 0 {
			h.leaves = h.last.Sum(h.leaves)
			h.last.Reset()
		}
		n := min(len(rest), int(leafSize-h.size%leafSize))
		h.last.Write(rest[:n])
		h.size, rest = h.size+int64(n), rest[n:]
	}
	return len(p), nil
}

// Entry describes what has been written so far.
func (h *Hasher) Entry() Entry {
	if h.last == nil {
		return Entry{CID: emptyFile}
	}
	return Entry{CID: digests(h.last.Sum(h.leaves)).root(h.size), Size: h.size}
}
