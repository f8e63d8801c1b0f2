package software

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

var errIndexTooLarge = errors.New("a package's list of files may take at most 256 MiB")

// Read returns the index of a package that may come from another peer. It needs
// the folder's manifest and the index in the store, and fails with
// [blocks.ErrInvalid] unless they are well formed and are what p says. The
// files' sizes then add up to less than that of the folder.
func Read(store *blocks.Store, p task.Package) (*Index, error) {
	invalid := func(err error) error {
		return fmt.Errorf("%w: the software %.200q: %w", blocks.ErrInvalid, p.Name, err)
	}
	if err := p.Validate(); err != nil {
		return nil, invalid(err)
	}
	listed, err := store.Contents(p.Folder)
	if err != nil {
		return nil, err
	}
	contents := make(map[string]blocks.Entry, len(listed))
	for _, e := range listed {
		if e.Kind == blocks.File {
			contents[e.Path] = e
		}
	}
	index, found := contents[indexName]
	switch {
	case !found:
		return nil, invalid(errors.New("it has no index"))
	case index.Size > maxIndex:
		return nil, invalid(errIndexTooLarge)
	case !store.Has(index): // which also holds it to its size
		return nil, fmt.Errorf("the index of the software %.200q is %w", p.Name, blocks.ErrNotFound)
	}
	encoded, err := store.ReadFile(index.CID)
	if err != nil {
		return nil, err
	}
	x, err := decode(encoded, contents)
	if err != nil {
		return nil, invalid(err)
	}
	if x.identity() != p.Identity || x.Image() != p.Image {
		return nil, invalid(errors.New("it is not what the task names"))
	}
	return x, nil
}

func decode(encoded []byte, contents map[string]blocks.Entry) (*Index, error) {
	body, ok := bytes.CutPrefix(encoded, []byte(indexHeader))
	if !ok && bytes.HasPrefix(encoded, []byte(indexMagic)) {
		return nil, errors.New("it was packed by a newer release; upgrade this peer")
	} else if !ok {
		return nil, errors.New("its index is none")
	}
	x, err := wire.Unmarshal[Index](body)
	if err != nil {
		return nil, err
	}
	if err := x.validate(); err != nil {
		return nil, err
	}
	for i := range x.Files {
		if f := &x.Files[i]; f.Kind == blocks.File {
			content, found := contents[strconv.Itoa(i)]
			if !found {
				return nil, fmt.Errorf("%.200q has no content", f.Path)
			}
			f.CID, f.Size = content.CID, content.Size
		}
	}
	return &x, nil
}
