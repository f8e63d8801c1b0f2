package software

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

var (
	cLibrary = lazy.Regexp(`^(ld(64|-linux.*|-musl.*)?\.so|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl|BrokenLocale|thread_db)(-[\d.]+)?\.so|libnsl\.so\.1|libnss_|libc\.musl)`)
	// driver leaves out libGL and its like, which only find a driver: programs that never draw still link to them.
	driver = lazy.Regexp(`^lib(cuda|cudadebugger|nvcuvid|nvoptix|dxcore|nvidia-.*|.*_nvidia|(GLX|EGL)_.*|gallium.*|vulkan_.*)\.so`)
)

func peersOwn(library string) bool {
	return cLibrary().MatchString(library) || driver().MatchString(library)
}

// shelf is a folder in which the loader looks for libraries.
type shelf struct {
	source string
	// place is where the loader would look on a peer, if that holds wherever the package lies.
	place string
}

// loader finds libraries as this machine's does.
type loader struct {
	*parcel
	// arch is that of the objects that count.
	arch string
	// inherited are the DT_RPATHs of the package's programs. Any may load any library.
	inherited           []shelf
	variable, installed []shelf
	// bundled has the package's own libraries by their names.
	bundled map[string]*item
	queue   []*item
	missing map[*item][]string
	needs   map[*item][]*item
}

