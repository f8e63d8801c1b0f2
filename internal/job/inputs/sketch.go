package inputs

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// blockSize is the size up to which a file is one raw block.
const blockSize = 1 << 20

// Sketch gives the names and sizes of a local file or folder without reading
// it, for a plan that will not run. Its CIDs name nothing.
func Sketch(ctx context.Context, path string) (task.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return task.File{}, err
	}
	if !info.IsDir() {
		return task.File{Entry: sketchFile("", info.Size())}, nil
	}
	var file task.File
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		entry := blocks.Entry{Path: name, Kind: blocks.Dir}
		if !d.IsDir() {
			if info, err = d.Info(); err != nil {
				return err
			}
			entry = sketchFile(name, info.Size())
		}
		file.Contents = append(file.Contents, entry)
		return ctx.Err()
	})
	if err != nil {
		return task.File{}, err
	}
	slices.SortFunc(file.Contents, func(a, b blocks.Entry) int { return strings.Compare(a.Path, b.Path) })
	file.Entry, err = blocks.Folder(file.Contents)
	return file, err
}

// SketchRemote stands an empty file in for a URL or a CID.
func SketchRemote(context.Context, jobs.Input) (task.File, error) {
	return task.File{Entry: sketchFile("", 0)}, nil
}

func sketchFile(name string, size int64) blocks.Entry {
	id := blocks.Sum(make([]byte, min(size, 1)))
	if size > blockSize {
		id = cid.NewCidV1(cid.DagProtobuf, id.Hash())
	}
	return blocks.Entry{Path: name, CID: id, Size: size}
}
