package blocks

import (
	"errors"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/disk"

	"github.com/moyai-net/moyai/internal/machine/sparse"
)

const (
	// diskBlock is what common file systems round a file's size up to.
	diskBlock = 4 << 10
	// diskMargin is the most that eviction tries to keep free.
	diskMargin = 1 << 30
	// diskCheckEvery spares small files the cost of asking for the free space.
	diskCheckEvery = 1 << 20
	// smallRequest is the most space that is given out at once, while an evicted room still takes it.
	smallRequest = 256 << 10
	// evictStep is how much is evicted for a write that found the disk full.
	evictStep = 64 << 20
)

// footprint is the disk space that a stored file of this size takes.
func footprint(size int64) int64 {
	blocks := func(n int64) int64 { return (n + diskBlock - 1) / diskBlock * diskBlock }
	if isLarge(size) {
		return blocks(size) + blocks(int64(digestsLength(size)))
	}
	return blocks(size)
}

// Usage says how full a [Store] is.
type Usage struct {
	// Bytes is the disk space of all stored files, and Pinned the part that cannot be evicted.
	Bytes, Pinned int64
	// Reserved is the sum of every [Room] and of imports under way.
	Reserved int64
	// Limit is [Options.MaxBytes].
	Limit int64
}

// Usage says how full the store is.
func (s *Store) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Usage{Bytes: s.stored, Pinned: s.stored - s.evictable, Reserved: s.reserved, Limit: s.limit}
}

// Room is space that counts against [Options.MaxBytes] and is used outside
// the store, such as a task's folder.
type Room struct {
	store *Store

	// The rest is guarded by store.mu.
	bytes int64
	// cached is its place while it is cache.
	cached  *object
	remove  func()
	evicted bool
	// loans are the objects that it has borrowed. They are pinned unless it is cache.
	loans    []*object
	borrowed Pin
}

// Reserve sets space aside, evicting what it must, or returns [ErrNoSpace].
// Imports and fetches reserve their own.
func (s *Store) Reserve(bytes int64) (*Room, error) {
	room := s.newRoom()
	if err := room.Grow(bytes); err != nil {
		return nil, err
	}
	return room, nil
}

func (s *Store) newRoom() *Room { return &Room{store: s, borrowed: Pin{store: s}} }

// Grow adds to the room, or returns [ErrNoSpace] and leaves it as it was.
func (r *Room) Grow(bytes int64) error { return r.grow(func() int64 { return bytes }) }

// Release gives all of the room back.
func (r *Room) Release() {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.give(r.bytes)
	r.returnLoans()
}

// ensure grows the room to at least total.
func (r *Room) ensure(total int64) error { return r.grow(func() int64 { return total - r.bytes }) }

// grow calls more under the store's lock. A large request then waits if the space that it got is still being cleared.
func (r *Room) grow(more func() int64) error {
	s := r.store
	s.mu.Lock()
	bytes := more()
	err := r.take(bytes)
	wait := err == nil && bytes > smallRequest && s.limit > 0 && s.stored+s.reserved+s.removing > s.limit
	s.mu.Unlock()
	if wait {
		s.awaitRemovals()
	}
	return err
}

func (r *Room) take(bytes int64) error {
	if bytes <= 0 {
		return nil
	}
	if err := r.store.makeSpace(bytes); err != nil {
		return err
	}
	r.bytes += bytes
	r.store.reserved += bytes
	return nil
}

func (r *Room) give(bytes int64) {
	r.bytes -= bytes
	r.store.reserved -= bytes
}

// makeSpace evicts nothing unless that lets the bytes fit. It needs s.mu.
func (s *Store) makeSpace(bytes int64) error {
	var excess int64
	if s.limit > 0 {
		free := s.limit - s.stored - s.reserved
		if bytes > free+s.evictable && !s.waives(bytes) {
			return fmt.Errorf("%w: %s are needed, and %s of this peer's limit of %s can be had; raise --max-disk",
				ErrNoSpace, inUnits(bytes), inUnits(free+s.evictable), inUnits(s.limit))
		}
		excess = bytes - free
	}
	if s.unchecked += min(bytes, diskCheckEvery); s.unchecked >= diskCheckEvery {
		s.unchecked = 0
		if free, total := s.diskSpace(); total > 0 {
			if free += s.removing; bytes > free+s.evictable {
				return fmt.Errorf("%w: %s are needed, and the disk of %s has %s; free some of it",
					ErrNoSpace, inUnits(bytes), s.dir, inUnits(free+s.evictable))
			}
			excess = max(excess, bytes+marginOf(total)-free)
		}
	}
	s.evict(excess)
	return nil
}

// diskSpace gives zeros where the file system has no figures, as some on a
// network do. A write then finds out.
func (s *Store) diskSpace() (free, total int64) {
	usage, err := disk.Usage(s.dir)
	if err != nil {
		return 0, 0
	}
	return int64(usage.Free), int64(usage.Total)
}

// marginOf is how much of a disk eviction tries to keep free.
func marginOf(total int64) int64 { return min(diskMargin, total/20) }

// withSpace repeats a write that finds the disk full, while there is cache to
// give way. Space that was set aside may have gone to another program.
func (s *Store) withSpace(write func() error) error {
	for {
		if err := write(); !isDiskFull(err) || s.Evict(evictStep) == 0 {
			return err
		}
	}
}

// writeAt leaves holes for zeros, in a part of a file that has not been written before.
func (s *Store) writeAt(file *os.File, data []byte, offset int64) error {
	return s.withSpace(func() error { return sparse.WriteAt(file, data, offset) })
}

// spaceError marks the system's errors for a full disk as [ErrNoSpace].
func spaceError(err error) error {
	if isDiskFull(err) && !errors.Is(err, ErrNoSpace) {
		return fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	return err
}

func inUnits(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