// addLibraries carries the libraries that lie outside the parcel, and works out the search paths that lead to them.
func (p *parcel) addLibraries(ctx context.Context) error {
	l := &loader{parcel: p, bundled: map[string]*item{}, missing: map[*item][]string{}, needs: map[*item][]*item{},
		variable:  shelvesAt(p.searchPath("LD_LIBRARY_PATH")),
		installed: shelvesAt(append(configured("/etc/ld.so.conf", 0), "/lib64", "/usr/lib64", "/lib", "/usr/lib"))}
	counts := map[string]int{}
	for _, place := range slices.Sorted(maps.Keys(p.items)) {
		it, name := p.items[place], path.Base(place)
		isLibrary := strings.Contains(name, ".so") || strings.HasSuffix(name, ".node")
		if isLibrary && it.source != "" {
			l.bundled[name] = it
		}
		if it.Kind != blocks.File || it.head != "" || !isLibrary && it.Mode&0o111 == 0 {
			continue
		}
		if it.object = p.known.inspect(it.source, it.stamp); it.object != nil {
			l.queue = append(l.queue, it)
			counts[it.object.Arch]++
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	// Objects for other machines are data, as in a cross compiler.
	l.arch = runtime.GOARCH
	for _, arch := range slices.Sorted(maps.Keys(counts)) {
		if counts[runtime.GOARCH] == 0 && counts[arch] > counts[l.arch] {
			l.arch = arch
		}
	}
	l.queue = slices.DeleteFunc(l.queue, func(it *item) bool { return it.object.Arch != l.arch })
	for _, it := range l.queue {
		for _, s := range ownShelves(it) {
			if it.object.Loader != "" && !it.object.Runpath && !slices.Contains(l.inherited, s) {
				l.inherited = append(l.inherited, s)
			}
		}
	}
	own := slices.Clone(l.queue)
	for ; len(l.queue) > 0; l.queue = l.queue[1:] {
		if err := l.resolve(ctx, l.queue[0]); err != nil {
			return err
		}
	}
	// Every Python of conda's has Tk, which needs this system's X11. No task has
	// a screen, so that is no reason to shut out the peers with an older system.
	p.platform = platformOf(l.loadedBy(own, func(it *item) bool { return strings.HasPrefix(path.Base(it.Path), "libtk") }))
	return l.checkEssential()
}

// loadedBy lists some objects and all that they need, but for the needs of those that are spared.
func (l *loader) loadedBy(objects []*item, spared func(*item) bool) (all []*item) {
	seen := map[*item]bool{}
	for queue := slices.Clone(objects); len(queue) > 0; queue = queue[1:] {
		if it := queue[0]; !seen[it] && it.object != nil {
			if seen[it], all = true, append(all, it); !spared(it) {
				queue = append(queue, l.needs[it]...)
			}
		}
	}
	return all
}

func shelvesAt(folders []string) (shelves []shelf) {
	for _, folder := range folders {
		if s := (shelf{source: resolved(folder)}); exists(folder) && !slices.Contains(shelves, s) {
			shelves = append(shelves, s)
		}
	}
	return shelves
}

// configured lists the folders that an ld.so.conf names.
func configured(file string, depth int) (folders []string) {
	const deepest = 8
	text, _ := os.ReadFile(file) // not every system has one
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		switch words := strings.Fields(line); {
		case len(words) > 1 && words[0] == "include" && depth < deepest:
			for _, pattern := range words[1:] {
				included, _ := filepath.Glob(follow(file, pattern))
				for _, name := range included {
					folders = append(folders, configured(name, depth+1)...)
				}
			}
		case len(words) > 0 && path.IsAbs(words[0]):
			folders = append(folders, strings.TrimSpace(line))
		}
	}
	return folders
}

func ownShelves(it *item) (shelves []shelf) {
	for _, entry := range it.object.Search {
		if rest, relative := strings.CutPrefix(strings.Replace(entry, "${ORIGIN}", "$ORIGIN", 1), "$ORIGIN"); relative {
			shelves = append(shelves, shelf{resolved(path.Dir(it.source) + rest), path.Clean(path.Dir(it.Path) + rest)})
		} else if path.IsAbs(entry) {
			shelves = append(shelves, shelf{source: resolved(entry)})
		}
	}
	return shelves
}

// shelves are in the loader's order.
func (l *loader) shelves(it *item) []shelf {
	if it.object.Runpath {
		return slices.Concat(l.variable, ownShelves(it), l.installed)
	}
	// Whatever loads a library most likely leads it to those beside it.
	beside := shelf{path.Dir(it.source), path.Dir(it.Path)}
	if it.object.Loader != "" || strings.HasPrefix(it.Path, l.private) {
		return slices.Concat(ownShelves(it), l.inherited, l.variable, l.installed)
	}
	return slices.Concat(ownShelves(it), l.inherited, l.variable, []shelf{beside}, l.installed)
}

// resolve finds what one object needs.
func (l *loader) resolve(ctx context.Context, it *item) error {
	shelves := l.shelves(it)
	// used has the folders of the libraries, by the shelf that they came from.
	used, reached := make([][]string, len(shelves)+1), true
	for _, name := range it.object.Needed {
		if peersOwn(name) || strings.Contains(name, "/") {
			continue
		}
		at := slices.IndexFunc(shelves, func(s shelf) bool { return l.objectAt(s.source+"/"+name) != nil })
		if at < 0 {
			// A script may set the path to it, or the object is a plugin that is not used here either.
			if library := l.bundled[name]; library != nil {
				used[len(shelves)] = append(used[len(shelves)], path.Dir(library.Path))
			} else {
				l.missing[it] = append(l.missing[it], name)
			}
			continue
		}
		library, err := l.carry(ctx, shelves[at].source+"/"+name)
		if err != nil {
			return err
		}
		if library.Kind == blocks.File && library.object == nil {
			library.object, l.queue = l.objectAt(library.source), append(l.queue, library)
		}
		l.needs[it], used[at] = append(l.needs[it], library), append(used[at], path.Dir(library.Path))
		reached = reached && shelves[at].place == path.Dir(library.Path)
	}
	if !reached && !it.object.Rigid {
		it.search = searchPathOf(it, slices.Concat(used...))
	}
	return nil
}

func (l *loader) objectAt(source string) *object {
	if info, err := os.Stat(source); err == nil && info.Mode().IsRegular() {
		if o := l.known.inspect(source, stampOf(info)); o != nil && o.Arch == l.arch {
			return o
		}
	}
	return nil
}

// searchPathOf leads to some folders, and then to where the object looked before.
func searchPathOf(it *item, folders []string) (search []string) {
	// A library's $ORIGIN is the folder of the link by which it was opened.
	for _, origin := range append([]string{path.Dir(it.Path)}, it.linkedFrom...) {
		for _, folder := range folders {
			relative, _ := filepath.Rel(origin, folder) // both are absolute
			search = append(search, strings.TrimSuffix("$ORIGIN/"+relative, "/."))
		}
	}
	seen := map[string]bool{"": true}
	return slices.DeleteFunc(append(search, it.object.Search...), func(entry string) (again bool) {
		again, seen[entry] = seen[entry], true
		return again
	})
}

// checkEssential refuses a program that could not start on a peer.
func (l *loader) checkEssential() error {
	for _, it := range l.loadedBy(l.essential, func(*item) bool { return false }) {
		if missing := l.missing[it]; len(missing) > 0 {
			return refuse(fmt.Sprintf("%s needs %s, which this machine does not have either", it.source, strings.Join(missing, " and ")),
				"install that, or put its folder on LD_LIBRARY_PATH")
		}
		if start := it.object.Loader; start != "" && !strings.HasPrefix(start, "/lib") && l.items[start] == nil {
			return refuse(fmt.Sprintf("%s is started by %s, which peers do not have", it.source, start), "send a build for the system's C library, or an image")
		}
	}
	return nil
}

// platformOf asks for nothing if there are only scripts.
func platformOf(objects []*item) (on task.Platform) {
	if runtime.GOOS != "linux" {
		on = task.Platform{OS: runtime.GOOS, Arch: runtime.GOARCH} // whose programs are not read
	}
	var musl bool
	for _, it := range objects {
		on.OS, on.Arch, on.LibcVersion = "linux", it.object.Arch, later(on.LibcVersion, it.object.Glibc)
		musl = musl || strings.Contains(it.object.Loader, "ld-musl")
	}
	// Packages often ship a build for each, and use the one that fits.
	if on.LibcVersion != "" {
		on.Libc = task.Glibc
	} else if musl {
		on.Libc = task.Musl
	}
	return on
}

// later picks among versions such as 2.17. What is no version loses.
func later(a, b string) string {
	if task.OlderLibc(a, b) {
		return b
	}
	return a
}
