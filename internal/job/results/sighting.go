package results

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
)

// stamp changes with nearly every change to a file. A write through a memory
// map, or within one tick of the file system's clock, may leave it as it was.
type stamp struct {
	Size     int64  `cbor:"1,keyasint,omitzero"`
	Modified int64  `cbor:"2,keyasint,omitzero"`
	Changed  int64  `cbor:"3,keyasint,omitzero"`
	Inode    uint64 `cbor:"4,keyasint,omitzero"`
}

// sighting is a file or symlink as it was at one moment.
type sighting struct {
	Stamp stamp `cbor:"1,keyasint"`
	// CID is undefined if the file was not read.
	CID    cid.Cid `cbor:"2,keyasint,omitzero"`
	Target string  `cbor:"3,keyasint,omitzero"`
}

// occupant is what is at a path now. It reads the content only when asked, and once.
type occupant struct {
	fs.FileInfo
	sighting
	path string
}

// lookAt returns nil if nothing is at a path.
func lookAt(path string) (*occupant, error) {
	info, err := os.Lstat(path)
	if isMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	o := &occupant{FileInfo: info, sighting: sighting{Stamp: stampOf(info)}, path: path}
	if o.is(blocks.Symlink) {
		o.Target, err = os.Readlink(path)
		o.Target = filepath.ToSlash(o.Target)
	}
	return o, err
}

func (o *occupant) is(kind blocks.Kind) bool {
	return o.Mode().Type() == [...]fs.FileMode{blocks.File: 0, blocks.Dir: fs.ModeDir, blocks.Symlink: fs.ModeSymlink}[kind]
}

// leadsToFolder reports whether it is a symlink to a folder.
func (o *occupant) leadsToFolder() bool {
	if !o.is(blocks.Symlink) {
		return false
	}
	info, err := os.Stat(o.path)
	return err == nil && info.IsDir()
}

// content is undefined for a file that cannot be read, which then matches nothing.
func (o *occupant) content(ctx context.Context) cid.Cid {
	if o.CID.Defined() || !o.is(blocks.File) {
		return o.CID
	}
	file, err := os.Open(o.path)
	if err != nil {
		return cid.Undef
	}
	defer file.Close()
	var hasher blocks.Hasher
	if copyAll(ctx, &hasher, file, o.Size()) == nil {
		o.CID = hasher.Entry().CID
	}
	return o.CID
}

// holds compares the content, and not the exec bit.
func (o *occupant) holds(ctx context.Context, e blocks.Entry) bool {
	if e.Kind != blocks.File {
		return o.is(e.Kind) && o.Target == e.Target
	}
	return e.CID.Defined() && o.is(e.Kind) && o.Size() == e.Size && o.content(ctx) == e.CID
}

// unchangedSince trusts the stamp only if the earlier content is not known.
func (o *occupant) unchangedSince(ctx context.Context, earlier sighting) bool {
	if earlier.CID.Defined() {
		return o.holds(ctx, blocks.Entry{CID: earlier.CID, Size: earlier.Stamp.Size})
	}
	return o.Stamp == earlier.Stamp && o.Target == earlier.Target
}

// stillAt reports whether a path is as it was seen.
func (o *occupant) stillAt(path string) (bool, error) {
	now, err := lookAt(path)
	return now != nil && o.Stamp == now.Stamp, err
}

// copyAll copies about size bytes, and stops soon after ctx ends.
func copyAll(ctx context.Context, to io.Writer, from io.Reader, size int64) error {
	const step = 64 << 20
	buffer := make([]byte, min(size+1, 1<<20))
	for ctx.Err() == nil {
		// Hiding ReadFrom has the buffer used.
		if n, err := io.CopyBuffer(struct{ io.Writer }{to}, io.LimitReader(from, step), buffer); err != nil || n < step {
			return err
		}
	}
	return context.Cause(ctx)
}

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNotFolder) }
