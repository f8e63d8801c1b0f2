// Transaction computes G = (A·B)·(C·D) on two other peers. The first two
// products run at once, and go to the third without coming back here.
//
//	go run ./examples/transaction
package main

import (
	"context"
	"fmt"

	"github.com/moyai-net/moyai/examples/internal/demo"
	"github.com/moyai-net/moyai/node"
)

type matrix [][]float64

type factors struct{ Left, Right matrix }

func multiply(_ context.Context, in factors) (matrix, error) {
	product := make(matrix, len(in.Left))
	for i, row := range in.Left {
		product[i] = make([]float64, len(in.Right[0]))
		for k, factor := range row {
			for j, other := range in.Right[k] {
				product[i][j] += factor * other
			}
		}
	}
	return product, nil
}

func main() {
	demo.Run([]string{"alice", "bob", "carol"}, func(ctx context.Context, peers []*node.Node) error {
		for _, worker := range peers[1:] {
			if err := node.Register(worker, "multiply", multiply); err != nil {
				return err
			}
		}
		return compute(ctx, peers[0])
	})
}

func compute(ctx context.Context, n *node.Node) error {
	a, b, c, d := matrix{{1, 2}, {3, 4}}, matrix{{0, 1}, {1, 0}}, matrix{{2, 0}, {0, 2}}, matrix{{1, 1}, {0, 1}}

	times, s := node.Function[factors, matrix](n, "multiply"), n.Sequence()
	e := times.Add(s, node.Args{"left": a, "right": b})
	f := times.Add(s, node.Args{"left": c, "right": d})
	g := times.Add(s, node.Args{"left": e, "right": f}).Want()
	if err := s.Run(ctx); err != nil {
		return err
	}
	product, err := g.Wait(ctx)
	fmt.Println(product)
	return err
}
