package trees

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/testing/skip"
)

const treeSize = 400 << 10

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start opens a home as a peer does. Nothing is closed, as after a crash.
func start(home string, limit int64) (*Cache, *blocks.Store) {
	store := must(blocks.Open(filepath.Join(home, "blocks"), blocks.Options{MaxBytes: limit}))
	return must(Open(filepath.Join(home, "blocks", "trees"), store, nil)), store
}

func fill(dir string) error {
	locked := filepath.Join(dir, "locked")
	return errors.Join(os.WriteFile(filepath.Join(dir, "file"), bytes.Repeat([]byte("x"), treeSize), 0o644),
		os.MkdirAll(filepath.Join(locked, "inner"), 0o755), os.Chmod(locked, 0o555))
}

func TestAskersShareOneLayingOutThatOutlastsARestart(t *testing.T) {
	home := t.TempDir()
	cache, _ := start(home, 0)
	var laid atomic.Int32
	var askers sync.WaitGroup
	for range 8 {
		askers.Go(func() {
			must(cache.Get(t.Context(), "a", treeSize, func(dir string) error {
				laid.Add(1)
				return fill(dir)
			})).Release()
		})
	}
	askers.Wait()
	cache, store := start(home, 0)
	tree, found := cache.Hold("a")
	if !found || laid.Load() != 1 {
		t.Fatalf("found: %v, laid out %d times", found, laid.Load())
	}
	tree.Release()
	store.Evict(math.MaxInt64)
}

func TestTreesAreEvictedWithBlocksButNotWhileHeld(t *testing.T) {
	cache, store := start(t.TempDir(), 1<<20)
	a, b := must(cache.Get(t.Context(), "a", treeSize, fill)), must(cache.Get(t.Context(), "b", 0, fill))
	if _, err := cache.Get(t.Context(), "c", treeSize, fill); !errors.Is(err, blocks.ErrNoSpace) {
		t.Fatalf("a third tree, past the limit: %v", err)
	}
	a.Release()
	a.Release()
	b.Release()
	pin := store.NewPin()
	must(store.PutBytes(pin, bytes.Repeat([]byte("y"), treeSize)))
	if _, err := os.Stat(a.Dir); err == nil || cache.Has("a") || !cache.Has("b") {
		t.Fatal("the least recently used tree, and only that, should have made way")
	}
	pin.Release()
	store.Evict(math.MaxInt64)
	if _, found := cache.Hold("b"); found || store.Usage() != (blocks.Usage{Limit: 1 << 20}) || len(must(os.ReadDir(cache.dir))) > 0 {
		t.Fatalf("after cleaning: %+v", store.Usage())
	}
}

func TestUnfinishedAndDamagedTreesAreNotUsed(t *testing.T) {
	for name, damage := range map[string]func(entry, file string) error{
		"no seal":     func(entry, _ string) error { return os.Remove(filepath.Join(entry, sealFile)) },
		"a lost file": func(_, file string) error { return os.Remove(file) },
		"rot in a day": func(entry, file string) error {
			old, _, err := readSeal(entry)
			old.Checked -= int64(trustTime.Seconds())
			modified := must(os.Stat(file)).ModTime()
			return errors.Join(err, old.write(entry), os.WriteFile(file, make([]byte, treeSize), 0o644), os.Chtimes(file, time.Time{}, modified))
		},
	} {
		home := t.TempDir()
		cache, _ := start(home, 0)
		tree := must(cache.Get(t.Context(), "a", treeSize, fill))
		if err := damage(filepath.Dir(tree.Dir), filepath.Join(tree.Dir, "file")); err != nil {
			t.Fatal(err)
		}
		cache, store := start(home, 0)
		if _, found := cache.Hold("a"); found || store.Usage() != (blocks.Usage{}) || len(must(os.ReadDir(cache.dir))) > 0 {
			t.Errorf("with %s: found: %v, %+v", name, found, store.Usage())
		}
	}
}

func TestABorrowedFileIsStoredOnceAndAlwaysComesBack(t *testing.T) {
	if runtime.GOOS == "windows" {
		skip.OutsideCI(t, "borrowing needs symlinks")
	}
	content, modified := bytes.Repeat([]byte("z"), 3<<20), time.Unix(1000, 0)
	for name, end := range map[string]func(home string, store *blocks.Store, tree *Tree){
		"evicted": func(_ string, store *blocks.Store, tree *Tree) { tree.Release(); store.Evict(math.MaxInt64) },
		"closed":  func(_ string, store *blocks.Store, tree *Tree) { tree.Release(); store.Close() },
		"crashed": func(home string, _ *blocks.Store, _ *Tree) { start(home, 0) },
	} {
		home := t.TempDir()
		cache, store := start(home, 4<<20)
		file := must(store.PutBytes(store.NewPin(), content))
		borrow := func(path string) (*Tree, error) {
			file.Path = path
			return cache.Lay(t.Context(), path, 0, func(d *Draft) error { return d.Borrow(t.Context(), file, modified) })
		}
		first := must(borrow("a"))
		if _, err := borrow("b"); !errors.Is(err, blocks.ErrNoSpace) {
			t.Fatalf("a file that is in use must be copied, past the limit: %v", err)
		}
		first.Release()
		tree := must(borrow("b"))
		path := filepath.Join(tree.Dir, "b")
		if !bytes.Equal(must(os.ReadFile(path)), content) || !must(os.Stat(path)).ModTime().Equal(modified) || !bytes.Equal(must(store.ReadFile(file.CID)), content) {
			t.Fatal("the tree and the store should both have the file")
		}
		end(home, store, tree)
		stored := must(filepath.Glob(filepath.Join(home, "blocks", "objects", "*[0-9]")))
		if len(stored) != 1 || must(os.Lstat(stored[0])).Size() != file.Size || len(must(os.ReadDir(cache.dir))) > 0 {
			t.Errorf("%s: the store has %v, and the tree should be gone", name, stored)
		}
	}
}

func TestAFileIsBorrowedOnlyIntoItsTree(t *testing.T) {
	home, outside := t.TempDir(), t.TempDir()
	cache, store := start(home, 0)
	file := must(store.PutBytes(store.NewPin(), bytes.Repeat([]byte("z"), 2<<20)))
	for _, file.Path = range []string{"../../../../file", "link/file"} {
		_, err := cache.Lay(t.Context(), "a", 0, func(d *Draft) error {
			_ = os.Symlink(outside, filepath.Join(d.Dir, "link")) // Windows may have none
			return d.Borrow(t.Context(), file, time.Time{})
		})
		if !errors.Is(err, blocks.ErrInvalid) || len(must(os.ReadDir(home))) != 1 || len(must(os.ReadDir(outside))) != 0 {
			t.Errorf("%s: %v", file.Path, err)
		}
	}
}

func TestADamagedTreeGoesOnceItsLastTaskHasEnded(t *testing.T) {
	cache, store := start(t.TempDir(), 0)
	old := must(cache.Get(t.Context(), "a", treeSize, fill))
	if err := os.Remove(filepath.Join(old.Dir, "file")); err != nil {
		t.Fatal(err)
	}
	must(cache.Get(t.Context(), "a", treeSize, fill)).Release()
	old.Release()
	if err := store.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(old.Dir); err == nil || !cache.Has("a") {
		t.Error("only the new tree should be left")
	}
	store.Evict(math.MaxInt64)
}
