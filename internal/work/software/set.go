package software

import (
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/internal/work/runner"
	"github.com/moyai-net/moyai/internal/work/sandbox"
	"github.com/moyai-net/moyai/internal/work/trees"
)

// Set is a step's packages, which are not evicted until [Set.Release]. The zero value has none.
type Set struct {
	sandbox  sandbox.Mode
	packages []*installed
	// links lead into the task's folder, around the packages.
	links []sandbox.Mount
}

type installed struct {
	task.Package
	settings
	tree *trees.Tree
	// files holds each file at its whole path.
	files string
}

// Release may be called more than once.
func (s *Set) Release() {
	for _, p := range s.packages {
		p.tree.Release()
	}
}

// Again holds the same packages once more, if that takes no work for the disk.
func (s *Set) Again() (again Set, ok bool) {
	again.sandbox = s.sandbox
	for _, p := range s.packages {
		held := *p
		if held.tree, ok = p.tree.Again(); !ok {
			again.Release()
			return Set{}, false
		}
		again.packages = append(again.packages, &held)
	}
	return again, true
}

// Key is equal for sets that one slot can show. A package that was evicted and laid out again has another.
func (s *Set) Key() (key string) {
	for _, p := range s.packages {
		key += "\x00" + p.files
	}
	for _, link := range s.links {
		key += "\x00" + link.Path + "\x00" + link.Own
	}
	return key
}

func (s *Set) image() *installed {
	if len(s.packages) > 0 && s.packages[0].Image {
		return s.packages[0]
	}
	return nil
}

// software leaves the image out.
func (s *Set) software() []*installed {
	if s.image() != nil {
		return s.packages[1:]
	}
	return s.packages
}

// Conflict says why a command cannot run with these packages on any peer, or is empty.
func (s *Set) Conflict(c task.Command) string {
	image := s.image()
	if image == nil {
		return ""
	}
	if len(c.Argv) == 0 && image.Shell == "" {
		return "its image has neither bash nor sh to run a script; give the command as a list of arguments, or use submit exec"
	}
	for _, p := range s.software() {
		if lacks := image.Libraries.lacks(p.Package); lacks != "" {
			return "its image " + lacks
		}
	}
	return ""
}

// Show adds the packages to a view.
func (s *Set) Show(view sandbox.View) sandbox.View {
	if image := s.image(); image != nil {
		// The owner's programs need the owner's libraries.
		view.Image, view.Shell, view.Programs, view.Mounts = image.files, image.Shell, nil, peersFiles(view)
	}
	var mounts []sandbox.Mount
	for _, p := range s.software() {
		if s.sandbox != sandbox.Namespaces {
			view.Readable = append(slices.Clip(view.Readable), p.files)
			continue
		}
		for _, root := range p.Index.Roots {
			mounts = append(mounts, sandbox.Mount{Source: p.files + root, Path: root})
		}
	}
	slices.SortStableFunc(mounts, func(a, b sandbox.Mount) int { return strings.Compare(a.Path, b.Path) })
	view.Mounts = append(view.Mounts, slices.CompactFunc(mounts, func(a, b sandbox.Mount) bool { return a.Path == b.Path })...)
	view.Mounts = append(view.Mounts, s.links...)
	return view
}

// Activations are for a slot with that view, in order. The first software comes last, so that it leads.
func (s *Set) Activations(view sandbox.View) (all []runner.Activation) {
	if image := s.image(); image != nil {
		a := runner.Activation{Env: image.Index.Env, Path: view.Path}
		if len(view.Devices) > 0 {
			a.Env, a.Path = withDriver(a.Env), append(slices.Clip(a.Path), driverBin)
		}
		all = append(all, a)
	}
	if s.sandbox == sandbox.None && len(s.packages) > 0 {
		// Nothing else keeps Python from changing the tree, which would then be laid out again.
		all = append(all, runner.Activation{Env: []string{"PYTHONDONTWRITEBYTECODE=1"}})
	}
	for _, p := range slices.Backward(s.software()) {
		a := runner.Activation{Env: p.Index.Env, Path: p.Index.Path}
		for _, name := range p.Index.Activate {
			// As in conda, a script's exit status does not count.
			a.Script += ". " + shell.Quote(name) + " >&2\n"
		}
		all = append(all, a)
	}
	return all
}

func withDriver(env []string) []string {
	const name = "LD_LIBRARY_PATH="
	folders := driverLib
	for _, pair := range env {
		if own, ok := strings.CutPrefix(pair, name); ok && own != "" {
			folders = own + ":" + driverLib
		}
	}
	return append(slices.Clip(env), name+folders)
}

// Relocate lets a command name software by its path at home, also where it is not mounted there.
// The paths of shares that lie inside it stay.
func (s *Set) Relocate(c runner.Command, shares []string) runner.Command {
	if s.sandbox == sandbox.Namespaces || len(s.packages) == 0 {
		return c
	}
	var m relocation
	for _, p := range s.packages {
		m = m.with(p.Index.Roots, p.files)
	}
	m = m.with(shares, "")
	c.Script, c.Argv, c.Env = m.text(c.Script), mapped(c.Argv, m.text), mapped(c.Env, m.text)
	return c
}

func mapped(texts []string, change func(string) string) (changed []string) {
	for _, text := range texts {
		changed = append(changed, change(text))
	}
	return changed
}
