package registry

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

var (
	versionControl = []string{".git", ".hg", ".svn", ".jj"}
	// compilersFolders are the hidden ones that automake and libtool make as they go.
	compilersFolders = []string{".deps", ".libs"}
)

// reach is what an errand's peer may change on this machine. The peer chooses the paths, so they are not trusted.
type reach struct {
	*errandFolder
	// sent has the files that it was given, and the folders that it was given whole.
	sent map[string]bool
	// named has the folders that the command is known to work in.
	named map[string]bool
}

func newReach(f *errandFolder, sent []task.File) reach {
	r := reach{f, map[string]bool{}, map[string]bool{f.dir: true}}
	for _, input := range sent {
		for entry := range input.All() {
			if entry.Kind == blocks.Dir {
				r.named[entry.Path] = true
			}
			r.sent[entry.Path] = input.Entry.Kind != blocks.Dir || input.Entry.CID.Defined()
		}
	}
	for _, link := range f.links {
		delete(r.sent, link.Path)
	}
	for _, out := range f.out {
		r.named[path.Dir(out)] = true
	}
	return r
}

// refuse lists the changes that are out of reach.
func (r reach) refuse(written []task.File, removed []string) []string {
	refused, files := slices.DeleteFunc(slices.Clone(removed), r.mayChange), map[string]bool{}
	for _, file := range written {
		files[file.Entry.Path] = file.Entry.Kind != blocks.Dir
	}
	for _, file := range written {
		if e := file.Entry; !r.mayChange(e.Path) || e.Kind == blocks.Symlink && !r.mayLinkTo(path.Join(path.Dir(e.Path), e.Target), files) {
			refused = append(refused, e.Path)
		}
	}
	return refused
}

// mayChange keeps a peer to the command's own folder and those of its outputs, and away from the hidden files that programs obey.
func (r reach) mayChange(name string) bool {
	switch _, declared := slices.BinarySearch(r.out, name); {
	case declared:
		return true
	case r.isOutput(name) && !r.holdsDir(name):
		return !r.exists(repositoryOf(name))
	case repositoryOf(name) != "", !r.sent[name] && r.isHidden(name):
		return false
	}
	return r.isInDir(name) || slices.ContainsFunc(r.out, func(out string) bool { return path.Dir(out) == path.Dir(name) })
}

// holdsDir reports whether a path lies in an output that is the command's whole folder, or more.
func (r reach) holdsDir(name string) bool {
	return slices.ContainsFunc(r.out, func(out string) bool {
		return strings.HasPrefix(name, out+"/") && strings.HasPrefix(r.dir+"/", out+"/")
	})
}

// mayLinkTo is for a symlink's target. Later commands are sent that, and write to it, so it must hold nothing that the peer has not seen.
func (r reach) mayLinkTo(target string, written map[string]bool) bool {
	here := r.absolute(target)
	return r.mayChange(target) && (r.sent[target] || realPath(here) == here && (written[target] || r.isOutput(target) || !r.exists(target)))
}

// isHidden looks at the part of a path below the last folder that the command names.
func (r reach) isHidden(name string) bool {
	// Kbuild keeps .x.o.cmd beside x.o.
	if slices.ContainsFunc(r.out, func(out string) bool {
		return path.Dir(out) == path.Dir(name) && strings.HasPrefix(path.Base(name), "."+path.Base(out)+".")
	}) {
		return false
	}
	for ; name != "." && !r.named[name]; name = path.Dir(name) {
		if part := path.Base(name); part[0] == '.' && !slices.Contains(compilersFolders, part) {
			return true
		}
	}
	return false
}

func (r reach) exists(name string) bool {
	_, err := os.Lstat(r.absolute(name))
	return name != "" && err == nil
}

// repositoryOf gives the outermost folder of version control that a path is or lies in, or "".
func repositoryOf(name string) (found string) {
	for ; name != "."; name = path.Dir(name) {
		if slices.Contains(versionControl, strings.ToLower(path.Base(name))) {
			found = name
		}
	}
	return found
}
