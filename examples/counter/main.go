// Counter starts three peers on this machine, and keeps calling an object while
// it moves among them.
//
//	go run ./examples/counter
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/moyai-net/moyai/node"
)

// Counter is the object's state, which moves as JSON.
type Counter struct{ Total int }

// Add needs no lock, since an object runs one call at a time.
func (c *Counter) Add(_ context.Context, n int) (int, error) {
	c.Total += n
	return c.Total, nil
}

var (
	counters = node.NewObjectType[Counter]("counter")
	add      = node.NewMethod(counters, "add", (*Counter).Add)
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "counter")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var peers []*node.Node
	for _, name := range []string{"alice", "bob", "carol"} {
		n, err := node.Start(ctx, node.Config{Home: filepath.Join(dir, name), Name: name, Listen: []string{"/ip4/127.0.0.1/tcp/0"}})
		if err != nil {
			return err
		}
		defer n.Close()
		if peers = append(peers, n); len(peers) > 1 {
			if err := join(ctx, n, peers[0]); err != nil {
				return err
			}
		}
	}
	return count(ctx, peers[0], peers[1], peers[2])
}

func join(ctx context.Context, guest, inviter *node.Node) error {
	invitation, err := inviter.Invite(node.InviteOptions{})
	if err != nil {
		return err
	}
	return guest.Join(ctx, invitation.Token)
}

func count(ctx context.Context, alice, bob, carol *node.Node) error {
	if _, err := counters.Publish(ctx, alice, "visits", &Counter{}); err != nil {
		return err
	}
	if err := counters.Host(bob); err != nil {
		return err
	}
	visits, err := counters.Lookup(ctx, carol, "visits")
	if err != nil {
		return err
	}
	for _, meanwhile := range []func() error{
		func() error { return nil },
		func() error { return visits.Move(ctx, alice, "bob") },
		bob.Close, // a peer that closes moves its objects away
	} {
		var calls []*node.Future[int]
		for range 1000 {
			calls = append(calls, add.Go(ctx, carol, visits, 1))
		}
		if err := meanwhile(); err != nil {
			return err
		}
		var total int
		for _, call := range calls {
			if total, err = call.Wait(ctx); err != nil {
				return err
			}
		}
		home, err := visits.Home(ctx, carol)
		if err != nil {
			return err
		}
		fmt.Println(total, "visits, now on", home)
	}
	return nil
}
