package blocks

import (
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
)

const (
	// maxIndexed leaves are known by their digests, at about 150 bytes each.
	maxIndexed = 1 << 17
	// minListsRead is how many files' digests a fetch reads into the index, besides one for each leaf that it wants.
	minListsRead = 64
	// maxLeafTries is how many stored copies of one leaf are read before a peer is asked.
	maxLeafTries = 3
)

type leafDigest [sha256.Size]byte

type leafPlace struct {
	object *object
	leaf   int
}

// leafIndex finds the leaves of large stored files by their digests. Only fetches
// fill it. It may be wrong, since whatever it finds is hashed.
type leafIndex struct {
	// reading makes a fetch wait for the digests that another is reading. It is taken before Store.mu.
	reading sync.Mutex

	// The rest is guarded by Store.mu.
	unread map[*object]struct{}
	listed map[*object]digests
	places map[leafDigest][]leafPlace // one for each file that has the leaf
	count  int                        // of the leaves in listed
	limit  int
}

func newLeafIndex() *leafIndex {
	return &leafIndex{
		unread: map[*object]struct{}{},
		listed: map[*object]digests{},
		places: map[leafDigest][]leafPlace{},
		limit:  maxIndexed,
	}
}

func (x *leafIndex) add(o *object, leaves digests) {
	delete(x.unread, o)
	x.listed[o] = leaves
	x.count += len(leaves) / sha256.Size
	for leaf := range len(leaves) / sha256.Size {
		digest := leafDigest(leaves.at(leaf))
		if places := x.places[digest]; len(places) == 0 || places[len(places)-1].object != o {
			x.places[digest] = append(places, leafPlace{o, leaf})
		}
	}
	if x.count <= x.limit {
		return
	}
	// Forgetting more than is needed spares the next files this sort.
	for _, old := range slices.Backward(lastUsedFirst(x.listed)) {
		if x.count > x.limit*3/4 {
			x.forget(old)
		}
	}
}

func (x *leafIndex) forget(o *object) {
	leaves := x.listed[o]
	delete(x.unread, o)
	delete(x.listed, o)
	x.count -= len(leaves) / sha256.Size
	for leaf := range len(leaves) / sha256.Size {
		digest := leafDigest(leaves.at(leaf))
		x.places[digest] = slices.DeleteFunc(x.places[digest], func(p leafPlace) bool { return p.object == o })
		if len(x.places[digest]) == 0 {
			delete(x.places, digest)
		}
	}
}

// find lists the copies of a leaf that are worth reading, those indexed last first.
func (x *leafIndex) find(digest leafDigest, length int) (found []leafPlace) {
	for _, p := range slices.Backward(x.places[digest]) {
		if o := p.object; leafLength(o.size, p.leaf) == length && (o.state != partial || o.have[p.leaf]) {
			if found = append(found, p); len(found) == maxLeafTries {
				break
			}
		}
	}
	return found
}

func lastUsedFirst[T any](objects map[*object]T) []*object {
	return slices.SortedFunc(maps.Keys(objects), func(a, b *object) int { return b.used.Compare(a.used) })
}

// indexLeaves prepares for the fetch of a large file of that size. Its work is
// small beside that fetch, and what it leaves undone falls to the next.
func (s *Store) indexLeaves(size int64) {
	x := s.leaves
	x.reading.Lock()
	defer x.reading.Unlock()
	s.mu.Lock()
	unread := lastUsedFirst(x.unread)
	s.mu.Unlock()
	budget := x.limit * 3 / 4
	for _, o := range unread[:min(len(unread), minListsRead+leafCount(size))] {
		count := min(leafCount(o.size), budget)
		if budget -= count; count == 0 {
			return
		}
		leaves, err := s.readPart(o, digestsSuffix, int64(digestsLength(o.size)), 0, count*sha256.Size)
		s.mu.Lock()
		if err == nil && s.objects[o.cid] == o {
			x.add(o, leaves)
		} else {
			x.forget(o)
		}
		s.mu.Unlock()
	}
}

// splitLacking divides the leaves that an object lacks into those that some stored file has, and the rest.
func (s *Store) splitLacking(o *object, leaves digests) (stored, rest []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for leaf, here := range o.have {
		switch {
		case here:
		case s.leaves.find(leafDigest(leaves.at(leaf)), leafLength(o.size, leaf)) != nil:
			stored = append(stored, leaf)
		default:
			rest = append(rest, leaf)
		}
	}
	return stored, rest
}

// readLeaf fills data with the leaf that has this digest, from any stored file, and reports whether it could.
func (s *Store) readLeaf(digest leafDigest, data []byte) bool {
	s.mu.Lock()
	places := s.leaves.find(digest, len(data))
	s.mu.Unlock()
	for _, p := range places {
		file, err := s.openObject(p.object)
		if err != nil {
			continue
		}
		_, err = file.ReadAt(data, leafOffset(p.leaf))
		file.Close()
		if err == nil && sha256.Sum256(data) == digest {
			return true
		}
		s.doubt(p.object)
	}
	return false
}
