package session

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/moyai-net/moyai/internal/cli/config"
	"github.com/moyai-net/moyai/node"
)

// Local starts a throw-away network on loopback: a peer that submits, and
// one-slot peers named local1 and up that offer the given functions too. It
// takes the home's settings, and leaves the home alone.
func (e *Env) Local(ctx context.Context, peers int, offers []string) (*Session, error) {
	c, err := e.NodeConfig(config.New(), slog.LevelError)
	if err != nil {
		return nil, err
	}
	c = private(c)
	c.Offers = append(c.Offers, offers...)
	root, err := os.MkdirTemp("", "moyai-local-")
	if err != nil {
		return nil, err
	}
	removeHomes := func() error { return os.RemoveAll(root) }
	named := func(name string) node.Config {
		c := c
		c.Name, c.Home, c.Slots = name, filepath.Join(root, name), 1
		return c
	}
	session, err := Offline(ctx, named("submitter"))
	if err != nil {
		_ = removeHomes()
		return nil, err
	}
	session.Alone = false
	workers := make([]*node.Node, peers)
	// The submitter goes first, so that no worker stays to hand its blocks over.
	session.cleanup = append([]func() error{removeHomes, func() error { return closeAll(workers) }}, session.cleanup...)

	var joining errgroup.Group
	for i := range workers {
		joining.Go(func() error {
			name := "local" + strconv.Itoa(i+1)
			invitation, err := session.Invite(ctx, node.InviteOptions{Role: "worker"})
			if err != nil {
				return err
			}
			if workers[i], err = node.Start(ctx, named(name)); err != nil {
				return err
			}
			if err := workers[i].Join(ctx, invitation.Token); err != nil {
				return fmt.Errorf("connect %s: %w", name, err)
			}
			return nil
		})
	}
	if err := joining.Wait(); err != nil {
		_ = session.Close()
		return nil, err
	}
	return session, nil
}

func closeAll(nodes []*node.Node) error {
	var closing errgroup.Group
	for _, n := range nodes {
		if n != nil {
			closing.Go(n.Close)
		}
	}
	return closing.Wait()
}
