package node

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

const (
	// putPrefix starts the names of the lasting pins that Put makes.
	putPrefix = "put/"
	// advertDelay is how long the advert of a file that was just put may still be on its way.
	advertDelay = 3 * time.Second
)

// Put stores a file or folder, and keeps and advertises it until [Node.Unpin].
func (n *Node) Put(ctx context.Context, path string) (cid.Cid, error) {
	pin := n.store.NewPin()
	defer pin.Release()
	entry, _, err := n.store.Import(ctx, pin, path)
	if err != nil {
		return cid.Undef, err
	}
	if err := n.store.Keep(putPrefix+entry.CID.String(), entry); err != nil {
		return cid.Undef, err
	}
	n.network.Discovery().Provide(entry.CID)
	return entry.CID, nil
}

// Unpin lets what [Node.Put] stored be evicted when space is needed.
func (n *Node) Unpin(id cid.Cid) error {
	name := putPrefix + id.String()
	if !slices.Contains(n.store.Kept(), name) {
		return fmt.Errorf("%s was not put on this peer", id)
	}
	n.network.Discovery().Withdraw(id)
	return n.store.Forget(name)
}

// Get fetches a file or folder that a member has put. It is written to path as a job's result would be.
func (n *Node) Get(ctx context.Context, id cid.Cid, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	place, err := n.reserve(ctx, path)
	if err != nil {
		return err
	}
	pin := n.store.NewPin()
	defer pin.Release()
	entry, err := n.gatherer(pin).FetchCID(ctx, id)
	if err != nil {
		return err
	}
	return place.write(ctx, task.File{Entry: entry}, task.File{})
}

func (n *Node) advertiseFiles() {
	for _, name := range n.store.Kept() {
		if text, ok := strings.CutPrefix(name, putPrefix); ok {
			if id, err := cid.Decode(text); err == nil {
				n.network.Discovery().Provide(id)
			}
		}
	}
}

func (n *Node) findHolders(ctx context.Context, id cid.Cid) []peer.ID {
	if n.awaitReady(ctx) != nil {
		return nil
	}
	for until := time.Now().Add(advertDelay); ; {
		holders := n.network.Discovery().FindHolders(ctx, id)
		if len(holders) > 0 || time.Now().After(until) || len(n.network.Connected()) == 0 {
			return holders
		}
		select {
		case <-time.After(advertDelay / 10):
		case <-ctx.Done():
			return nil
		}
	}
}
