package control

import (
	"bufio"
	"context"
	"net"
	"sync"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// Client drives a node. Its methods are those of [node.Node], and are safe for concurrent use.
type Client struct {
	// EveryTask tells watchers of the tasks that succeed quietly, too. Set it before any call.
	EveryTask bool

	dial   func(context.Context) (net.Conn, error)
	secret string
	// serving counts the calls that a node in this process is answering.
	serving sync.WaitGroup
}

// InProcess returns a client of a node in this process. Close it before the node.
func InProcess(n *node.Node) *Client {
	c := new(Client)
	c.dial = func(context.Context) (net.Conn, error) {
		ours, theirs := net.Pipe()
		c.serving.Go(func() { serve(context.Background(), n, process{}, theirs, "") })
		return ours, nil
	}
	return c
}

// Close waits until the node has finished with this client's calls.
func (c *Client) Close() { c.serving.Wait() }

// call runs a method that has no events.
func (m method[A, R]) call(ctx context.Context, c *Client, args A) (R, error) {
	return m.watch(ctx, c, args, jobs.Watcher{})
}

// watch runs a method and passes its events on. When ctx ends it asks the node
// to stop but still takes the outcome, so that a caller always learns of a job
// that it has started.
func (m method[A, R]) watch(ctx context.Context, c *Client, args A, watcher jobs.Watcher) (result R, err error) {
	broken := func() error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return ErrDaemonStopped
	}
	conn, err := c.dial(ctx)
	if err != nil {
		return result, broken()
	}
	defer conn.Close()
	req := request{Secret: c.secret, Method: string(m), EveryTask: c.EveryTask, Output: watcher.Output != nil}
	if _, err := conn.Write(wire.Append(wire.Append(nil, req), args)); err != nil {
		return result, broken()
	}
	defer context.AfterFunc(ctx, func() {
		_ = conn.SetDeadline(time.Now().Add(farewell))
		_, _ = conn.Write([]byte{0})
	})()

	for reader := bufio.NewReader(conn); ; {
		e, err := wire.Read[event](reader, maxFrame)
		if err != nil {
			return result, broken()
		}
		if e.Outcome != nil {
			return open[R](e.Outcome)
		}
		if err := deliver(e, watcher); err != nil {
			return result, err
		}
	}
}

func open[R any](o *outcome) (result R, err error) {
	if len(o.Result) > 0 {
		result, err = wire.Unmarshal[R](o.Result)
	}
	if o.Failure != nil {
		return result, o.Failure
	}
	return result, err
}

func deliver(e event, to jobs.Watcher) (err error) {
	switch {
	case e.Stdout != nil && to.Stdout != nil:
		_, err = to.Stdout.Write(e.Stdout)
	case e.Task != nil && to.Task != nil:
		to.Task(*e.Task)
	case e.Progress != nil && to.Progress != nil:
		to.Progress(e.Progress)
	case e.Output != nil && to.Output != nil:
		to.Output(*e.Output)
	case e.Notice != "" && to.Notice != nil:
		to.Notice(e.Notice)
	}
	return err
}
