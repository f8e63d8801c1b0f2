package node

import (
	"context"
	"errors"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/inputs"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

func init() { registry.Of = func(n any) *registry.Registry { return n.(*Node).registry } }

// Submit stores a job's inputs and starts it. The job goes on when ctx ends,
// and [Node.Wait] writes its results. A mistake in it is a [*jobs.Error].
func (n *Node) Submit(ctx context.Context, job *jobs.Job, options jobs.Options) (jobs.Summary, error) {
	return n.registry.Submit(ctx, job, registry.Options{Options: options})
}

func (n *Node) gatherer(pin *blocks.Pin) inputs.Gatherer {
	return inputs.Gatherer{Store: n.store, Exchange: n.exchange, Pin: pin, Holders: n.findHolders}
}

// Wait follows a job to its end and writes its results. Here and below, a job
// is named by its ID, a prefix of that, or "last". A job that ends badly gives
// its report and an error: [jobs.ErrTaskFailed], [jobs.ErrNoPeer] or [jobs.ErrCancelled].
func (n *Node) Wait(ctx context.Context, job string, watcher jobs.Watcher) (*jobs.Report, error) {
	status, err := n.registry.Follow(ctx, job, registry.Following{Watcher: watcher, Deliver: true})
	if status == nil {
		return nil, err
	}
	report, unread := n.registry.Report(context.WithoutCancel(ctx), status)
	if unread != nil {
		err = errors.Join(err, unread)
	}
	return report, err
}

// Cancel ends a job on every peer. What has finished stays a result.
func (n *Node) Cancel(ctx context.Context, job string) error { return n.registry.Cancel(ctx, job) }

// Jobs lists the jobs that this peer has submitted, oldest first.
func (n *Node) Jobs(ctx context.Context) ([]jobs.Summary, error) { return n.registry.Jobs(ctx) }

// Report describes a job as it stands.
func (n *Node) Report(ctx context.Context, job string) (*jobs.Report, error) {
	status, err := n.registry.Status(ctx, job)
	if err != nil {
		return nil, err
	}
	return n.registry.Report(ctx, status)
}

// Why explains what each of a job's waiting tasks waits for.
func (n *Node) Why(ctx context.Context, job string) ([]jobs.Hold, error) {
	return n.registry.Why(ctx, job)
}

// Logs tells a watcher of the tasks of a job that have ended so far. With
// [jobs.Watcher.Output] it follows the job to its end, and writes no results.
func (n *Node) Logs(ctx context.Context, job string, watcher jobs.Watcher) error {
	return n.registry.Logs(ctx, job, watcher)
}
