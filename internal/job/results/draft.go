package results

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/moyai-net/moyai/blocks"
)

const draftPrefix = ".moyai-new-"

func digestOf(parts ...any) string {
	digest := sha256.Sum256(fmt.Appendln(nil, parts...))
	return hex.EncodeToString(digest[:12])
}

// draftOf is the same each time, so that a delivery finds what a killed one left.
func (f Folder) draftOf(name string) string {
	return path.Join(path.Dir(name), draftPrefix+digestOf(f.Job, f.Submitted.UnixNano(), name))
}

// write makes an item under a name that is free.
func (p *pass) write(ctx context.Context, it item, name string) error {
	AtStep()
	switch it.Kind {
	case blocks.Dir:
		return p.root.Mkdir(name, 0o777)
	case blocks.Symlink:
		return p.root.Symlink(filepath.FromSlash(it.Target), name)
	}
	p.changed.files = append(p.changed.files, p.path(name))
	if int64(len(it.data)) == it.Size {
		return writeFile(ctx, p.root, name, it.Entry, bytes.NewReader(it.data))
	}
	var source io.ReadCloser
	source, err := p.root.Open(p.spooled(it.Entry))
	if isMissing(err) {
		source, err = p.Store.Open(it.CID)
	} else if err == nil && p.root.Link(p.spooled(it.Entry), name) == nil {
		return source.Close()
	}
	if err != nil {
		return err
	}
	defer source.Close()
	return writeFile(ctx, p.root, name, it.Entry, source)
}

func writeFile(ctx context.Context, root *os.Root, name string, e blocks.Entry, content io.Reader) error {
	mode := fs.FileMode(0o666)
	if e.Exec {
		mode = 0o777
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return errors.Join(copyAll(ctx, file, content, e.Size), file.Close())
}

// keepPermissions leaves private what was private, on file systems that have permissions.
func (p *pass) keepPermissions(draft string, it item, old *occupant) {
	perm := old.Mode().Perm() &^ 0o111
	if it.Exec {
		perm |= 0o100 | perm&0o044>>2
	}
	_ = p.root.Chmod(draft, perm)
}
