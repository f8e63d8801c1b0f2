package software

import (
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/blocks"
	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/work/runner"
	"github.com/moyai-net/moyai/internal/work/sandbox"
	"github.com/moyai-net/moyai/internal/work/trees"
)

// peer installs packages that are in its store, and runs commands with them in a real sandbox.
type peer struct {
	*testing.T
	*Installer
	runner *runner.Runner
	// top holds the home.
	top string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPeer(t *testing.T, mode sandbox.Mode, home string) *peer {
	top, err := sandbox.RealPath(t.TempDir())
	must(t, err)
	p := &peer{T: t, top: top}
	home = filepath.Join(top, home)
	store, err := blocks.Open(filepath.Join(home, "blocks"), blocks.Options{})
	must(t, err)
	t.Cleanup(func() { store.Close() })
	cache, err := trees.Open(filepath.Join(home, "trees"), store, nil)
	must(t, err)
	p.Installer = NewInstaller(store, cache, home, mode)
	p.runner, err = runner.New(runner.Config{Dir: filepath.Join(p.home, "runner"), Hidden: []string{p.home}, Bindable: p.home, Mode: mode, KeepPriority: true})
	if err != nil {
		skip.OutsideCI(t, "%v", err)
	}
	return p
}

func inEach(t *testing.T, modes []sandbox.Mode, test func(*peer)) {
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) { test(newPeer(t, mode, "home")) })
	}
}

var (
	mounting  = []sandbox.Mode{sandbox.Namespaces}
	sandboxes = []sandbox.Mode{sandbox.Namespaces, sandbox.Landlock}
	everyMode = []sandbox.Mode{sandbox.Namespaces, sandbox.Landlock, sandbox.None}
)

type entry struct {
	format.File
	content string
}

func text(path, content string) entry {
	return entry{format.File{Path: path, Mode: 0o755, Mentions: format.InText}, content}
}

func link(path, target string) entry {
	return entry{File: format.File{Path: path, Kind: blocks.Symlink, Target: target}}
}

func at(roots ...string) format.Index { return format.Index{Roots: roots} }

func (p *peer) pack(x format.Index, entries ...entry) task.Package {
	p.Helper()
	w := format.NewWriter(p.store, p.store.NewPin())
	for _, e := range entries {
		if e.Kind != blocks.File {
			must(p.T, w.Add(e.File))
			continue
		}
		_, err := w.Put(p.Context(), e.File, strings.NewReader(e.content))
		must(p.T, err)
	}
	packed, err := w.Finish(x)
	must(p.T, err)
	packed.Name = "kit"
	return packed
}

// system copies programs of this machine into /bin, with their libraries.
func (p *peer) system(programs ...string) (entries []entry) {
	p.Helper()
	add := func(path, source string) {
		content, err := os.ReadFile(source)
		must(p.T, err)
		entries = append(entries, entry{format.File{Path: path, Mode: 0o755}, string(content)})
	}
	for _, name := range programs {
		as, name, renamed := strings.Cut(name, "=")
		if !renamed {
			name = as
		}
		source, err := exec.LookPath(name)
		if err != nil {
			skip.OutsideCI(p.T, "%v", err)
		}
		add("/bin/"+as, source)
		libraries, err := exec.CommandContext(p.Context(), "ldd", source).Output()
		must(p.T, err)
		for word := range strings.FieldsSeq(string(libraries)) {
			if word[0] == '/' {
				add(word, word)
			}
		}
	}
	return entries
}

func (p *peer) get(packages ...task.Package) (*Set, error) {
	return p.Get(p.Context(), packages, func(*blocks.Pin, blocks.Entry) error { return nil })
}

type slot struct {
	*peer
	*runner.Slot
	set    *Set
	shares []string
}

func (p *peer) open(view sandbox.View, packages ...task.Package) slot {
	p.Helper()
	if lacks := p.Lacks(packages); lacks != "" {
		p.Fatal(lacks)
	}
	set, err := p.get(packages...)
	must(p.T, err)
	p.Cleanup(set.Release)
	shares, view := view.Readable, set.Show(view)
	opened, err := p.runner.Open(view)
	must(p.T, err)
	p.Cleanup(func() { must(p.T, opened.Close()) })
	for _, a := range set.Activations(view) {
		if result, err := opened.Activate(p.Context(), a, runner.Limits{}); err != nil || result.Reason != "" {
			p.Fatalf("activate: %v %s %s", err, result.Reason, result.Stderr)
		}
	}
	return slot{p, opened, set, shares}
}

func (s slot) run(c runner.Command) runner.Result {
	s.Helper()
	result, err := s.Run(s.Context(), s.set.Relocate(c, s.shares))
	must(s.T, cmp.Or(err, s.Wipe()))
	return result
}

// prints checks a script's output, with its words apart by single spaces.
func (s slot) prints(script, want string) {
	s.Helper()
	result := s.run(runner.Command{Script: script})
	if got := strings.Join(strings.Fields(string(result.Stdout)), " "); got != want || result.Reason != "" {
		s.Errorf("%s\nprinted %q, want %q; %s %s", script, got, want, result.Reason, result.Stderr)
	}
}

func (s slot) refuses(scripts ...string) {
	s.Helper()
	for _, script := range scripts {
		if result := s.run(runner.Command{Script: script}); result.Reason == "" || result.Exit == 127 {
			s.Errorf("%s: exit status %d, %s%s", script, result.Exit, result.Stdout, result.Stderr)
		}
	}
}

func (p *peer) write(name, content string) string {
	p.Helper()
	path := filepath.Join(p.top, name)
	must(p.T, os.MkdirAll(filepath.Dir(path), 0o755))
	must(p.T, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// listing names all that is in a folder, with its mode and content.
func (p *peer) listing(dir string) (all string) {
	p.Helper()
	must(p.T, filepath.WalkDir(dir, func(path string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := found.Info()
		if err == nil {
			content, _ := os.ReadFile(path)
			all += path + " " + info.Mode().String() + " " + string(content) + "\n"
		}
		return err
	}))
	return all
}
