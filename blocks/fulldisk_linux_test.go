package blocks

import (
	"bytes"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// smallDisk returns a folder on a file system of 4 MiB. To mount one, the test
// runs again in namespaces of its own, and the first run gets false.
func smallDisk(t *testing.T) (string, bool) {
	const variable = "MOYAI_TEST_SMALL_DISK"
	if dir := os.Getenv(variable); dir != "" {
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"); err != nil {
			t.Skipf("cannot mount: %v", err)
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
		t.Skipf("needs user namespaces: %v", err)
	}
	if err := again.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	} else if bytes.Contains(output.Bytes(), []byte("--- SKIP")) {
		t.Skip(&output)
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
	wantError(t, os.WriteFile(dir+"/a third", noise(0, 4*mib), 0o600), syscall.ENOSPC)
	check(t, s.Close())
	wantContent(t, openStore(t, s.dir, 0), Entry{CID: Sum([]byte("small"))}, []byte("small"))
}
