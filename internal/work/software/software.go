// Package software gives tasks the software and images that travel with their
// jobs. It lays each package out once, in the peer's cache of trees, and says
// how a slot is to show it: mounted at its own path, or relocated where it lies.
package software

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/moyai-net/moyai/blocks"
	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/work/sandbox"
	"github.com/moyai-net/moyai/internal/work/trees"
)

// What lies in a package's tree.
const (
	// filesDir holds each file at its whole path. Its name is short, since relocated paths hold it.
	filesDir     = "r"
	settingsFile = "settings"
	// treeVersion is in a tree's name, so a release that lays out otherwise does not find older trees.
	treeVersion = 1
)

// ErrUnfit means that a package is sound, and that this peer cannot lay it out.
var ErrUnfit = errors.New("it does not fit this peer")

// maxInstalling bounds the packages that are laid out at once, since each has its index in memory.
const maxInstalling = 2

// Installer lays packages out for one peer. It is safe for concurrent use.
type Installer struct {
	store   *blocks.Store
	trees   *trees.Cache
	home    string
	sandbox sandbox.Mode
	// installing has a value for each package that is being laid out.
	installing chan struct{}
}

// NewInstaller returns the installer of a peer whose trees lie in home.
func NewInstaller(store *blocks.Store, cache *trees.Cache, home string, mode sandbox.Mode) *Installer {
	return &Installer{store: store, trees: cache, home: home, sandbox: mode, installing: make(chan struct{}, maxInstalling)}
}

// settings is all that tasks need of a package's index, so that its blocks may be evicted.
type settings struct {
	// Index has no Files. Its other paths are as tasks see them, but for Roots.
	Index format.Index `cbor:"1,keyasint"`
	// Shell and Libraries are an image's.
	Shell     string     `cbor:"2,keyasint,omitzero"`
	Libraries cLibraries `cbor:"3,keyasint,omitzero"`
}

// Fetch brings a package's folder into the store.
type Fetch func(pin *blocks.Pin, folder blocks.Entry) error

func (in *Installer) relocates() bool { return in.sandbox != sandbox.Namespaces }

// treeName holds the identity too, which is checked only when the tree is laid out.
func (in *Installer) treeName(p task.Package) string {
	name := fmt.Sprintf("software %d %s %s %t", treeVersion, p.Folder.CID, p.Identity, p.Image)
	if in.relocates() {
		name += " in " + in.home
	}
	return name
}

// Get holds a step's packages, which [Installer.Lacks] must have passed. It fetches only those that have no tree yet.
func (in *Installer) Get(ctx context.Context, packages []task.Package, fetch Fetch) (*Set, error) {
	set := &Set{sandbox: in.sandbox}
	for _, p := range packages {
		if err := in.add(ctx, set, p, fetch); err != nil {
			set.Release()
			return nil, fmt.Errorf("%.200s: %w", p.Name, err)
		}
	}
	return set, nil
}

func (in *Installer) add(ctx context.Context, set *Set, p task.Package, fetch Fetch) error {
	tree, err := in.trees.Get(ctx, in.treeName(p), p.Folder.Size, func(dir string) error { return in.install(ctx, dir, p, fetch) })
	if err != nil {
		return err
	}
	one := &installed{Package: p, tree: tree, files: filepath.Join(tree.Dir, filesDir)}
	set.packages = append(set.packages, one)
	encoded, err := os.ReadFile(filepath.Join(tree.Dir, settingsFile))
	if err == nil {
		one.settings, err = wire.UnmarshalChecked[settings](encoded)
	}
	return err
}

// install leaves the blocks as cache, from which the peer's neighbours can fetch them.
func (in *Installer) install(ctx context.Context, dir string, p task.Package, fetch Fetch) error {
	pin := in.store.NewPin()
	defer pin.Release()
	if err := fetch(pin, p.Folder); err != nil {
		return err
	}
	select {
	case in.installing <- struct{}{}:
		defer func() { <-in.installing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	index, err := format.Read(in.store, p)
	if err != nil {
		return err
	}
	l := &layout{store: in.store, index: index, dir: filepath.Join(dir, filesDir)}
	if in.relocates() {
		l.move = l.move.with(index.Roots, l.dir)
	}
	room, err := in.store.Reserve(max(l.space()-p.Folder.Size, 0))
	if err != nil {
		return err
	}
	defer room.Release()
	if err := l.write(ctx); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, settingsFile), wire.MarshalChecked(l.settings()), 0o600)
}
