package node_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/moyai-net/moyai/node"
)

// Bound is the length of the shortest tour that any peer has found.
type Bound struct{ Best int }

func (b *Bound) Offer(_ context.Context, length int) (int, error) {
	b.Best = min(b.Best, length)
	return b.Best, nil
}

var (
	bounds     = node.NewObjectType[Bound]("bound")
	offerBound = node.NewMethod(bounds, "offer", (*Bound).Offer)
)

func ExampleObjectType() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ctx := context.Background()
	home, err := os.MkdirTemp("", "moyai")
	check(err)
	defer os.RemoveAll(home)
	n, err := node.Start(ctx, node.Config{Home: home, Listen: []string{"/ip4/127.0.0.1/tcp/0"}})
	check(err)
	defer n.Close()

	_, err = bounds.Publish(ctx, n, "tour", &Bound{Best: 1000})
	check(err)

	// The rest works on any member.
	tour, err := bounds.Lookup(ctx, n, "tour")
	check(err)
	first := offerBound.Go(ctx, n, tour, 420)
	fmt.Println(offerBound.Call(ctx, n, tour, 510))
	fmt.Println(first.Wait(ctx))
	// Output:
	// 420 <nil>
	// 420 <nil>
}
