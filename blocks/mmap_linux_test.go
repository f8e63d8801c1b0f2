package blocks

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// mapped returns a new file and a shared map of it. Only the first write to a page changes the file's times.
func mapped(t *testing.T, size int) (string, []byte) {
	path := filepath.Join(tree{"f": string(noise(1, size))}.write(t), "f")
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	check(t, err)
	defer file.Close()
	memory, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	check(t, err)
	t.Cleanup(func() { check(t, syscall.Munmap(memory)) })
	return path, memory
}

func TestImportSeesAWriteThroughAMemoryMap(t *testing.T) {
	path, memory := mapped(t, 2*mib)
	later := time.Now().Add(time.Hour)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(later)) // the file's times look long settled
		s := newStore(t)
		for range 3 {
			memory[mib]++
			wantContent(t, s, importFile(t, s, path), memory)
		}
	})
}

func TestFileThatChangesWhileImportedIsStoredUnderItsOwnCID(t *testing.T) {
	path, memory := mapped(t, 3*mib)
	var (
		writer sync.WaitGroup
		done   atomic.Bool
	)
	writer.Go(func() {
		for i := 0; !done.Load(); i++ {
			memory[i%3*mib]++
		}
	})
	defer writer.Wait()
	defer done.Store(true)
	s, stored := newStore(t), 0
	for tries := 0; stored < 5 && tries < 100; tries++ {
		e, _, err := s.Import(t.Context(), s.NewPin(), path)
		if err != nil {
			wantError(t, err, errChanged)
			continue
		}
		data, err := os.ReadFile(storedPath(s, e))
		if stored++; err != nil || Sum(data) != e.CID {
			t.Fatalf("%s names other bytes: %v", e.CID, err)
		}
	}
	if stored == 0 {
		t.Fatal("no import went through")
	}
}
