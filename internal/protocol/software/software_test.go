package software

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/golden"
)

func newStore(t *testing.T) *blocks.Store {
	t.Helper()
	store, err := blocks.Open(t.TempDir(), blocks.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

// sample packs a small environment, with more files in place of its own.
func sample(t *testing.T, store *blocks.Store, content string, more ...File) task.Package {
	t.Helper()
	w := NewWriter(store, store.NewPin())
	files := []File{{Path: "/opt/env/bin/tool", Mode: 0o4755, Modified: 7}, {Path: "/opt/env/bin/sh", Kind: blocks.Symlink, Target: "/bin/sh"}}
	for _, f := range append(files, more...) {
		err := w.Add(f)
		if f.Kind == blocks.File {
			_, err = w.Put(t.Context(), f, strings.NewReader(content))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	p, err := w.Finish(Index{Roots: []string{"/opt/env"}, Path: []string{"/opt/env/bin"}, Env: []string{"A=b"}})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestAPackageIsReadAsItWasWritten(t *testing.T) {
	store := newStore(t)
	x, err := Read(store, sample(t, store, "text"))
	if err != nil {
		t.Fatal(err)
	}
	want := []File{
		{Path: "/opt/env", Kind: blocks.Dir, Mode: 0o755},
		{Path: "/opt/env/bin", Kind: blocks.Dir, Mode: 0o755},
		{Path: "/opt/env/bin/sh", Kind: blocks.Symlink, Target: "/bin/sh"},
		{Path: "/opt/env/bin/tool", Mode: 0o755, Modified: 7, CID: blocks.Sum([]byte("text")), Size: 4},
	}
	if !slices.Equal(x.Files, want) || x.Image() || !slices.Equal(x.Env, []string{"A=b"}) {
		t.Errorf("got %+v", x)
	}
}

func TestIdentityLeavesOutWhatUseChanges(t *testing.T) {
	store := newStore(t)
	first := sample(t, store, "text")
	used := sample(t, store, "text", File{Path: "/opt/env/bin/tool", Mode: 0o755, Modified: 8}, File{Path: "/opt/env/bin/__pycache__/a.pyc"})
	if used.Identity != first.Identity || used.Folder == first.Folder {
		t.Error("times and bytecode must change the folder, and not the identity")
	}
	for what, changed := range map[string]task.Package{
		"content": sample(t, store, "other"),
		"mode":    sample(t, store, "text", File{Path: "/opt/env/bin/tool", Mode: 0o644}),
		"link":    sample(t, store, "text", File{Path: "/opt/env/bin/sh", Kind: blocks.Symlink, Target: "tool"}),
		"file":    sample(t, store, "text", File{Path: "/opt/env/a.pyc"}),
	} {
		if changed.Identity == first.Identity {
			t.Errorf("another %s has the same identity", what)
		}
		changed.Identity = first.Identity
		if _, err := Read(store, changed); !errors.Is(err, blocks.ErrInvalid) {
			t.Errorf("another %s passes for the first: %v", what, err)
		}
	}
}

func TestMalformedIndexesAreRefused(t *testing.T) {
	folder := func(name string) File { return File{Path: name, Kind: blocks.Dir} }
	image := func(files ...File) Index {
		return Index{Roots: []string{"/"}, Files: append([]File{folder("/")}, files...)}
	}
	at := func(root string) Index { return Index{Roots: []string{root}, Files: []File{folder(root)}} }
	for want, x := range map[string]Index{
		"lies in no folder":         image(File{Path: "/a", Kind: blocks.Symlink, Target: "/etc"}, folder("/a/b")),
		"not a clean":               image(folder("/a/../../b")),
		"listed twice":              image(folder("/a"), File{Path: "/a", Kind: blocks.Symlink, Target: "/"}),
		"do not fit":                image(File{Path: "/a", Mode: 0o4755}),
		"has no content":            image(File{Path: "/a"}),
		"is not listed":             {Roots: []string{"/"}, Files: []File{{Path: "/", Kind: blocks.Symlink, Target: "/"}}},
		"cover a task's /usr/bin":   at("/usr"),
		"cover a task's /tmp":       at("/tmp"),
		"a part of a task's /proc":  at("/proc/self"),
		"a part of a task's /task":  at("/task/env"),
		"inside another":            {Roots: []string{"/a", "/a b", "/a/b"}},
		"outside the package":       {Roots: []string{"/a"}, Activate: []string{"/ab"}},
		"no variable":               {Roots: []string{"/a"}, Env: []string{"=x"}},
		"256 KiB together":          {Roots: []string{"/a"}, Env: slices.Repeat([]string{"A=" + strings.Repeat("x", 100<<10)}, 3)},
		"a package may have 1 to 2": {},
	} {
		if _, err := decode(append([]byte(indexHeader), wire.Marshal(x)...), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := decode([]byte(indexMagic+"2\n"), nil); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer index: %v", err)
	}
}

func TestGolden(t *testing.T) {
	p := sample(t, newStore(t), "text")
	key := task.KeyOf(task.Spec{}, task.Need{Software: []task.Package{p}})
	golden.Text(t, "folder, identity and key", p.Folder.CID.String(), p.Identity.String(), hex.EncodeToString(key[:]))
}
