package node_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// startAlone starts a peer that keeps to this machine and works for itself.
func startAlone() (n *node.Node, stop func()) {
	home, err := os.MkdirTemp("", "moyai")
	if err == nil {
		n, err = node.Start(context.Background(), node.Config{Home: home, Slots: 2, When: "always", NoCommands: true,
			Listen: []string{"/ip4/127.0.0.1/tcp/0"}})
	}
	if err != nil {
		log.Fatal(err)
	}
	return n, func() {
		n.Close()
		os.RemoveAll(home)
	}
}

func ExampleFunc_Map() {
	n, stop := startAlone()
	defer stop()
	err := node.Register(n, "square", func(_ context.Context, x int) (int, error) { return x * x, nil })
	if err != nil {
		fmt.Println(err)
	}
	fmt.Println(node.Function[int, int](n, "square").Map(context.Background(), []int{1, 2, 3}))
	// Output: [1 4 9] <nil>
}

func ExampleSequence() {
	n, stop := startAlone()
	defer stop()
	type terms struct{ A, B int }
	err := node.Register(n, "add", func(_ context.Context, in terms) (int, error) { return in.A + in.B, nil })
	if err != nil {
		fmt.Println(err)
	}
	add, s := node.Function[terms, int](n, "add"), n.Sequence()
	three := add.Add(s, node.Args{"a": 1, "b": 2})
	six := add.Add(s, node.Args{"a": three, "b": three}).Want()
	if err := s.Run(context.Background()); err != nil {
		fmt.Println(err)
	}
	fmt.Println(six.Wait(context.Background()))
	// Output: 6 <nil>
}

func ExampleTaskError() {
	n, stop := startAlone()
	defer stop()
	err := node.Register(n, "refuse", func(context.Context, struct{}) (struct{}, error) { panic("not today") })
	if err == nil {
		_, err = node.Function[struct{}, struct{}](n, "refuse").Call(context.Background(), struct{}{})
	}
	if failed, ok := errors.AsType[*node.TaskError](err); ok {
		fmt.Println(errors.Is(err, jobs.ErrTaskFailed), failed.Report.Error)
	}
	// Output: true panic: not today
}
