// Package errand lets a tool such as make run its commands on the pool. An errand is one
// command that behaves as if it ran here: it reads files as they are now, and all that it
// changes is on disk when it ends. The submit that starts the tool is the [Host] of one
// open job, and the tool's child processes call [Run].
package errand

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"

	"github.com/moyai-net/moyai/internal/api/client"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

// Config says what all errands of a host share.
type Config struct {
	Client *client.Client
	// Job has no steps.
	Job     jobs.Job
	Options registry.Options
	// Step holds the defaults. Its inputs are paths or globs from the job's folder, and its variables have no placeholders.
	Step jobs.Step
	// Warn tells the user something.
	Warn func(format string, args ...any)
}

// Host serves a tool's processes.
type Host struct {
	Config
	// ID is the job's.
	ID  string
	dir string
	// ctx ends the errands, and open the connections, which outlast them to carry their answers.
	ctx, open     context.Context
	cancel, close context.CancelFunc
	listeners     []net.Listener
	serving       sync.WaitGroup
	followed      chan error
	warned        sync.Map
}

// Start opens a job. When ctx ends, so do its errands.
func Start(ctx context.Context, c Config) (h *Host, err error) {
	h = &Host{Config: c, followed: make(chan error, 1)}
	if h.dir, err = os.MkdirTemp("", "moyai-errands-"); err != nil {
		return nil, err
	}
	h.Options.Open = true
	submitted, err := c.Client.Submit(ctx, &c.Job, h.Options)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(h.dir))
	}
	h.ID = submitted.ID
	h.ctx, h.cancel = context.WithCancel(ctx)
	h.open, h.close = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		notice := func(text string) { c.Warn("%s", text) }
		_, err := c.Client.Follow(context.WithoutCancel(ctx), h.ID, registry.Following{Deliver: true, Quiet: true, Watcher: jobs.Watcher{Notice: notice}})
		h.followed <- err
	}()
	if err := Listen(h, runSocket, h.Run); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// Dir is a private folder that lasts as long as the host.
func (h *Host) Dir() string { return h.dir }

// Slots counts those of the peers that take tasks just now, and of the largest of them.
func (h *Host) Slots() (total, widest int) {
	view, _ := h.Client.Pool(h.ctx) // an errand reports a daemon that has gone
	for _, p := range view.Peers {
		if p.State == "" {
			total, widest = total+p.Slots, max(widest, p.Slots)
		}
	}
	return total, widest
}

// WarnOnce warns, unless it has done so on this topic.
func (h *Host) WarnOnce(topic, format string, args ...any) {
	if _, before := h.warned.LoadOrStore(topic, true); !before {
		h.Warn(format, args...)
	}
}

// Close ends the job. Whether a failed task matters is for the tool to say, so the only error of the job's that it returns is [jobs.ErrCancelled].
func (h *Host) Close() error {
	end := h.Client.Finish
	if h.ctx.Err() != nil {
		end = h.Client.Cancel
	}
	for _, listener := range h.listeners {
		listener.Close()
	}
	h.cancel()
	h.close()
	h.serving.Wait()
	if ctx := context.WithoutCancel(h.ctx); end(ctx, h.ID) != nil {
		_ = h.Client.Cancel(ctx, h.ID) // it has ended already, or the daemon has
	}
	if err := <-h.followed; errors.Is(err, jobs.ErrCancelled) {
		return errors.Join(err, os.RemoveAll(h.dir))
	}
	return os.RemoveAll(h.dir)
}
