package blocks

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/ipfs/go-cid"
	pool "github.com/libp2p/go-buffer-pool"
)

// stamp tells one state of a user's file from every other, since no program
// can set a file's change time. The zero value matches nothing.
type stamp struct {
	Device   uint64 `cbor:"1,keyasint"`
	Inode    uint64 `cbor:"2,keyasint"`
	Size     int64  `cbor:"3,keyasint"`
	Modified int64  `cbor:"4,keyasint"`
	Changed  int64  `cbor:"5,keyasint"`
}

// stampResolution is the coarsest clock among file systems. A file that
// changed more recently could change again and keep its stamp.
const stampResolution = 2 * time.Second

var errChanged = errors.New("the file changed while it was being read; try again once nothing writes to it")

// PutBytes stores a file.
func (s *Store) PutBytes(pin *Pin, data []byte) (Entry, error) {
	e := Entry{CID: Sum(data), Size: int64(len(data))}
	pin.hold(e.CID)
	if s.Has(e) {
		return e, nil
	}
	if isLarge(e.Size) {
		return s.copyLarge(context.Background(), pin, bytes.NewReader(data), e.Size)
	}
	if err := s.putSmall(e.CID, data); err != nil {
		return Entry{}, err
	}
	return e, nil
}

// Put stores a file with all that r gives.
func (s *Store) Put(ctx context.Context, pin *Pin, r io.Reader) (Entry, error) {
	start := pool.Get(leafSize + 1)
	defer pool.Put(start)
	n, err := fill(r, start)
	if err == io.EOF { //nolint:errorlint // only the bare value is a clean end
		return s.PutBytes(pin, start[:n])
	} else if err != nil {
		return Entry{}, err
	}
	return s.copyLarge(ctx, pin, io.MultiReader(bytes.NewReader(start), r), 0)
}

func (s *Store) putSmall(c cid.Cid, data []byte) error {
	err := s.writeSmall(c, data)
	if isDiskFull(err) { // another program has filled it since the last look
		s.mu.Lock()
		s.unchecked = diskCheckEvery
		s.mu.Unlock()
		err = s.writeSmall(c, data)
	}
	return err
}

// writeSmall writes straight to the final name. Until insert, only a later
// start can see the file, and that doubts it.
func (s *Store) writeSmall(c cid.Cid, data []byte) error {
	o := s.newObject(c, int64(len(data)))
	room, err := s.Reserve(footprint(o.size))
	if err != nil {
		return err
	}
	defer room.Release()
	if err := os.WriteFile(s.pathOf(o), data, fileMode); err != nil {
		s.removeFiles(o)
		return spaceError(err)
	}
	s.insert(o, room)
	return nil
}

// copyLarge stores a file of several leaves, reading it once. A size that is
// expected lets it fail before the first write.
func (s *Store) copyLarge(ctx context.Context, pin *Pin, r io.Reader, expected int64) (Entry, error) {
	room, err := s.Reserve(footprint(expected))
	if err != nil {
		return Entry{}, err
	}
	defer room.Release()
	file, err := os.OpenFile(s.scratchPath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return Entry{}, spaceError(err)
	}
	defer os.Remove(file.Name())
	leaves, size, err := hashLeaves(ctx, r, func(offset int64, data []byte) error {
		if err := room.ensure(footprint(offset + int64(len(data)))); err != nil {
			return err
		}
		_, err := file.WriteAt(data, offset)
		return err
	})
	if err := errors.Join(err, file.Close()); err != nil {
		return Entry{}, spaceError(err)
	}
	if expected != 0 && size != expected {
		return Entry{}, errChanged
	}
	return s.moveLarge(ctx, pin, file.Name(), leaves, size, room)
}

// moveLarge renames a hashed file into the store, unless its content is there.
func (s *Store) moveLarge(ctx context.Context, pin *Pin, path string, leaves digests, size int64, room *Room) (Entry, error) {
	o := s.newObject(leaves.root(size), size)
	e := Entry{CID: o.cid, Size: size}
	pin.hold(o.cid)
	if s.whole(ctx, o.cid) != nil {
		return e, nil
	}
	if err := room.ensure(footprint(size)); err != nil {
		return Entry{}, err
	}
	err := s.writeDigests(o, leaves)
	if err == nil {
		err = os.Rename(path, s.pathOf(o))
	}
	if err != nil {
		s.removeFiles(o)
		return Entry{}, spaceError(err)
	}
	s.insert(o, room)
	return e, nil
}

// copyFile stores a copy of an open file that had this size a moment ago.
func (s *Store) copyFile(ctx context.Context, pin *Pin, file *os.File, size int64) (Entry, error) {
	if !isLarge(size) {
		return s.Put(ctx, pin, file)
	}
	before, _ := identify(file)
	if e, ok := s.knownCopy(ctx, pin, before); ok {
		return e, nil
	}
	settled := time.Since(time.Unix(0, before.Changed)) > stampResolution
	e, err := s.copyLarge(ctx, pin, io.NewSectionReader(file, 0, size+1), size)
	if errors.Is(err, ErrNoSpace) {
		// It needs no space if it is here already.
		if leaves, size, hashErr := hashLeaves(ctx, file, nil); hashErr == nil {
			e = Entry{CID: leaves.root(size), Size: size}
			if pin.hold(e.CID); s.Has(e) {
				err = nil
			}
		}
	}
	if err != nil {
		return Entry{}, err
	}
	after, _ := identify(file)
	if after.Modified != before.Modified {
		return Entry{}, errChanged
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if o := s.objects[e.CID]; o != nil && settled && after == before {
		s.setSource(o, before)
	}
	return e, nil
}

// knownCopy finds the copy that was made when the file last had this stamp.
func (s *Store) knownCopy(ctx context.Context, pin *Pin, source stamp) (Entry, bool) {
	s.mu.Lock()
	o := s.sources[source]
	s.mu.Unlock()
	if o == nil {
		return Entry{}, false
	}
	pin.hold(o.cid)
	return Entry{CID: o.cid, Size: o.size}, s.whole(ctx, o.cid) != nil
}

// setSource needs s.mu.
func (s *Store) setSource(o *object, source stamp) {
	if source != (stamp{}) {
		delete(s.sources, o.source)
		o.source, s.sources[source] = source, o
	}
}

// moveFile stores an open file that nothing writes to any more, without a copy
// if that is safe and pays.
func (s *Store) moveFile(ctx context.Context, pin *Pin, file *os.File, path string, size int64) (Entry, error) {
	if !isLarge(size) {
		return s.Put(ctx, pin, file)
	}
	// Through another hard link, the stored file could still be changed.
	if _, sole := identify(file); sole && file.Chmod(fileMode) == nil {
		leaves, hashed, err := hashLeaves(ctx, io.NewSectionReader(file, 0, size+1), nil)
		if err != nil {
			return Entry{}, err
		} else if hashed != size {
			return Entry{}, errChanged
		}
		room := &Room{store: s}
		e, err := s.moveLarge(ctx, pin, path, leaves, size, room)
		room.Release()
		if _, cannotRename := errors.AsType[*os.LinkError](err); !cannotRename {
			return e, err
		}
	}
	return s.copyLarge(ctx, pin, file, size)
}
