package blocks

import "time"

// The cache is the objects that nothing pins.
const (
	// Without [Options.MaxBytes] it may take 1/cacheShare of the disk, up to maxCache.
	cacheShare = 10
	maxCache   = 20 << 30
	// cacheGrace lets an object pass that bound from one task that reads it to the next.
	cacheGrace = time.Minute
	// cacheTime is how long an unused object stays: as long as a job can be resumed.
	cacheTime = 30 * 24 * time.Hour
	// indexEvery bounds how much of the record of use a crash loses.
	indexEvery = 5 * time.Minute
)

// Trim evicts the unpinned files that have not been used for 30 days, those
// that a nearly full disk needs gone, and, if [Options.MaxBytes] is 0, those
// beyond a tenth of the disk or 20 GiB. It reports whether the disk is still
// nearly full. Whoever keeps a store open calls it every few seconds.
func (s *Store) Trim() (diskFull bool) {
	var idleSince time.Time
	// After a restart, jobs need a moment to pin their files again.
	if time.Since(s.opened) > cacheGrace {
		idleSince = time.Now().Add(-cacheGrace)
	}
	diskFull = s.trim(idleSince)
	s.mu.Lock()
	due := s.unsaved && time.Since(s.indexed) >= indexEvery
	s.mu.Unlock()
	if due {
		if err := s.saveIndex(); err != nil {
			s.logger.Debug("cannot save the block store's index", "error", err)
		}
	}
	return diskFull
}

// trim holds to the cache's bound only the objects that are unused since idleSince.
func (s *Store) trim(idleSince time.Time) (diskFull bool) {
	free, total := s.diskSpace()
	bound := int64(maxCache)
	if total > 0 {
		bound = min(bound, total/cacheShare)
	}
	short := marginOf(total) - free
	freed := s.evictWhile(func(oldest *object, freed int64) bool {
		beyond := s.limit == 0 && s.evictable > bound && oldest.used.Before(idleSince)
		return freed < short || beyond || time.Since(oldest.used) >= cacheTime
	})
	return freed < short
}

// Evict removes unpinned files, the least recently used first, until that
// many bytes are freed or none is left. It returns how many it freed.
func (s *Store) Evict(bytes int64) (freed int64) {
	if bytes <= 0 {
		return 0
	}
	defer s.awaitRemovals()
	return s.evictWhile(func(_ *object, freed int64) bool { return freed < bytes })
}

// evictWhile lets others use the store between two files. The rooms that are being
// removed count as freed. It takes s.mu, and calls more under it.
func (s *Store) evictWhile(more func(oldest *object, freed int64) bool) (freed int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for freed = s.removing; s.unpinned.Len() > 0; {
		oldest, before := s.unpinned.Front().Value.(*object), s.stored
		if !more(oldest, freed) {
			break
		}
		s.drop(oldest)
		freed += before - s.stored
		s.mu.Unlock()
		s.mu.Lock() // whoever has waited long goes first
	}
	return freed
}

// evict needs s.mu.
func (s *Store) evict(bytes int64) (freed int64) {
	before := s.stored
	for before-s.stored < bytes && s.unpinned.Len() > 0 {
		s.drop(s.unpinned.Front().Value.(*object))
	}
	return before - s.stored
}

func (s *Store) allowEviction(o *object) {
	o.place = s.unpinned.PushBack(o)
	s.evictable += o.footprint()
}

func (s *Store) preventEviction(o *object) {
	if o.place != nil {
		s.unpinned.Remove(o.place)
		o.place = nil
		s.evictable -= o.footprint()
	}
}
