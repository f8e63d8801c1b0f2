package node_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

// tree is all that a folder holds, by path: a file's content, aLink and its target, or aFolder.
type tree map[string]string

const aFolder, aLink = "/", "->"

func readTree(t *testing.T, dir string) tree {
	t.Helper()
	found := tree{}
	Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
		case d.IsDir():
			found[name] = aFolder
		case d.Type() == fs.ModeSymlink:
			found[name], err = os.Readlink(filepath.Join(dir, name))
			found[name] = aLink + found[name]
		default:
			var data []byte
			data, err = os.ReadFile(filepath.Join(dir, name))
			found[name] = string(data)
		}
		return err
	}))
	return found
}

func (t tree) paths() []string { return slices.Sorted(maps.Keys(t)) }

// under returns what is at a path and inside it.
func (t tree) under(top string) tree {
	part := maps.Clone(t)
	maps.DeleteFunc(part, func(name, _ string) bool { return !isWithin(name, top) })
	return part
}

// put sets a path, and makes folders of those above it.
func (t tree) put(name, content string) {
	if content != aFolder {
		maps.DeleteFunc(t, func(other, _ string) bool { return isWithin(other, name) })
	}
	for t[name] = content; path.Dir(name) != "."; t[name] = aFolder {
		name = path.Dir(name)
	}
}

func (t tree) String() string {
	var text strings.Builder
	for _, name := range t.paths() {
		fmt.Fprintf(&text, "\n\t%s: %s", name, brief(t[name]))
	}
	return text.String()
}

func brief(content string) string {
	return fmt.Sprintf("%q (%d)", strings.Join(strings.Fields(content), " "), len(content))
}

func isWithin(name, top string) bool { return strings.HasPrefix(name+"/", top+"/") }

func isFile(content string) bool {
	return content != "" && content != aFolder && !strings.HasPrefix(content, aLink)
}

// writer is a step whose effect is known.
type writer struct {
	jobs.Step
	writes tree
	// sent is what an update in place starts from.
	sent  tree
	fails bool
}

// making returns a step that declares out, and writes a tree. Spaces may end a file's content.
func making(out string, files tree) *writer {
	w := &writer{Step: jobs.Step{Out: []string{out}}, writes: tree{}}
	for _, name := range files.paths() {
		w.writes.put(name, files[name])
	}
	for _, name := range w.writes.paths() {
		content := w.writes[name]
		switch label := strings.TrimRight(content, " "); {
		case content == aFolder:
			w.Run += fmt.Sprintf("mkdir -p %s\n", name)
		case isFile(content):
			w.Run += fmt.Sprintf("printf %%-%ds '%s' > %s\n", len(content), label, name)
		default:
			w.Run += fmt.Sprintf("ln -s %s %s\n", content[len(aLink):], name)
		}
	}
	return w
}

// updating returns a step that has a file or folder in place, and as yet leaves it alone.
func updating(top string, now tree) *writer {
	return &writer{Step: jobs.Step{Run: "true\n", In: []jobs.Input{{Path: top}}, Out: []string{top}}, writes: now.under(top), sent: now.under(top)}
}

// updatingEach returns a step with a task for each of some files, which are all that a glob matches.
func updatingEach(glob string, files tree, mark string) *writer {
	w := &writer{Step: jobs.Step{Run: "printf " + mark + " >> {}\n", Each: &jobs.Each{Glob: glob}, Out: []string{"{}"}}, writes: tree{}, sent: files}
	for name, content := range files {
		w.writes[name] = content + mark
	}
	return w
}

func (w *writer) appends(name, mark string) *writer {
	w.Run += fmt.Sprintf("printf %s >> %s\n", mark, name)
	w.writes[name] += mark
	return w
}

func (w *writer) moves(from, to string) *writer {
	w.Run += fmt.Sprintf("mkdir -p %s; mv %s %s\n", path.Dir(to), from, to)
	w.writes.put(to, w.writes[from])
	delete(w.writes, from)
	return w
}

func (w *writer) removes(name string) *writer {
	w.Run += fmt.Sprintf("rm %s\n", name)
	delete(w.writes, name)
	return w
}

func (w *writer) failing() *writer {
	w.fails = true
	return w
}
