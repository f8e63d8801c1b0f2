package node

import (
	"context"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/inputs"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/jobs"
)

// Submit stores a job's inputs and starts it. The job goes on when ctx ends,
// and [Node.Wait] writes its results. A mistake in it is a [*jobs.Error].
func (n *Node) Submit(ctx context.Context, job *jobs.Job, options jobs.Options) (jobs.Summary, error) {
	return n.docket.Submit(ctx, job, options, func(pin *blocks.Pin) planner.Sources {
		gather := n.gatherer(pin)
		return planner.Sources{Import: gather.Import, Fetch: gather.Fetch,
			Function: func(ctx context.Context, name string) (jobs.Function, error) {
				return n.interfaceOf(ctx, name, options.WaitForPeers)
			}}
	})
}

func (n *Node) gatherer(pin *blocks.Pin) inputs.Gatherer {
	return inputs.Gatherer{Store: n.store, Exchange: n.exchange, Pin: pin, Holders: n.findHolders}
}

// Wait follows a job to its end and writes its results. Here and below, a job
// is named by its ID, a prefix of that, or "last". A job that ends badly gives
// its report and an error: [jobs.ErrTaskFailed], [jobs.ErrNoPeer] or [jobs.ErrCancelled].
func (n *Node) Wait(ctx context.Context, job string, watcher jobs.Watcher) (*jobs.Report, error) {
	return n.docket.Wait(ctx, job, watcher)
}

// Cancel ends a job on every peer. What has finished stays a result.
func (n *Node) Cancel(ctx context.Context, job string) error { return n.docket.Cancel(ctx, job) }

// Jobs lists the jobs that this peer has submitted, oldest first.
func (n *Node) Jobs(ctx context.Context) ([]jobs.Summary, error) { return n.docket.Jobs(ctx) }

// Report describes a job as it stands.
func (n *Node) Report(ctx context.Context, job string) (*jobs.Report, error) {
	return n.docket.Report(ctx, job)
}

// Why explains what each of a job's waiting tasks waits for.
func (n *Node) Why(ctx context.Context, job string) ([]jobs.Hold, error) {
	return n.docket.Why(ctx, job)
}

// Logs tells a watcher of the tasks of a job that have ended so far. With
// [jobs.Watcher.Output] it follows the job to its end, and writes no results.
func (n *Node) Logs(ctx context.Context, job string, watcher jobs.Watcher) error {
	return n.docket.Logs(ctx, job, watcher)
}
