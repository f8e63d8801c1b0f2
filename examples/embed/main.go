// Embed joins a network and offers it a Go function, until it is interrupted.
//
//	go run ./examples/embed TOKEN
//	submit call greet input=world
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/moyai-net/moyai/node"
)

func greet(_ context.Context, name string) (string, error) { return "hello, " + name, nil }

func main() {
	if len(os.Args) != 2 {
		log.Fatal("give a token from `peer invite`")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(token string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	n, err := node.Start(ctx, node.Config{Home: "greeter-home", Name: "greeter", Slots: 2, When: "always", NoCommands: true,
		Listen: strings.Fields(os.Getenv("MOYAI_LISTEN"))})
	if err != nil {
		return err
	}
	defer n.Close()
	if err := n.Join(ctx, token); err != nil {
		return err
	}
	if err := node.Register(n, "greet", greet); err != nil {
		return err
	}
	fmt.Println("offering greet")
	<-ctx.Done()
	return nil
}
