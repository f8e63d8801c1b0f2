package registry

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

func TestAnErrandsPeerReachesOnlyItsOwnFiles(t *testing.T) {
	home := realPath(t.TempDir())
	for _, name := range []string{".ssh/id", "above.txt", "papers/draft", "proj/a.c", "proj/.flags", "proj/notes", "proj/.git/config", "proj/vendor/.git/config", "proj/private/key"} {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(home, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		dir, out         string
		allowed, refused []string
	}{
		{"proj", "a.o",
			[]string{"proj/a.o", "proj/a.d", "proj/new/x", "proj/.flags", "proj/.a.o.cmd", "proj/.deps/a.Po", "proj/sub/.libs/a.o",
				"proj/l -> a.c", "proj/l -> a.o", "proj/l -> later/x"},
			[]string{"above.txt", "new", ".ssh/authorized_keys", "papers/x", "proj/.git/hooks/pre-commit", "proj/sub/.GIT/config", "proj/.envrc",
				"proj/.vscode/tasks.json", "proj/.deps/.envrc", "proj/a.o -> ../.ssh/id", "proj/l -> ../papers", "proj/l -> ../above.txt", "proj/l -> ../new",
				"proj/l -> notes", "proj/l -> private", "proj/l -> .", "proj/l -> ..", "proj/l -> .git/hooks"}},
		{"proj", "../out", []string{"out", "out/.x", "out.log"}, []string{".bashrc", ".ssh/authorized_keys", "papers/x"}},
		{".", "out", []string{"out", "new/x"}, []string{".bashrc", ".ssh/authorized_keys", ".config/autostart/x", "out -> .ssh/id"}},
		{"proj", ".", []string{"proj/x"}, []string{"proj/.envrc", "proj/.git/hooks/pre-commit"}},
		{"proj", "vendor", []string{"proj/vendor/.x", "proj/vendor/fresh/.git/HEAD"}, []string{"proj/vendor/.git/hooks/pre-commit"}},
		{"proj", ".git/hooks/pre-push", []string{"proj/.git/hooks/pre-push"}, []string{"proj/.git/hooks/pre-commit"}},
		{"proj", ".build/a.o", []string{"proj/.build/a.d"}, []string{"proj/.other/a.d"}},
	} {
		step, sent := jobs.Step{Out: []string{c.out}}, []task.File{{Entry: blocks.Entry{Path: "proj", Kind: blocks.Dir}}}
		for _, name := range []string{"above.txt", "proj/.flags", "proj/a.c"} {
			step.In = append(step.In, jobs.Input{Path: filepath.Join(home, name)})
			sent = append(sent, task.File{Entry: blocks.Entry{Path: name, Kind: blocks.File}})
		}
		r := newReach(newErrandFolder(filepath.Join(home, c.dir), step, nil), sent)
		for i, change := range append(c.allowed, c.refused...) {
			entry := blocks.Entry{Path: change, Kind: blocks.File}
			if name, target, isLink := strings.Cut(change, " -> "); isLink {
				entry = blocks.Entry{Path: name, Kind: blocks.Symlink, Target: target}
			}
			want := i >= len(c.allowed)
			if got := len(r.refuse([]task.File{{Entry: entry}}, nil)) > 0; got != want {
				t.Errorf("in %s, with the output %s: refusing to write %s is %v", c.dir, c.out, change, got)
			}
			if got := len(r.refuse(nil, []string{entry.Path})) > 0; got != want && entry.Kind == blocks.File {
				t.Errorf("in %s, with the output %s: refusing to remove %s is %v", c.dir, c.out, change, got)
			}
		}
	}
}
