package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/moyai-net/moyai/discovery"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/syntax/suggest"
	"github.com/moyai-net/moyai/jobs"
)

// lookAgainAfter paces the search for a function that nobody offers yet.
const lookAgainAfter = 2 * time.Second

var builtinDocs = map[string]string{
	task.FunctionRun:  "Runs a step's own command.",
	task.FunctionWasm: "Runs a WASI module that comes with the job.",
}

// Offered is a function's interface and the names of the peers that offer it.
type Offered struct {
	jobs.Function
	Providers []string `json:"providers"`
}

// advertiseFunctions withdraws them from a peer with no slots. It needs n.limiting.
func (n *Node) advertiseFunctions() error {
	functions := slices.Clone(n.functions)
	for _, name := range n.executor.Builtins() {
		functions = append(functions, jobs.Function{Name: name, Doc: builtinDocs[name]})
	}
	slots, _ := n.executor.Limits()
	for _, f := range functions {
		if slots == 0 {
			n.network.Discovery().Unoffer(f.Name)
		} else if err := n.advertise(f); err != nil {
			return err
		}
	}
	return nil
}

// advertise leaves out the command, which is its owner's business.
func (n *Node) advertise(f jobs.Function) error {
	f.Run = ""
	return n.network.Discovery().Offer(f.Name, wire.Marshal(f))
}

// Functions lists what the network offers under a name, or under every name if it is empty.
func (n *Node) Functions(ctx context.Context, name string) ([]Offered, error) {
	var found []discovery.Function
	var err error
	if name == "" {
		found, err = n.network.Discovery().Functions(ctx)
	} else {
		found, err = n.network.Discovery().Lookup(ctx, name)
	}
	offered := []Offered{}
	for _, advert := range found {
		f, err := wire.Unmarshal[jobs.Function](advert.Interface)
		if _, builtin := builtinDocs[f.Name]; err != nil || f.Name != advert.Name || !builtin && f.Validate() != nil {
			continue
		}
		o := Offered{Function: f}
		for _, id := range advert.Providers {
			o.Providers = append(o.Providers, n.nameOf(id))
		}
		slices.Sort(o.Providers)
		offered = append(offered, o)
	}
	return offered, err
}

// interfaceOf returns the interface that most peers offer under a name.
func (n *Node) interfaceOf(ctx context.Context, name string, patient bool) (jobs.Function, error) {
	if err := n.awaitReady(ctx); err != nil {
		return jobs.Function{}, err
	}
	for !n.closed.Load() {
		offered, err := n.Functions(ctx, name)
		switch {
		case len(offered) > 0:
			return offered[0].Function, nil
		case n.closed.Load():
			continue
		case err != nil:
			return jobs.Function{}, err
		case !patient:
			return jobs.Function{}, n.notOffered(ctx, name)
		}
		select {
		case <-time.After(lookAgainAfter):
		case <-ctx.Done():
			return jobs.Function{}, context.Cause(ctx)
		}
	}
	return jobs.Function{}, ErrClosed
}

func (n *Node) notOffered(ctx context.Context, name string) error {
	remedy := "list what is offered with: submit functions"
	offered, _ := n.Functions(ctx, "") // without it there is only no suggestion
	var names []string
	for _, f := range offered {
		names = append(names, f.Name)
	}
	if closest, ok := suggest.Closest(name, names); ok {
		remedy = fmt.Sprintf("did you mean %q?", closest)
	}
	return fmt.Errorf("%w: no peer offers the function %q\n  %s", jobs.ErrNoPeer, name, remedy)
}

func (n *Node) awaitReady(ctx context.Context) error {
	select {
	case <-n.Ready():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
