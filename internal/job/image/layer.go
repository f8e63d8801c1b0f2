package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/zstd"

	format "github.com/moyai-net/moyai/internal/protocol/software"
)

// An image's layers together stay within these, whatever upper ones remove again.
const (
	maxBytes   = 256 << 30
	maxEntries = 2 * format.MaxFiles
	// maxNames bounds the paths and link targets, which are held in memory.
	maxNames = 256 << 20
	// maxWindow is the most memory that zstd's own command gives a stream unasked.
	maxWindow = 128 << 20
)

// budget is what an image may still expand to.
type budget struct {
	entries, names int
	// read counts the archives' bytes, and sizes the files', which holes and hard links make larger.
	read, sizes int64
}

func newBudget() *budget {
	return &budget{entries: maxEntries, names: maxNames, read: maxBytes, sizes: maxBytes}
}

var (
	errTooLarge = fmt.Errorf("an image may unpack to at most %d GiB", maxBytes>>30)
	errTooMany  = fmt.Errorf("an image's layers may hold at most %d entries, with %d MiB of names", maxEntries, maxNames>>20)
)

// spend counts one entry.
func (b *budget) spend(names string, size int64) error {
	if b.entries, b.names = b.entries-1, b.names-len(names); b.entries < 0 || b.names < 0 {
		return errTooMany
	} else if size > b.sizes {
		return errTooLarge
	}
	b.sizes -= max(size, 0)
	return nil
}

// reading counts what is written to it, and fails once that is too much or ctx has ended.
func (b *budget) reading(ctx context.Context) io.Writer {
	return counter(func(bytes int64) error {
		if b.read -= bytes; b.read < 0 {
			return errTooLarge
		}
		return ctx.Err()
	})
}

type compression int

const (
	plain compression = iota
	gzipped
	zstandard

	magicLength = 4
)

// compressionOf goes by a stream's first bytes, since media types are often wrong.
func compressionOf(start []byte) compression {
	switch {
	case bytes.HasPrefix(start, []byte("\x1f\x8b\x08")):
		return gzipped
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")):
		return zstandard
	}
	return plain
}

func expand(stream io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(stream, 256<<10)
	start, err := buffered.Peek(magicLength)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch compressionOf(start) {
	case gzipped:
		return gzip.NewReader(buffered)
	case zstandard:
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(buffered), nil
	}
}

// unpack lays a layer over those before it, and checks that it expands to what has the given hash.
func (r *root) unpack(ctx context.Context, l layer, want v1.Hash, progress io.Writer) error {
	stored, err := l.open()
	if err != nil {
		return err
	}
	defer stored.Close()
	expanded, err := expand(io.TeeReader(stored, progress))
	if err != nil {
		return err
	}
	defer expanded.Close()
	sum := sha256.New()
	stream := io.TeeReader(expanded, io.MultiWriter(sum, r.budget.reading(ctx)))
	r.layer++
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			return err
		}
		if err := r.apply(ctx, header, archive); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return err
	} else if hex.EncodeToString(sum.Sum(nil)) != want.Hex {
		return errors.New("it is damaged: its content is not what the image's configuration lists")
	}
	return nil
}
