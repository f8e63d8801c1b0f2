package software

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	indexName = "index"
	// indexMagic starts an index of any version.
	indexMagic  = "\x00moyai package "
	indexHeader = indexMagic + "1\n"
)

// Writer makes a package from files that come in any order. It is safe for concurrent use.
type Writer struct {
	store *blocks.Store
	pin   *blocks.Pin

	mu    sync.Mutex
	files map[string]File
}

// NewWriter returns a writer whose package the pin holds.
func NewWriter(store *blocks.Store, pin *blocks.Pin) *Writer {
	return &Writer{store: store, pin: pin, files: map[string]File{}}
}

// Put stores a regular file's content and adds the file. It returns it with its CID and size.
func (w *Writer) Put(ctx context.Context, f File, content io.Reader) (File, error) {
	stored, err := w.store.Put(ctx, w.pin, content)
	if err != nil {
		return File{}, fmt.Errorf("store %q: %w", f.Path, err)
	}
	f.Kind, f.CID, f.Size = blocks.File, stored.CID, stored.Size
	return f, w.Add(f)
}

// Add lists a folder, a link, or a file whose content is in the store, in place
// of whatever had its path. Bits of its mode other than permissions are dropped.
func (w *Writer) Add(f File) error {
	f.Mode &= fs.ModePerm
	if err := f.validate(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, replaces := w.files[f.Path]; !replaces && len(w.files) == MaxFiles {
		return errTooManyFiles
	}
	w.files[f.Path] = f
	return nil
}

// Find returns what has been added at a path.
func (w *Writer) Find(path string) (File, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f, found := w.files[path]
	return f, found
}

// Finish stores the package. The index gives all but Files, and folders that
// were never added are made up. The caller fills in the name and the platform.
func (w *Writer) Finish(x Index) (task.Package, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	x.Roots = slices.Sorted(slices.Values(x.Roots))
	w.addFolders(x.Roots)
	x.Files = slices.SortedFunc(maps.Values(w.files), func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	if err := x.validate(); err != nil {
		return task.Package{}, err
	}
	encoded := append([]byte(indexHeader), wire.Marshal(x)...)
	if len(encoded) > maxIndex {
		return task.Package{}, errIndexTooLarge
	}
	index, err := w.store.PutBytes(w.pin, encoded)
	if err != nil {
		return task.Package{}, err
	}
	index.Path = indexName
	contents := []blocks.Entry{index}
	for i, f := range x.Files {
		if f.Kind == blocks.File {
			contents = append(contents, blocks.Entry{Path: strconv.Itoa(i), CID: f.CID, Size: f.Size})
		}
	}
	slices.SortFunc(contents, func(a, b blocks.Entry) int { return strings.Compare(a.Path, b.Path) })
	folder, err := w.store.PutFolder(w.pin, contents)
	if err != nil {
		return task.Package{}, err
	}
	return task.Package{Folder: folder, Identity: x.identity(), Image: x.Image()}, nil
}

func (w *Writer) addFolders(roots []string) {
	add := func(name string) (added bool) {
		_, listed := w.files[name]
		if listed || !slices.ContainsFunc(roots, func(root string) bool { return Within(name, root) }) {
			return false
		}
		w.files[name] = File{Path: name, Kind: blocks.Dir, Mode: 0o755}
		return true
	}
	for _, name := range slices.Collect(maps.Keys(w.files)) {
		for name = path.Dir(name); add(name); {
			name = path.Dir(name)
		}
	}
	for _, root := range roots {
		add(root)
	}
}
