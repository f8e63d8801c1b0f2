package blocks

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"testing"
	"testing/iotest"

	chunker "github.com/ipfs/boxo/chunker"
	"github.com/ipfs/boxo/ipld/merkledag"
	"github.com/ipfs/boxo/ipld/unixfs/importer/balanced"
	"github.com/ipfs/boxo/ipld/unixfs/importer/helpers"
	"github.com/ipfs/go-cid"
	format "github.com/ipfs/go-ipld-format"
)

type discardDAG struct{ format.DAGService }

func (discardDAG) Add(context.Context, format.Node) error { return nil }

func boxoCID(t *testing.T, chunks chunker.Splitter, builder cid.Builder) cid.Cid {
	t.Helper()
	params := helpers.DagBuilderParams{Dagserv: discardDAG{}, Maxlinks: helpers.DefaultLinksPerBlock, RawLeaves: true, CidBuilder: builder}
	importer, err := params.New(chunks)
	check(t, err)
	root, err := balanced.Layout(importer)
	check(t, err)
	return root.Cid()
}

func TestCIDsAreThoseOfIPFS(t *testing.T) {
	s := newStore(t)
	for _, size := range []int{0, 1, mib - 1, mib, mib + 1, 2 * mib, 3*mib + 7} {
		data := noise(size, size)
		want := Entry{CID: boxoCID(t, chunker.NewSizeSplitter(bytes.NewReader(data), mib), merkledag.V1CidPrefix()), Size: int64(size)}
		streamed, err := s.Put(t.Context(), s.NewPin(), iotest.DataErrReader(bytes.NewReader(data)))
		check(t, err)
		imported, _, err := newStore(t).Import(t.Context(), s.NewPin(), tree{"f": string(data)}.write(t)+"/f")
		check(t, err)
		if streamed != want || imported != want || put(t, newStore(t), data) != want || Sum(data) != want.CID {
			t.Errorf("%d bytes: streamed %v, imported %v, summed %v; want %v", size, streamed, imported, Sum(data), want)
		}
		wantContent(t, s, want, data)
	}
}

// cycledChunks splits a huge file that repeats a few leaves. As a
// [cid.Builder] it hashes each of them only once.
type cycledChunks struct {
	cid.Builder
	size int64
	next int
	sums map[*byte]cid.Cid
}

func (c *cycledChunks) leaf(i int) []byte { return noiseSource[i%7:][:leafLength(c.size, i)] }

func (*cycledChunks) Reader() io.Reader { return nil }

func (c *cycledChunks) NextBytes() ([]byte, error) {
	if c.next == leafCount(c.size) {
		return nil, io.EOF
	}
	c.next++
	return c.leaf(c.next - 1), nil
}

func (c cycledChunks) WithCodec(codec uint64) cid.Builder {
	c.Builder = c.Builder.WithCodec(codec)
	return c
}

func (c cycledChunks) Sum(data []byte) (sum cid.Cid, err error) {
	if len(data) != mib {
		return c.Builder.Sum(data)
	}
	if sum = c.sums[&data[0]]; !sum.Defined() {
		sum, err = c.Builder.Sum(data)
		c.sums[&data[0]] = sum
	}
	return sum, err
}

func TestDeepDAGsAreThoseOfIPFS(t *testing.T) {
	sums := map[*byte]cid.Cid{}
	for _, size := range []int64{174 * mib, 174*mib + 1, 175*mib + 1, 2 * 174 * mib, 2*174*mib + 1, 174 * 174 * mib, 174*174*mib + 1} {
		file := &cycledChunks{Builder: merkledag.V1CidPrefix(), size: size, sums: sums}
		var leaves digests
		for i := range leafCount(size) {
			sum, err := file.WithCodec(cid.Raw).Sum(file.leaf(i))
			check(t, err)
			leaves = append(leaves, sum.Hash()[2:2+sha256.Size]...)
		}
		if got, want := leaves.root(size), boxoCID(t, file, file); got != want {
			t.Errorf("%d bytes: got %s, want %s", size, got, want)
		}
	}
}
