package registry

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/inputs"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// errandFolder is the part of the submitter's file system that an errand's folder stands for.
type errandFolder struct {
	// root is the deepest folder that holds all that the errand names. The other paths start from it.
	root             string
	dir              string
	in, out, folders []string
	// links are the task's copies of the [folderLinks].
	links []blocks.Entry
}

func newErrandFolder(dir string, step jobs.Step, folders []string) *errandFolder {
	f := &errandFolder{root: realPath(dir)}
	base := f.root
	absolute := func(names []string) (paths []string) {
		for _, name := range names {
			if !filepath.IsAbs(name) {
				name = filepath.Join(base, name)
			} else if rest, err := filepath.Rel(dir, name); err == nil && filepath.IsLocal(rest) {
				name = filepath.Join(base, rest)
			}
			paths = append(paths, filepath.Clean(name))
		}
		return paths
	}
	for _, in := range step.In {
		f.in = append(f.in, in.Path)
	}
	f.in, f.out, f.folders = absolute(f.in), absolute(step.Out), absolute(folders)
	links := folderLinks{}
	for _, name := range f.out {
		links.find(filepath.Dir(name))
	}
	for _, paths := range [][]string{f.in, f.out, f.folders} {
		for i, name := range paths {
			paths[i] = links.follow(name)
			f.widen(paths[i])
		}
	}
	for link, target := range links {
		f.widen(link)
		f.widen(target)
	}
	for _, link := range slices.Sorted(maps.Keys(links)) {
		target, _ := filepath.Rel(filepath.Dir(link), links[link])
		f.links = append(f.links, blocks.Entry{Path: f.inside(link), Kind: blocks.Symlink, Target: filepath.ToSlash(target)})
	}
	f.dir = f.inside(base)
	for _, paths := range []*[]string{&f.in, &f.out, &f.folders} {
		for i, name := range *paths {
			(*paths)[i] = f.inside(name)
		}
		slices.Sort(*paths)
		*paths = slices.Compact(*paths)
	}
	return f
}

// widen moves the root up until it holds an absolute path.
func (f *errandFolder) widen(name string) {
	for ; f.root != filepath.Dir(f.root); f.root = filepath.Dir(f.root) {
		if rest, err := filepath.Rel(f.root, name); err == nil && (rest == "." || filepath.IsLocal(rest)) {
			return
		}
	}
}

func (f *errandFolder) inside(absolute string) string {
	name, _ := filepath.Rel(f.root, absolute)
	return filepath.ToSlash(name)
}

func (f *errandFolder) absolute(name string) string {
	return filepath.Join(f.root, filepath.FromSlash(name))
}

// spell gives paths as the errand's command would.
func (f *errandFolder) spell(names []string) (spelled []string) {
	for _, name := range names {
		relative, _ := filepath.Rel(f.absolute(f.dir), f.absolute(name))
		spelled = append(spelled, relative)
	}
	return spelled
}

// sources lists the inputs that exist, none inside another. A symlink to a file under the root stays one, and brings that file.
func (f *errandFolder) sources() (files []task.File) {
	seen, whole := map[string]bool{}, map[string]bool{}
	for todo := slices.Clone(f.in); len(todo) > 0; todo = todo[1:] {
		name := todo[0]
		info, err := os.Stat(f.absolute(name))
		if seen[name] || err != nil || !info.IsDir() && !info.Mode().IsRegular() {
			continue
		}
		entry := blocks.Entry{Path: name}
		target, _ := os.Readlink(f.absolute(name))
		link := blocks.Entry{Path: name, Kind: blocks.Symlink, Target: filepath.ToSlash(target)}
		switch seen[name] = true; {
		case name == ".":
			children, _ := os.ReadDir(f.root)
			for _, child := range children {
				todo = append(todo, child.Name())
			}
			continue
		case info.IsDir():
			whole[name] = true
		case target != "" && link.Validate() == nil && realPath(f.absolute(path.Dir(name))) == f.absolute(path.Dir(name)):
			entry, todo = link, append(todo, path.Join(path.Dir(name), link.Target))
		}
		files = append(files, task.File{Entry: entry})
	}
	for _, link := range f.links {
		files = append(files, task.File{Entry: link})
	}
	files = slices.DeleteFunc(files, func(file task.File) bool { return within(path.Dir(file.Entry.Path), whole) })
	slices.SortFunc(files, func(a, b task.File) int { return strings.Compare(a.Entry.Path, b.Entry.Path) })
	return files
}

// gather stores the inputs as they are now. The folders that the command needs come first.
func (f *errandFolder) gather(ctx context.Context, gatherer inputs.Gatherer) ([]task.File, error) {
	const importsAtOnce = 4
	files, sent := f.sources(), map[string]bool{}
	var group errgroup.Group
	group.SetLimit(importsAtOnce)
	for i, file := range files {
		name := file.Entry.Path
		if sent[name] = true; file.Entry.Kind == blocks.Symlink {
			continue
		}
		group.Go(func() (err error) {
			if files[i], err = gatherer.Import(ctx, f.absolute(name)); errors.Is(err, fs.ErrNotExist) {
				files[i], err = gatherer.Import(ctx, f.absolute(name)) // a command that runs beside this one may have removed a file inside
			}
			if files[i].Entry.Path = name; err != nil {
				return fmt.Errorf("cannot send %s: %w", f.spell([]string{name})[0], err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	folders := append(slices.Clone(f.folders), f.dir)
	for _, name := range f.out {
		if info, err := os.Stat(f.absolute(path.Dir(name))); err == nil && info.IsDir() {
			folders = append(folders, path.Dir(name))
		}
	}
	slices.Sort(folders)
	var bare []task.File
	for _, name := range slices.Compact(folders) {
		if name != "." && !sent[name] && !within(name, sent) {
			bare = append(bare, task.File{Entry: blocks.Entry{Path: name, Kind: blocks.Dir}})
		}
	}
	return append(bare, files...), nil
}

// changedSince lists the inputs that somebody has written since they were sent.
func (f *errandFolder) changedSince(sent []task.File) (names []string) {
	for _, input := range sent {
		for entry, modified := range input.Dated() {
			if entry.Kind != blocks.File {
				continue
			}
			if info, err := os.Stat(f.absolute(entry.Path)); err == nil && task.TimeOf(task.Exact, info.ModTime()) != modified {
				names = append(names, entry.Path)
			}
		}
	}
	return names
}

// isOutput reports whether a path is a declared output, or lies in one.
func (f *errandFolder) isOutput(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if _, found := slices.BinarySearch(f.out, name); found {
			return true
		}
	}
	return false
}

func (f *errandFolder) isInDir(name string) bool {
	return f.dir == "." || strings.HasPrefix(name, f.dir+"/")
}

// dateFolders gives the time of its command to an output that is a folder, which delivery has merged into.
func (f *errandFolder) dateFolders(changed []string, at time.Time) {
	for _, out := range f.out {
		if info, err := os.Lstat(f.absolute(out)); err == nil && info.IsDir() &&
			slices.ContainsFunc(changed, func(name string) bool { return strings.HasPrefix(name, out+"/") }) {
			_ = os.Chtimes(f.absolute(out), time.Time{}, at)
		}
	}
}
