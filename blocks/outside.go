package blocks

import "time"

// CacheOutside counts bytes that lie outside the store as part of its cache,
// last used at the given time. When their turn comes to be evicted, remove is
// called. It must free the space before it returns, and must not use the store.
//
// reclaim takes them out of the cache, as a [Room]. It returns nil if they have been evicted.
func (s *Store) CacheOutside(bytes int64, used time.Time, remove func()) (reclaim func() *Room) {
	o := &object{size: bytes, used: used, remove: remove}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored += o.footprint()
	s.allowEviction(o)
	for o.place.Prev() != nil && o.place.Prev().Value.(*object).used.After(used) {
		s.unpinned.MoveBefore(o.place, o.place.Prev())
	}
	if s.limit > 0 {
		s.evict(s.stored + s.reserved - s.limit)
	}
	return func() *Room {
		s.mu.Lock()
		defer s.mu.Unlock()
		if o.place == nil {
			return nil
		}
		s.forgetOutside(o)
		s.reserved += bytes
		return &Room{store: s, bytes: bytes}
	}
}

// forgetOutside needs s.mu.
func (s *Store) forgetOutside(o *object) {
	s.preventEviction(o)
	s.stored -= o.footprint()
}
