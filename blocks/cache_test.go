package blocks

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// holds is [Store.Has] that does not count as a use.
func holds(s *Store, e Entry) bool {
	_, state := s.peek(e.CID)
	return state != absent
}

func TestUnusedCacheExpiresAcrossRestarts(t *testing.T) {
	for _, ending := range []string{"close", "crash"} {
		t.Run(ending, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStore(t)
				unused, used, kept := put(t, s, []byte("unused")), put(t, s, []byte("used")), put(t, s, []byte("kept"))
				check(t, s.Keep("kept", kept))
				time.Sleep(cacheTime - time.Hour)
				wantContent(t, s, used, []byte("used"))
				if s.Trim(); ending == "close" {
					check(t, s.Close())
				}
				s = openStore(t, s.dir, 0)
				if s.Trim(); !holds(s, unused) {
					t.Fatal("it expired early")
				}
				time.Sleep(time.Hour)
				if s.Trim(); holds(s, unused) || !holds(s, used) {
					t.Fatal("something other than the unused file expired")
				}
				time.Sleep(cacheTime)
				if s.Trim(); holds(s, used) || !holds(s, kept) {
					t.Fatal("something other than the cache expired")
				}
			})
		})
	}
}

func TestIndexWithoutTimesExpiresNothing(t *testing.T) {
	s, data := newStore(t), noise(1, mib+1)
	e := put(t, s, data)
	o, _ := s.peek(e.CID)
	index := wire.Marshal([]map[int]any{{1: o.serial, 2: true, 3: stamp{Inode: 1}}})
	check(t, os.WriteFile(filepath.Join(s.dir, indexFile), index, 0o600))
	s = openStore(t, s.dir, 0)
	s.Trim()
	wantContent(t, s, e, data)
}

func TestHolesStillTakeNoSpaceAfterACrash(t *testing.T) {
	needUnix(t)
	s := newStore(t)
	check(t, s.Keep("sparse", put(t, s, append(make([]byte, 16*leafSize), "end"...))))
	before := s.Usage().Bytes
	if after := openStore(t, s.dir, 0).Usage().Bytes; after != before || after > leafSize {
		t.Errorf("it took %d bytes, and takes %d after the crash", before, after)
	}
}
