package software

import (
	"iter"
	"maps"
	"path"
	"slices"

	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// maxMirrored bounds the links of one view, each of which costs a mount.
const maxMirrored = 256

// Mirror lets tasks reach their own files by the absolute paths that these have on another machine, where
// the task's folder stands for root. The paths are those of the inputs, each with whether it is a folder.
func (s *Set) Mirror(view sandbox.View, root string, paths iter.Seq2[string, bool]) {
	s.links = nil
	s.links = mirrorLinks(s.Show(view), root, paths)
}

// mirrorLinks returns as few links as will do. None covers the system, a share or software.
func mirrorLinks(v sandbox.View, root string, paths iter.Seq2[string, bool]) []sandbox.Mount {
	var mounted []string
	for _, m := range v.Mounts {
		mounted = append(mounted, m.Path)
	}
	shown := v.Shown()
	links := map[string]bool{}
	// link gives the outermost place that can lead to a path, down to the folder that is or holds it.
	link := func(name string, isFolder bool) (found string) {
		for place := name; format.Within(place, root) && place != "/"; place = path.Dir(place) {
			inside := func(other string) bool { return format.Within(place, other) }
			covers := func(other string) bool { return format.Within(other, place) }
			switch {
			case links[place], slices.ContainsFunc(mounted, inside):
				return ""
			case format.CheckRoot(place) != nil, slices.ContainsFunc(mounted, covers), slices.ContainsFunc(shown, covers):
			case !slices.ContainsFunc(shown, inside), place == name, !isFolder && place == path.Dir(name):
				found = place
			}
		}
		return found
	}
	add := func(name string, isFolder bool) bool {
		if place := link(name, isFolder); place != "" {
			links[place] = true
		}
		return len(links) < maxMirrored && !links[root]
	}
	if add(root, true) {
		for name, isFolder := range paths {
			if !add(path.Join(root, name), isFolder) {
				break
			}
		}
	}
	var mounts []sandbox.Mount
	for _, place := range slices.Sorted(maps.Keys(links)) {
		if !slices.ContainsFunc(mounts, func(m sandbox.Mount) bool { return format.Within(place, m.Path) }) {
			mounts = append(mounts, sandbox.Mount{Path: place, Own: path.Join(".", place[len(root):])})
		}
	}
	return mounts
}
