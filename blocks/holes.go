package blocks

import (
	"bytes"
	"crypto/sha256"
	"os"
	"sync"

	"github.com/moyai-net/moyai/internal/machine/sparse"
)

// A large file is stored with holes for its zeros. Whole leaves of them take no space, and are not fetched.

var zeroLeaf = sync.OnceValue(func() [sha256.Size]byte { return sha256.Sum256(make([]byte, leafSize)) })

// zeros says which leaves hold nothing else, and how many bytes those are.
func (d digests) zeros() (leaves []bool, total int64) {
	zero := zeroLeaf()
	leaves = make([]bool, len(d)/sha256.Size)
	for leaf := range leaves {
		if leaves[leaf] = bytes.Equal(d.at(leaf), zero[:]); leaves[leaf] {
			total += leafSize
		}
	}
	return leaves, total
}

// holesIn says how much of a file's zeros really take no space.
func holesIn(path string, leaves digests) int64 {
	_, total := leaves.zeros()
	if total == 0 {
		return 0
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return max(min(total, info.Size()-sparse.Allocated(info))/diskBlock*diskBlock, 0)
}

// findHoles is for an object that the index does not list, as after a crash.
func (s *Store) findHoles(o *object) int64 {
	if !isLarge(o.size) {
		return 0
	}
	leaves, err := s.readDigests(o)
	if err != nil {
		return 0
	}
	return holesIn(s.pathOf(o), leaves)
}

// spaceOf is how much of an open file's size is no hole.
func spaceOf(file *os.File, size int64) int64 {
	if info, err := file.Stat(); err == nil {
		return min(size, sparse.Allocated(info))
	}
	return size
}

// Space is how much disk a copy of a file takes: less than its size, if it is here and has holes.
func (s *Store) Space(file Entry) int64 {
	space := (file.Size + diskBlock - 1) / diskBlock * diskBlock
	if o, _ := s.peek(file.CID); o != nil && o.size == file.Size {
		return space - o.holes
	}
	return space
}

// overwrite is [Store.writeAt] where the file may hold damage, which zeros must replace too.
func (s *Store) overwrite(file *os.File, data []byte, offset int64) error {
	for at := 0; at < len(data); at += diskBlock {
		if !sparse.IsZero(data[at:min(at+diskBlock, len(data))]) {
			continue
		}
		old := make([]byte, len(data))
		if n, _ := file.ReadAt(old, offset); n == len(old) && sparse.IsZero(old) {
			break
		}
		return s.withSpace(func() error {
			_, err := file.WriteAt(data, offset)
			return err
		})
	}
	return s.writeAt(file, data, offset)
}
