package software

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/moyai-net/moyai/blocks"
	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	// allOfIt is the cut of an item that is all head.
	allOfIt = math.MaxInt64
	// maxReaders keeps a disk busy with small files, and not seeking between large ones.
	maxReaders = 4
)

func (p *parcel) store(ctx context.Context, k Packer) (task.Package, error) {
	w := format.NewWriter(k.Store, k.Pin)
	var done atomic.Int64
	total := p.sketch().Folder.Size
	advance := func(bytes int64) {
		if now := done.Add(bytes); k.Progress != nil {
			k.Progress(min(now, total), total)
		}
	}
	items := slices.Collect(maps.Values(p.items))
	var taken atomic.Int64
	group, running := errgroup.WithContext(ctx)
	// Most files need no reading, and a goroutine for each would cost more than they do.
	for range min(runtime.GOMAXPROCS(0), maxReaders) {
		group.Go(func() error {
			for next := taken.Add(1); next <= int64(len(items)) && running.Err() == nil; next = taken.Add(1) {
				if err := p.storeItem(running, k, w, items[next-1], advance); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := errors.Join(group.Wait(), ctx.Err())
	p.known.save()
	if err != nil {
		return task.Package{}, err
	}
	return w.Finish(p.index)
}

var errChanged = errors.New("it changed while it was being read; try again once nothing writes to it")

func (p *parcel) storeItem(ctx context.Context, k Packer, w *format.Writer, it *item, advance func(int64)) error {
	if it.Kind != blocks.File {
		return w.Add(it.File)
	}
	err := p.storeFile(ctx, k, w, it, advance)
	if (errors.Is(err, os.ErrNotExist) || errors.Is(err, errChanged)) && strings.Contains(it.Path, "/__pycache__/") {
		return nil // Python is at work here, and can make it again there
	}
	return err
}

func (p *parcel) storeFile(ctx context.Context, k Packer, w *format.Writer, it *item, advance func(int64)) error {
	// The same source gives other content, or other mentions, if any of these differs.
	treatment := sha256.Sum256(wire.Marshal([]any{p.index.Roots, p.padding, it.head, it.cut, it.search}))
	r, known := p.known.get(it.source, it.stamp)
	if content := (blocks.Entry{CID: r.CID, Size: r.Size}); known && bytes.Equal(r.Treatment, treatment[:8]) {
		if k.Pin.Add(content); k.Store.Has(content) {
			advance(it.stamp.Size)
			return w.Add(r.describe(it.File))
		}
	}
	r = reading{Stamp: it.stamp, Object: it.object, Treatment: treatment[:8]}
	content, settled := io.Reader(strings.NewReader(it.head)), false
	var file *os.File
	if it.cut != allOfIt {
		var err error
		if file, err = os.Open(it.source); err != nil {
			return err
		}
		defer file.Close()
		settled = p.known.settled(file, it.stamp)
		if content, err = it.content(file); err != nil {
			return fmt.Errorf("%s: %w", it.source, err)
		}
	}
	found := &mentions{roots: p.index.Roots, padding: p.padding, advance: advance}
	stored, err := k.Store.Put(ctx, k.Pin, io.TeeReader(content, found))
	if err != nil {
		return fmt.Errorf("%s: %w", it.source, err)
	}
	if file != nil {
		if info, err := file.Stat(); err != nil || stampOf(info).Size != it.stamp.Size || stampOf(info).Modified != it.stamp.Modified {
			return fmt.Errorf("%s: %w", it.source, errChanged)
		}
	}
	r.CID, r.Size = stored.CID, stored.Size
	if r.Mentions, r.Room = found.verdict(); settled {
		p.known.put(it.source, r)
	}
	return w.Add(r.describe(it.File))
}

func (it *item) content(file *os.File) (io.Reader, error) {
	if it.search == nil {
		return io.MultiReader(strings.NewReader(it.head), io.NewSectionReader(file, it.cut, it.stamp.Size-it.cut)), nil
	}
	l, err := openLinked(file, it.stamp.Size)
	if err != nil {
		return nil, err
	}
	// A DT_RPATH would come before the LD_LIBRARY_PATH that an application's own script may set.
	return l.relink(it.search, it.object.Runpath || len(it.object.Search) == 0)
}

// lookahead holds a C string that mentions a root, and the NULs behind it.
const lookahead = 16 << 10

// mentions finds out how a file names the roots, as its content streams by.
type mentions struct {
	roots []string
	// padding is the room that a mention in a binary must have to be one of conda's, or 0.
	padding int
	advance func(int64)

	unread                 []byte
	found, binary, cramped bool
}

func (m *mentions) Write(data []byte) (int, error) {
	m.advance(int64(len(data)))
	m.binary = m.binary || bytes.IndexByte(data, 0) >= 0
	if !m.binary || m.padding > 0 && !m.cramped {
		m.unread = append(m.unread, data...)
		m.scan(max(len(m.unread)-lookahead, 0))
	}
	return len(data), nil
}

// scan looks at the mentions that start before end.
func (m *mentions) scan(end int) {
	for _, root := range m.roots {
		for at := 0; at < end && !m.cramped; at++ {
			next := bytes.Index(m.unread[at:], []byte(root))
			if at += next; next < 0 || at >= end {
				break
			}
			text, behind, ended := bytes.Cut(m.unread[at:min(at+lookahead, len(m.unread))], []byte{0})
			spare := len(behind) - len(bytes.TrimLeft(behind, "\x00"))
			m.found, m.cramped = true, !ended || spare < m.padding*bytes.Count(text, []byte(root))
		}
	}
	m.unread = m.unread[:copy(m.unread, m.unread[end:])]
}

func (m *mentions) verdict() (_ format.Mentions, room int) {
	switch m.scan(len(m.unread)); {
	case m.found && !m.binary:
		return format.InText, 0
	case m.found && m.padding > 0 && !m.cramped:
		return format.InStrings, m.padding
	}
	return format.Never, 0
}
