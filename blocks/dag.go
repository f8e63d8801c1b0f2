package blocks

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/ipfs/boxo/ipld/merkledag"
	"github.com/ipfs/boxo/ipld/unixfs"
	"github.com/ipfs/go-cid"
	format "github.com/ipfs/go-ipld-format"
	pool "github.com/libp2p/go-buffer-pool"
	"github.com/multiformats/go-multihash"
	"golang.org/x/sync/errgroup"
)

// These two decide every CID and never change.
const (
	leafSize = 1 << 20
	fanout   = 174
)

const maxHashers = 8

// digests holds the SHA-256 of each leaf of a file, end to end. With the
// file's size it determines the whole DAG, so inner nodes are neither stored
// nor sent, and none from a peer is ever parsed.
type digests []byte

func (d digests) at(leaf int) []byte { return d[leaf*sha256.Size:][:sha256.Size] }

func (d digests) matches(leaf int, data []byte) bool {
	return sha256.Sum256(data) == [sha256.Size]byte(d.at(leaf))
}

func leafCount(size int64) int { return int(max(1, (size+leafSize-1)/leafSize)) }

func leafLength(size int64, leaf int) int { return int(min(leafSize, size-leafOffset(leaf))) }

func leafOffset(leaf int) int64 { return int64(leaf) * leafSize }

func digestsLength(size int64) int { return leafCount(size) * sha256.Size }

// isLarge reports whether a file has more than one leaf.
func isLarge(size int64) bool { return size > leafSize }

// Sum returns the CID of a file that holds data.
func Sum(data []byte) cid.Cid {
	size := int64(len(data))
	leaves := make(digests, 0, digestsLength(size))
	for leaf := range leafCount(size) {
		digest := sha256.Sum256(data[leafOffset(leaf):][:leafLength(size, leaf)])
		leaves = append(leaves, digest[:]...)
	}
	return leaves.root(size)
}

// root returns the CID of the balanced UnixFS DAG over the leaves.
func (d digests) root(size int64) cid.Cid {
	span := 1
	for span < leafCount(size) {
		span *= fanout
	}
	link, _ := d.subtree(size, 0, span)
	return link.Cid
}

// subtree links to the node over span leaves from first on, and returns how
// many bytes of the file lie under it.
func (d digests) subtree(size int64, first, span int) (format.Link, uint64) {
	if span == 1 {
		hash := append([]byte{multihash.SHA2_256, sha256.Size}, d.at(first)...)
		length := uint64(leafLength(size, first))
		return format.Link{Cid: cid.NewCidV1(cid.Raw, hash), Size: length}, length
	}
	node, file := new(merkledag.ProtoNode), unixfs.NewFSNode(unixfs.TFile)
	errs := []error{node.SetCidBuilder(merkledag.V1CidPrefix())}
	for child := first; child < min(first+span, leafCount(size)); child += span / fanout {
		link, length := d.subtree(size, child, span/fanout)
		errs = append(errs, node.AddRawLink("", &link))
		file.AddBlockSize(length)
	}
	data, dataErr := file.GetBytes()
	node.SetData(data)
	link, linkErr := format.MakeLink(node)
	if err := errors.Join(append(errs, dataErr, linkErr)...); err != nil {
		panic(err) // no digest or size can make the encoding fail
	}
	return *link, file.FileSize()
}

// hashLeaves reads r to its end and hashes its leaves in parallel. It passes
// each to store, if that is not nil, in any order and several at once.
func hashLeaves(ctx context.Context, r io.Reader, store func(offset int64, data []byte) error) (digests, int64, error) {
	var (
		mu      sync.Mutex
		leaves  digests
		size    int64
		readErr error
	)
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxHashers))
	for leaf := 0; readErr == nil && running.Err() == nil; leaf++ {
		buffer := pool.Get(leafSize)
		var n int
		if n, readErr = fill(r, buffer); n == 0 && leaf > 0 {
			pool.Put(buffer)
			break
		}
		if size += int64(n); size > MaxFileSize {
			readErr = errFileTooLarge
		}
		mu.Lock()
		leaves = slices.Grow(leaves, sha256.Size)[:len(leaves)+sha256.Size]
		mu.Unlock()
		group.Go(func() error {
			defer pool.Put(buffer)
			digest := sha256.Sum256(buffer[:n])
			mu.Lock()
			copy(leaves.at(leaf), digest[:])
			mu.Unlock()
			if store == nil {
				return nil
			}
			return store(leafOffset(leaf), buffer[:n])
		})
	}
	if err := group.Wait(); err != nil {
		return nil, 0, err
	}
	if readErr != nil && readErr != io.EOF { //nolint:errorlint // only the bare value is a clean end
		return nil, 0, readErr
	}
	return leaves, size, ctx.Err()
}

// fill is [io.ReadFull], except that it passes r's error on unchanged, so that
// a truncated download cannot be taken for the end of a file.
func fill(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	return n, err
}
