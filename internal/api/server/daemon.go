package server

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/moyai-net/moyai/internal/cli/config"
	"github.com/moyai-net/moyai/node"
)

const (
	headerTimeout = 10 * time.Second
	// Farewell is how long a cancelled call has to deliver its answer.
	Farewell = 3 * time.Second
)

// daemon is what a daemon has beside its node.
type daemon struct {
	serving  context.Context
	stop     func()
	openPage func(Opening) (Links, error)
}

// explain tells a call that the daemon's stopping has ended from one that its client has.
func (d *daemon) explain(err error) error {
	if d != nil && d.serving.Err() != nil && errors.Is(err, context.Canceled) {
		return ErrStopped
	}
	return err
}

// Serve answers calls on a node until ctx ends or a client says stop, and returns when the last call has ended.
func (c *Claim) Serve(ctx context.Context, n *node.Node, settings *config.Live, openPage func(Opening) (Links, error)) error {
	l, err := c.listen()
	if err != nil {
		return fmt.Errorf("open the daemon's socket: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	api := handler(n, settings, Owner, &daemon{ctx, stop, openPage})
	var running sync.WaitGroup
	server := NewHTTPServer(ctx, &running, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+l.token)) == 1 {
			running.Add(1) // a connection that is hijacked counts no longer
			defer running.Done()
			api.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Connection", "close")
		_ = http.NewResponseController(w).SetReadDeadline(time.Now())
		refuse(w, fmt.Errorf("%w: send \"Authorization: Bearer TOKEN\", with the token in control/%s in the home", errUnauthorized, publicFile))
	}))
	running.Go(func() {
		<-ctx.Done()
		patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), Farewell)
		defer cancel()
		_ = server.Shutdown(patience)
		server.Close()
	})
	err = server.Serve(l)
	stop()
	if running.Wait(); errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// NewHTTPServer returns a server whose requests end with ctx, and whose connections count in running.
func NewHTTPServer(ctx context.Context, running *sync.WaitGroup, handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				running.Add(1)
			case http.StateClosed, http.StateHijacked:
				running.Done()
			}
		},
	}
}
