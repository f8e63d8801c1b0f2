// Package demo gives the examples a network on this machine.
package demo

import (
	"context"
	"log"
	"os"
	"path/filepath"

	"github.com/moyai-net/moyai/node"
)

// Run starts a peer for each name, joins them to the first, and runs an example on them.
func Run(names []string, example func(ctx context.Context, peers []*node.Node) error) {
	if err := run(context.Background(), names, example); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, names []string, example func(context.Context, []*node.Node) error) error {
	dir, err := os.MkdirTemp("", "moyai")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var peers []*node.Node
	for _, name := range names {
		n, err := node.Start(ctx, node.Config{Home: filepath.Join(dir, name), Name: name, Slots: 1, When: "always", NoCommands: true,
			Listen: []string{"/ip4/127.0.0.1/tcp/0"}})
		if err != nil {
			return err
		}
		defer n.Close()
		if peers = append(peers, n); len(peers) == 1 {
			continue
		}
		invitation, err := peers[0].Invite(node.InviteOptions{})
		if err == nil {
			err = n.Join(ctx, invitation.Token)
		}
		if err != nil {
			return err
		}
	}
	return example(ctx, peers)
}
