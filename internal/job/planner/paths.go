package planner

import (
	"iter"
	"path"
	"slices"
	"strings"
)

// root is the job's folder itself. Every other path is clean, relative to it
// and separated by slashes.
const root = "."

// within reports whether name is folder or lies inside it.
func within(name, folder string) bool {
	return folder == root || strings.HasPrefix(name, folder) && (len(name) == len(folder) || name[len(folder)] == '/')
}

// below is how every path inside a folder begins.
func below(folder string) string {
	if folder == root {
		return ""
	}
	return folder + "/"
}

// leaves reports whether a clean path names something outside the job's folder.
func leaves(name string) bool {
	return path.IsAbs(name) || within(name, "..") || hasDrive(name)
}

// hasDrive recognises C:/ and C:\ on every system, so that all peers plan alike.
func hasDrive(name string) bool {
	return len(name) > 2 && name[1] == ':' && (name[2] == '/' || name[2] == '\\') &&
		'a' <= name[0]|0x20 && name[0]|0x20 <= 'z'
}

// parents yields the folders above a path, outermost first, without the root.
func parents(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(name) {
			if name[i] == '/' && !yield(name[:i]) {
				return
			}
		}
	}
}

// outermost sorts names, and drops repeats and those that lie inside another.
func outermost(names []string) []string {
	if len(names) < 2 {
		return names
	}
	if slices.Contains(names, root) {
		return []string{root}
	}
	slices.Sort(names)
	kept := names[:0]
	for _, name := range slices.Compact(names) {
		if !insideAny(name, kept) {
			kept = append(kept, name)
		}
	}
	return kept
}

func insideAny(name string, sorted []string) bool {
	for parent := range parents(name) {
		if _, found := slices.BinarySearch(sorted, parent); found {
			return true
		}
	}
	return false
}

// withPrefix returns the run of a sorted list whose names begin with prefix.
func withPrefix[T any](sorted []T, prefix string, name func(T) string) []T {
	compare := func(element T, prefix string) int {
		text := name(element)
		return strings.Compare(text[:min(len(text), len(prefix))], prefix)
	}
	start, _ := slices.BinarySearchFunc(sorted, prefix, compare)
	length, _ := slices.BinarySearchFunc(sorted[start:], prefix, func(element T, prefix string) int {
		return 2*compare(element, prefix) - 1 // a match counts as smaller
	})
	return sorted[start : start+length]
}
