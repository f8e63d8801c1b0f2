package makefile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// headers finds what C and its kin include. A header that stayed behind might not be
// missed, since the compiler would take the peer's own of that name.
type headers struct {
	// files holds a [scanned] by absolute path.
	files sync.Map
}

type scanned struct {
	modified time.Time
	size     int64
	includes []string
}

var (
	sourceEndings = strings.Fields(".c .cc .cp .cpp .cxx .c++ .C .m .mm .cu .S .h .hh .hpp .F .F90")
	includeLine   = lazy.Regexp(`(?m)(?:^[ \t]*#[ \t]*(?:include|include_next|import)|__has_include[ \t]*\()[ \t]*[<"]([^>"\n]+)[>"]`)
)

func isSource(name string) bool { return slices.Contains(sourceEndings, filepath.Ext(name)) }

// of lists every file that the sources could include from the folders, whatever the macros say. Its paths start from dir.
func (h *headers) of(dir string, sources, folders []string) (found []string) {
	seen := map[string]bool{}
	for todo := slices.Clone(sources); len(todo) > 0; todo = todo[1:] {
		for _, include := range h.includes(from(dir, todo[0])) {
			for _, folder := range append([]string{filepath.Dir(todo[0])}, folders...) {
				name := filepath.Join(folder, include)
				if seen[name] || filepath.IsAbs(include) {
					continue
				}
				seen[name] = true
				if info, err := os.Stat(from(dir, name)); err == nil && info.Mode().IsRegular() {
					found, todo = append(found, name), append(todo, name)
				}
			}
		}
	}
	return found
}

func (h *headers) includes(name string) []string {
	info, err := os.Stat(name)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	if known, ok := h.files.Load(name); ok && known.(scanned).modified.Equal(info.ModTime()) && known.(scanned).size == info.Size() {
		return known.(scanned).includes
	}
	text, _ := os.ReadFile(name) // sending it reports why
	file := scanned{modified: info.ModTime(), size: info.Size()}
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		if strings.Contains(line, "include") || strings.Contains(line, "import") {
			for _, match := range includeLine().FindAllStringSubmatch(line, -1) {
				file.includes = append(file.includes, strings.Clone(match[1]))
			}
		}
	}
	h.files.Store(name, file)
	return file.includes
}
