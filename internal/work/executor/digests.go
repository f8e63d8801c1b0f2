package executor

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"
)

// clockTick is the coarsest clock among file systems. A file that changed more
// recently could change again with no change to its time.
const clockTick = 2 * time.Second

// digests remembers the digests of installed programs until their files change.
type digests struct {
	mu     sync.Mutex
	byPath map[string]digest
}

type digest struct {
	info fs.FileInfo
	sum  []byte
}

// of returns the digest of a program's content. For one that can be run but
// not read, its size and time stand in.
func (d *digests) of(path string) []byte {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	d.mu.Lock()
	known, ok := d.byPath[path]
	d.mu.Unlock()
	if ok && os.SameFile(known.info, info) && known.info.Size() == info.Size() && known.info.ModTime().Equal(info.ModTime()) {
		return known.sum
	}
	settled := time.Since(info.ModTime()).Abs() > clockTick
	sum, err := hashFile(path)
	if err != nil {
		return fmt.Append(nil, info.Size(), info.ModTime().UnixNano())
	}
	if settled {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.byPath == nil {
			d.byPath = map[string]digest{}
		}
		d.byPath[path] = digest{info, sum}
	}
	return sum
}

func hashFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hash.Sum(nil), err
}
