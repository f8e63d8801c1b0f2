package blocks

import (
	"bytes"
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/ipfs/go-cid"
)

// emptyFile is in every store, and takes no space there.
var emptyFile = Sum(nil)

// Options configure a [Store].
type Options struct {
	// MaxBytes bounds the stored files and every [Room] together. If it is 0,
	// only the disk does.
	MaxBytes int64
	// Logger hears of damaged files. It is nil for silence.
	Logger *slog.Logger
}

// Store holds files by CID in a folder. It is safe for concurrent use.
type Store struct {
	dir    string
	limit  int64
	logger *slog.Logger
	serial atomic.Uint64 // the last one given to an object

	keeping sync.Mutex // orders changes to lasting pins; taken before mu
	kept    map[string]*Pin

	mu        sync.Mutex
	objects   map[cid.Cid]*object
	sources   map[stamp]*object
	pins      map[cid.Cid]int
	unpinned  list.List // of *object, the least recently used first
	stored    int64     // the footprint of all objects
	evictable int64     // that of the unpinned ones
	reserved  int64
	unchecked int64 // bytes reserved since the disk's free space was last read
}

// Open opens the store in dir, or creates one. The caller makes sure that
// nothing else uses dir until [Store.Close].
func Open(dir string, options Options) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{
		dir:     dir,
		limit:   options.MaxBytes,
		logger:  cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		kept:    map[string]*Pin{},
		objects: map[cid.Cid]*object{},
		sources: map[stamp]*object{},
		pins:    map[cid.Cid]int{},
	}
	for _, step := range []func() error{s.prepareLayout, s.loadObjects, s.loadKept} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("open the block store in %s: %w", dir, spaceError(err))
		}
	}
	if s.limit > 0 { // it may have been lowered
		s.mu.Lock()
		s.evict(s.stored - s.limit)
		s.mu.Unlock()
	}
	return s, nil
}

// Close records what speeds up the next [Open]. No content is lost without it.
func (s *Store) Close() error {
	if err := spaceError(s.saveIndex()); !errors.Is(err, ErrNoSpace) {
		return err
	}
	return nil
}

// Has reports whether all of an entry's content is here: for a folder, every file.
func (s *Store) Has(e Entry) bool {
	if !e.CID.Defined() {
		return true
	}
	if e.Kind != Dir {
		size, ok := s.sizeOf(context.Background(), e.CID)
		return ok && size == e.Size
	}
	contents, err := s.Contents(e)
	if err != nil {
		return false
	}
	for _, inner := range contents {
		if !s.Has(inner) {
			return false
		}
	}
	return true
}

// Open returns a reader of a file's content.
func (s *Store) Open(c cid.Cid) (io.ReadCloser, error) {
	r, _, err := s.open(c)
	return r, err
}

// ReadFile returns a file's content.
func (s *Store) ReadFile(c cid.Cid) ([]byte, error) {
	r, size, err := s.open(c)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	return data, nil
}

func (s *Store) open(c cid.Cid) (io.ReadCloser, int64, error) {
	if c == emptyFile {
		return io.NopCloser(bytes.NewReader(nil)), 0, nil
	}
	o := s.whole(context.Background(), c)
	if o == nil {
		return nil, 0, notFound(c)
	}
	file, err := s.openObject(o)
	if err != nil {
		return nil, 0, err
	}
	return file, o.size, nil
}

func (s *Store) openObject(o *object) (*os.File, error) { return s.openPart(o, "", o.size) }

// openPart forgets an object whose file was removed or cut short behind the
// store's back, so that it can be fetched again.
func (s *Store) openPart(o *object, suffix string, size int64) (*os.File, error) {
	file, err := os.Open(s.pathOf(o) + suffix)
	if err == nil {
		if info, err := file.Stat(); err != nil || info.Size() == size {
			return file, nil
		}
		file.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	s.discard(o)
	return nil, notFound(o.cid)
}

func notFound(c cid.Cid) error { return fmt.Errorf("%s is %w", c, ErrNotFound) }

func (s *Store) sizeOf(ctx context.Context, c cid.Cid) (int64, bool) {
	if o := s.whole(ctx, c); o != nil {
		return o.size, true
	}
	return 0, c == emptyFile
}

// whole returns the object of a CID if all of it is here and sound, or nil.
func (s *Store) whole(ctx context.Context, c cid.Cid) *object {
	if o, state := s.lookup(ctx, c); state == sound {
		return o
	}
	return nil
}

// lookup returns the object of a CID, if any, and marks it as just used. It
// verifies an object that may not have survived the last shutdown.
func (s *Store) lookup(ctx context.Context, c cid.Cid) (*object, state) {
	for ctx.Err() == nil {
		s.mu.Lock()
		o := s.objects[c]
		if o == nil {
			s.mu.Unlock()
			break
		}
		if o.place != nil {
			s.unpinned.MoveToBack(o.place)
		}
		state, verifying := o.state, o.verifying
		if state == doubtful && verifying == nil {
			o.verifying = make(chan struct{})
		}
		s.mu.Unlock()

		switch {
		case state != doubtful:
			return o, state
		case verifying == nil:
			if !s.verify(ctx, o) {
				return nil, absent
			}
		default:
			select {
			case <-verifying:
			case <-ctx.Done():
			}
		}
	}
	return nil, absent
}

// peek is [Store.lookup] with no effect and no wait.
func (s *Store) peek(c cid.Cid) (*object, state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if o := s.objects[c]; o != nil {
		return o, o.state
	}
	return nil, absent
}

func (s *Store) pathOf(o *object) string { return filepath.Join(s.dir, objectsDir, o.name()) }
