package blocks

import (
	"bytes"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/moyai-net/moyai/internal/testing/skip"
)

// smallDisk returns a folder on a file system of 4 MiB. To mount one, the test
// runs again in namespaces of its own, and the first run gets false.
func smallDisk(t *testing.T) (string, bool) {
	const variable = "MOYAI_TEST_SMALL_DISK"
	if dir := os.Getenv(variable); dir != "" {
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"); err != nil {
			skip.OutsideCI(t, "cannot mount: %v", err)
		}
		return dir, true
	}
	var output bytes.Buffer
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), variable+"="+t.TempDir()), &output, &output
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := again.Start(); err != nil {
		skip.OutsideCI(t, "needs user namespaces: %v", err)
	}
	if err := again.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	} else if bytes.Contains(output.Bytes(), []byte("--- SKIP")) {
		skip.OutsideCI(t, "%s", &output)
	}
	return "", false
}

func TestFullDisk(t *testing.T) {
	dir, mounted := smallDisk(t)
	if !mounted {
		return
	}
	s, roomy := openStore(t, dir+"/store", 0), newStore(t)
	_, err := s.Put(t.Context(), s.NewPin(), noiseStream(0, 5*mib))
	wantError(t, err, ErrNoSpace)

	check(t, roomy.Export(t.Context(), dir+"/out", at("x", put(t, roomy, []byte("old")))))
	wantError(t, roomy.Export(t.Context(), dir+"/out", at("x", put(t, roomy, noise(0, 5*mib)))), ErrNoSpace)
	wantTree(t, dir+"/out", tree{"x": "old"})

	unpinned := put(t, s, noise(1, mib))
	wantError(t, os.WriteFile(dir+"/another program", noise(0, 4*mib), 0o600), syscall.ENOSPC)
	if e := put(t, s, []byte("small")); !s.Has(e) || s.Has(unpinned) {
		t.Fatal("nothing was evicted to make space")
	}
	s.NewPin().Add(Entry{CID: Sum([]byte("small"))})
	wantError(t, os.WriteFile(dir+"/a third", noise(0, 4*mib), 0o600), syscall.ENOSPC)
	check(t, s.Close())
	wantContent(t, openStore(t, s.dir, 0), Entry{CID: Sum([]byte("small"))}, []byte("small"))
}

func TestCacheIsBoundedAndGivesWayToTheOwner(t *testing.T) {
	dir, mounted := smallDisk(t)
	if !mounted {
		return
	}
	synctest.Test(t, func(t *testing.T) {
		const size = 100 << 10 // four fit in a tenth of the disk
		s, roomy := openStore(t, dir+"/store", 0), openStore(t, dir+"/roomy", 2*mib)
		pinned := put(t, s, noise(100, mib))
		s.NewPin().Add(pinned)
		var cached []Entry
		for i := range 6 {
			cached = append(cached, put(t, s, noise(i, size)))
			put(t, roomy, noise(i, size))
		}
		if s.Trim(); countFiles(s) != 7 {
			t.Fatal("a file was evicted between two tasks that may read it")
		}
		time.Sleep(2 * cacheGrace)
		if s.Trim() || countFiles(s) != 5 || holds(s, cached[1]) || !holds(s, cached[2]) {
			t.Fatalf("the cache is not its four newest files: %+v", s.Usage())
		}
		if roomy.Trim(); countFiles(roomy) != 6 {
			t.Fatal("the default bound overrode the owner's limit")
		}

		wantError(t, os.WriteFile(dir+"/the owner's", noise(0, 4*mib), 0o600), syscall.ENOSPC)
		s.Trim()
		if free, total := s.diskSpace(); free < total/20 || !holds(s, pinned) {
			t.Fatalf("%d bytes are free, with %+v", free, s.Usage())
		}
	})
}

func TestCacheGivesWayToATransferWhoseSpaceWasTaken(t *testing.T) {
	dir, mounted := smallDisk(t)
	if !mounted {
		return
	}
	s, other, data := openStore(t, dir+"/store", 0), newStore(t), noise(1, mib+1)
	e := put(t, other, data)
	leaves, err := other.readDigests(other.whole(t.Context(), e.CID))
	check(t, err)
	put(t, s, noise(2, 2*mib))
	s.NewPin().Add(e)
	o, err := s.beginPartial(e.CID, e.Size, leaves)
	check(t, err)
	wantError(t, os.WriteFile(dir+"/another program", noise(0, 4*mib), 0o600), syscall.ENOSPC)
	for leaf, part := range [][]byte{data[:mib], data[mib:]} {
		_, err = s.writeLeaf(o, leaf, part)
		check(t, err)
	}
	wantContent(t, s, e, data)
}
