package blocks

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ipfs/go-cid"
)

func TestExportReplacesAnyKindWithAnyOther(t *testing.T) {
	s := newStore(t)
	for _, old := range []tree{{}, {"x": "old"}, {"x": "new"}, {"x/old": "old"}, {"x": "->kept"}} {
		for e, want := range map[Entry]tree{
			put(t, s, []byte("new")):           {"x": "new"},
			importTree(t, s, tree{"f": "new"}): {"x": "/", "x/f": "new"},
			{Kind: Symlink, Target: "new"}:     {"x": "->new"},
		} {
			old["kept"], want["kept"] = "kept", "kept"
			dir := old.write(t)
			check(t, s.Export(t.Context(), dir, at("x", e)))
			wantTree(t, dir, want)
		}
	}
}

func TestFailedExportLeavesWhatWasThere(t *testing.T) {
	s := newStore(t)
	here, absent := put(t, s, []byte("here")), Entry{CID: Sum([]byte("absent")), Size: 6}
	incomplete, err := s.PutFolder(s.NewPin(), []Entry{at("a", here), at("b", absent)})
	check(t, err)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	old := tree{"file": "old", "folder": "/", "folder/a": "old"}
	dir := old.write(t)
	for _, path := range []string{"file", "folder", "new"} {
		wantError(t, s.Export(t.Context(), dir, at(path, absent)), ErrNotFound)
		wantError(t, s.Export(t.Context(), dir, at(path, incomplete)), ErrNotFound)
		wantError(t, s.Export(t.Context(), dir, Entry{Path: path, CID: here.CID, Size: 3}), ErrInvalid)
		wantError(t, s.Export(t.Context(), dir, Entry{Path: path, Kind: Dir, CID: here.CID}), ErrInvalid)
		wantError(t, s.Export(cancelled, dir, at(path, here)), context.Canceled)
		wantTree(t, dir, old)
	}
}

func TestExportKeepsAFilePrivate(t *testing.T) {
	needUnix(t)
	s, dir := newStore(t), tree{"x": "old"}.write(t)
	check(t, os.Chmod(dir+"/x", 0o640))
	e := at("x", put(t, s, []byte("new")))
	for _, want := range []os.FileMode{0o640, 0o750, 0o640} {
		e.Exec = isExec(want)
		check(t, s.Export(t.Context(), dir, e))
		if info, err := os.Stat(dir + "/x"); err != nil || info.Mode() != want {
			t.Fatalf("got %v, %v; want %v", info.Mode(), err, want)
		}
	}
}

func TestExportLeavesAnEqualFileInPlace(t *testing.T) {
	s, dir := newStore(t), tree{"x": "same"}.write(t)
	before, err := os.Stat(dir + "/x")
	check(t, err)
	check(t, s.Export(t.Context(), dir, at("x", put(t, s, []byte("same")))))
	if after, err := os.Stat(dir + "/x"); err != nil || !os.SameFile(before, after) {
		t.Fatalf("the file was replaced: %v", err)
	}
}

func TestLaterStagedEntriesWin(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	large := string(noise(1, mib+1))
	folder := importTree(t, s, tree{"a": "a", "b": "b", "link": "->a", "left": large, "replaced": large})
	inline := Entry{CID: Sum([]byte("inline")), Size: 6}
	left, err := s.Stage(t.Context(), dir,
		[]Entry{at("d", folder), {Path: "d", Kind: Dir}, at("d/link", inline), at("d/b/c", inline), at("d/replaced", inline)},
		StageOptions{Inline: map[cid.Cid][]byte{inline.CID: []byte("inline")}, Leave: func(Entry) bool { return true }})
	check(t, err)
	wantTree(t, dir+"/d", tree{"a": "a", "b": "/", "b/c": "inline", "link": "inline", "left": "", "replaced": "inline"})
	if len(left) != 1 || left[0] != (Left{"d/left", storedPath(s, Entry{CID: Sum([]byte(large))})}) {
		t.Fatalf("left %v", left)
	}
	overwrite(t, dir+"/d/a", 0, "z")
	wantContent(t, s, Entry{CID: Sum([]byte("a"))}, []byte("a"))
}

// parseEntries reads one entry a line: "name/", "name->target", or a file.
func parseEntries(text string, file Entry) (entries []Entry) {
	for line := range strings.SplitSeq(text, "\n") {
		if name, target, ok := strings.Cut(line, "->"); ok {
			entries = append(entries, Entry{Path: name, Kind: Symlink, Target: target})
		} else if name, ok := strings.CutSuffix(line, "/"); ok {
			entries = append(entries, Entry{Path: name, Kind: Dir})
		} else {
			entries = append(entries, at(line, file))
		}
	}
	return entries
}

// FuzzExport writes a peer's entries one by one and as a folder. Nothing
// outside may change, and no symlink that they make may lead there.
func FuzzExport(f *testing.F) {
	needUnix(f)
	for _, seed := range []string{
		"a/\na/b\nc->a/b", "../victim", "../../victim", "a/../../victim", ".", "a//b", "a\x00b", `..\victim`,
		"a->..\na/victim", "a->../victim\na", "a->.\nb->a/..\nb/victim", "a/\na/b->..\na/b/c->..\na/b/c/victim",
		"a/\na/b->..\nc->a/b/..", "A->.\na/\na/b->..", "a\na", "own/victim", "own", "own/", "own/new/",
	} {
		f.Add(seed)
	}
	s := newStore(f)
	file := put(f, s, []byte("from a peer"))
	f.Fuzz(func(t *testing.T, text string) {
		entries := parseEntries(text, file)
		folder := Entry{Path: "folder", Kind: Dir, CID: put(t, s, rawManifest(entries...)).CID}
		for _, e := range entries {
			folder.Size += e.Size
		}
		top, err := filepath.EvalSymlinks(tree{"victim": "safe", "out/own": "->..", "stage/own": "->.."}.write(t))
		check(t, err)
		for _, e := range append(entries, folder) {
			_ = s.Export(t.Context(), top+"/out", e)
			_, _ = s.Stage(t.Context(), top+"/stage", []Entry{e}, StageOptions{})
		}
		for _, name := range []string{"out", "stage"} {
			dir := filepath.Join(top, name)
			check(t, os.RemoveAll(dir+"/own")) // the user's own link leads out by right
			for path, text := range readTree(t, dir) {
				if real, err := filepath.EvalSymlinks(dir + "/" + path); err == nil && !strings.HasPrefix(real+"/", dir+"/") {
					t.Errorf("%s%s leads to %s", path, text, real)
				}
			}
			check(t, os.RemoveAll(dir))
		}
		wantTree(t, top, tree{"victim": "safe"})
	})
}
