package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	format "github.com/moyai-net/moyai/internal/protocol/software"
)

const (
	// A layer removes NAME with an entry .wh.NAME, and empties a folder with one that is named opaque.
	whiteout = ".wh."
	opaque   = ".wh..wh..opq"

	// maxLinks and maxPath are Linux's.
	maxLinks = 40
	maxPath  = 4096
)

// root is the file system that an image's layers have made so far.
type root struct {
	store  *blocks.Store
	pin    *blocks.Pin
	budget *budget
	top    *node
	// layer counts the layers, from 1.
	layer int
}

// node is a file, a link or a folder. Its Path is empty.
type node struct {
	format.File
	// special marks a device or a pipe, which no task gets. It can still hide a file and be linked to.
	special bool
	// layer is the last that wrote it, or anything in it.
	layer    int
	parent   *node
	children map[string]*node
	// pathLength is 0 for the top.
	pathLength int
}

func newRoot(store *blocks.Store, pin *blocks.Pin) *root {
	top := plainFolder()
	top.parent, top.children = top, map[string]*node{}
	return &root{store: store, pin: pin, budget: newBudget(), top: top}
}

func plainFolder() *node { return &node{File: format.File{Kind: blocks.Dir, Mode: 0o755}} }

// apply makes the change that one entry of a layer stands for.
func (r *root) apply(ctx context.Context, header *tar.Header, content io.Reader) error {
	if err := r.budget.spend(header.Name+header.Linkname, header.Size); err != nil {
		return err
	}
	// Cleaning keeps ".." inside the root.
	dir, name := path.Split(path.Clean("/" + header.Name))
	// The whiteout's prefix, twice, starts names that the storage driver kept for itself.
	if name == "" || header.Typeflag == tar.TypeXGlobalHeader || strings.Contains(dir, "/"+whiteout+whiteout) {
		return nil
	}
	removed, removes := strings.CutPrefix(name, whiteout)
	folder, err := r.folder(dir, !removes || name == opaque)
	switch {
	case err != nil || folder == nil:
		return err
	case name == opaque:
		r.touch(folder)
		for child := range folder.children {
			r.hide(folder, child)
		}
		return nil
	case removes:
		r.hide(folder, removed)
		return nil
	}
	made, err := r.describe(ctx, header, content)
	if err != nil {
		return err
	}
	return r.place(folder, name, made)
}

// describe makes an entry's node. Its owner can read it, as a container's root could.
func (r *root) describe(ctx context.Context, header *tar.Header, content io.Reader) (*node, error) {
	n := &node{File: format.File{Mode: fs.FileMode(header.Mode&0o777) | 0o400, Modified: header.ModTime.UnixNano()}}
	switch header.Typeflag {
	case tar.TypeDir:
		n.Kind, n.Mode = blocks.Dir, n.Mode|0o100
	case tar.TypeSymlink:
		n.Kind, n.Mode, n.Target = blocks.Symlink, 0o777, header.Linkname
	case tar.TypeLink:
		dir, name := path.Split(path.Clean("/" + header.Linkname))
		folder, err := r.folder(dir, false)
		if err != nil {
			return nil, err
		} else if folder == nil || folder.children[name] == nil || folder.children[name].Kind == blocks.Dir {
			return nil, fmt.Errorf("it is a hard link to %.200q, which is no file of the image", header.Linkname)
		}
		n.File, n.special = folder.children[name].File, folder.children[name].special
		return n, r.budget.spend("", n.Size)
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		stored, err := r.store.Put(ctx, r.pin, content)
		n.CID, n.Size = stored.CID, stored.Size
		return n, err
	default:
		n.special = true
	}
	return n, nil
}

// place puts a node in the place of what has its name. A folder over a folder keeps the contents.
func (r *root) place(folder *node, name string, n *node) error {
	if old := folder.children[name]; old != nil && old.Kind == blocks.Dir && n.Kind == blocks.Dir {
		old.File = n.File
		r.touch(old)
		return nil
	}
	if n.parent, n.pathLength = folder, folder.pathLength+1+len(name); n.pathLength > maxPath {
		return errors.New("its path is too long")
	} else if r.budget.names -= folder.pathLength; n.Kind == blocks.Dir {
		n.children = map[string]*node{}
	}
	folder.children[strings.Clone(name)] = n
	r.touch(n)
	return nil
}

func (r *root) touch(n *node) {
	for ; n.layer != r.layer; n = n.parent {
		n.layer = r.layer
	}
}

// hide removes what lower layers have at a name. What this layer has put there stays.
func (r *root) hide(folder *node, name string) {
	n := folder.children[name]
	if n == nil || n.layer != r.layer {
		delete(folder.children, name)
		return
	}
	for child := range n.children {
		r.hide(n, child)
	}
}

// folder follows a path as a process in the image would, links included. It
// makes the folders that are missing, or else returns nil for them.
func (r *root) folder(dir string, create bool) (*node, error) {
	at, links := r.top, 0
	for rest := dir; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		switch next := at.children[name]; {
		case name == "" || name == ".":
		case name == "..":
			at = at.parent
		case next != nil && next.Kind == blocks.Dir:
			at = next
		case next != nil && next.Kind == blocks.Symlink:
			if links++; links > maxLinks || len(next.Target) > maxPath {
				return nil, errors.New("its path has too many links")
			} else if rest = next.Target + "/" + rest; path.IsAbs(next.Target) {
				at = r.top
			}
		case !create:
			return nil, nil
		default:
			made := plainFolder()
			if err := errors.Join(r.budget.spend(name, 0), r.place(at, name, made)); err != nil {
				return nil, err
			}
			at = made
		}
	}
	return at, nil
}

// list gives a node and all that is in it to add.
func (n *node) list(at string, add func(format.File) error) error {
	if n.special {
		return nil
	}
	listed := n.File
	listed.Path = at
	if err := add(listed); err != nil {
		return err
	}
	for name, child := range n.children {
		if err := child.list(path.Join(at, name), add); err != nil {
			return err
		}
	}
	return nil
}
