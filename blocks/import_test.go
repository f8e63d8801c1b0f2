package blocks

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var sampleTree = tree{
	"a b;'\"$x": "odd", "日本語.txt": "text", "empty": "", "run": "#!/bin/sh", "hollow": "/",
	"d": "/", "d.txt": "sorts between d and d/", "d/large": string(noise(1, mib+9)), "d/same": "text",
	"d/up": "->../run", "link": "->d/large", "dangling": "->nothing",
}

func TestFolderComesBackAsItWas(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	e := importTree(t, s, sampleTree)
	if stat, err := s.Stat(e.CID); err != nil || stat != e || e != importTree(t, newStore(t), sampleTree) {
		t.Fatalf("imported %v, and found %v, %v", e, stat, err)
	}
	check(t, s.Export(t.Context(), dir, at("x/y", e)))
	wantTree(t, dir+"/x/y", sampleTree)
	_, err := s.Stage(t.Context(), dir, []Entry{at("z", e)}, StageOptions{})
	check(t, err)
	wantTree(t, dir+"/z", sampleTree)

	adopted, _, err := s.Adopt(t.Context(), s.NewPin(), dir, "z")
	if err != nil || adopted != at("z", e) {
		t.Fatalf("adopted %v, %v", adopted, err)
	}
}

func TestImportFollowsOnlySymlinksThatLeave(t *testing.T) {
	s, out := newStore(t), t.TempDir()
	dir := tree{"in/file": "->../data/f", "in/folder": "->../data", "data/f": "f", "data/inner": "->f"}.write(t)
	e, _, err := s.Import(t.Context(), s.NewPin(), dir+"/in")
	check(t, err)
	check(t, s.Export(t.Context(), out, at("in", e)))
	wantTree(t, out+"/in", tree{"file": "f", "folder": "/", "folder/f": "f", "folder/inner": "->f"})

	_, _, err = s.Import(t.Context(), s.NewPin(), tree{"in/loop": "->../in"}.write(t)+"/in")
	wantError(t, err, ErrInvalid)
}

func TestAdoptReadsNothingOutsideTheTasksFolder(t *testing.T) {
	s := newStore(t)
	secret := tree{"secret": "secret"}.write(t)
	dir := tree{
		"absolute": "->" + secret + "/secret", "up": "->../secret", "parent": "->" + secret,
		"folder/link": "->../file", "file": "x", "trick/self": "->.", "trick/out": "->self/..",
	}.write(t)
	for _, name := range []string{"absolute", "up", "parent/secret", "folder", "trick", "../secret", secret, ""} {
		_, _, err := s.Adopt(t.Context(), s.NewPin(), dir, name)
		wantError(t, err, ErrInvalid)
	}
	_, _, err := s.Adopt(t.Context(), s.NewPin(), dir, "unwritten")
	wantError(t, err, os.ErrNotExist)
	if countFiles(s) != 0 {
		t.Fatal("something was stored")
	}
}

func TestSpecialFileIsRefusedByName(t *testing.T) {
	needUnix(t)
	s := newStore(t)
	t.Chdir(t.TempDir()) // a socket's path must be short
	listener, err := net.Listen("unix", "socket")
	check(t, err)
	defer listener.Close()
	if _, _, err = s.Import(t.Context(), s.NewPin(), "."); err == nil || !strings.Contains(err.Error(), `socket" is a pipe`) {
		t.Fatalf("got %v", err)
	}
}

func TestAdoptMovesALargeFileUnlessItHasAnotherLink(t *testing.T) {
	needUnix(t)
	s := newStore(t)
	dir := tree{"sole": string(noise(1, mib+1)), "linked": string(noise(2, mib+1))}.write(t)
	check(t, os.Link(dir+"/linked", dir+"/other"))
	sole, _, err := s.Adopt(t.Context(), s.NewPin(), dir, "sole")
	check(t, err)
	linked, _, err := s.Adopt(t.Context(), s.NewPin(), dir, "linked")
	check(t, err)
	overwrite(t, dir+"/other", 0, "changed")
	wantContent(t, s, sole, noise(1, mib+1))
	wantContent(t, s, linked, noise(2, mib+1))
	_, err = os.Stat(dir + "/sole")
	wantError(t, err, os.ErrNotExist)
}

func TestImportCopiesALargeFileAgainOnlyIfItChanged(t *testing.T) {
	needUnix(t)
	s, path := newStore(t), filepath.Join(tree{"f": string(noise(1, mib+1))}.write(t), "f")
	first := importFile(t, s, path)
	check(t, s.Close())

	s = openStore(t, s.dir, 0)
	serial := s.serial.Load()
	if again := importFile(t, s, path); again != first || s.serial.Load() != serial {
		t.Fatalf("an unchanged file was copied again, as %v", again)
	}
	overwrite(t, path, 0, "changed")
	if importFile(t, s, path) == first {
		t.Fatal("the change was missed")
	}
}

func TestImportOfWhatIsStoredNeedsNoSpace(t *testing.T) {
	s := openStore(t, t.TempDir(), 2*mib)
	files := tree{"f": string(noise(1, mib+1))}
	if first, second := importTree(t, s, files), importTree(t, s, files); first != second {
		t.Fatal("the entries differ")
	}
}
