package control

import (
	"bufio"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/moyai-net/moyai/internal/api/web"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

const (
	requestTimeout = 10 * time.Second
	// farewell is how long a cancelled call has to deliver its outcome.
	farewell = 3 * time.Second
)

// Serve answers calls on a node until ctx ends or a client says stop, and returns when the last call has ended.
func (c *Claim) Serve(ctx context.Context, n *node.Node, page *web.Server) error {
	l, err := c.listen()
	if err != nil {
		return fmt.Errorf("open the control socket: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		<-ctx.Done()
		l.Close()
	})
	for {
		if conn, err := l.Accept(); err == nil {
			running.Go(func() { serve(ctx, n, process{page, stop}, conn, l.secret) })
		} else if Pause(ctx) != nil {
			return nil
		}
	}
}

// serve answers the one call on a connection.
func serve(serving context.Context, n *node.Node, p process, conn net.Conn, secret string) {
	var watching sync.WaitGroup
	defer watching.Wait()
	defer conn.Close()
	ctx, cancel := context.WithCancel(serving)
	defer cancel()

	_ = conn.SetReadDeadline(time.Now().Add(requestTimeout))
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now().Add(farewell)) })()
	reader := bufio.NewReader(conn)
	req, err := wire.Read[request](reader, maxRequest)
	if err != nil || subtle.ConstantTimeCompare([]byte(req.Secret), []byte(secret)) != 1 {
		return
	}
	args, err := wire.Read[cbor.RawMessage](reader, maxFrame)
	if err != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	watching.Go(func() {
		_, _ = reader.ReadByte()
		cancel()
	})

	out := eventWriter{conn}
	var result cbor.RawMessage
	if handle, ok := handlers[req.Method]; ok {
		result, err = handle(ctx, served{n, out.watcher(req), p}, args)
	} else {
		err = fmt.Errorf("the daemon does not know the call %q\n  restart it with this release of peer", req.Method)
	}
	if serving.Err() != nil && errors.Is(err, context.Canceled) {
		err = ErrDaemonStopped
	}
	out.send(event{Outcome: &outcome{Result: result, Failure: newFailure(err)}})
}

type eventWriter struct{ conn net.Conn }

// send ignores failure: a client that has gone has cancelled its call.
func (w eventWriter) send(e event) { _ = wire.Write(w.conn, e) }

func (w eventWriter) Write(stdout []byte) (int, error) {
	for chunk := range slices.Chunk(stdout, stdoutChunk) {
		w.send(event{Stdout: chunk})
	}
	return len(stdout), nil
}

func (w eventWriter) watcher(req request) jobs.Watcher {
	watcher := jobs.Watcher{
		Stdout: w,
		Task: func(task jobs.TaskReport) {
			// Waking the client for each quiet task would slow a job of many small ones.
			if req.EveryTask || task.State == jobs.Failed || task.Stderr != "" {
				w.send(event{Task: &task})
			}
		},
		Progress: func(steps []jobs.StepProgress) { w.send(event{Progress: steps}) },
		Notice:   func(text string) { w.send(event{Notice: text}) },
	}
	if req.Output {
		watcher.Output = func(output jobs.Output) { w.send(event{Output: &output}) }
	}
	return watcher
}
