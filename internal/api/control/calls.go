package control

import (
	"context"
	"time"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/internal/api/web"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func errorOf(_ none, err error) error { return err }

// Ready returns once the node has tried its known peers.
func (c *Client) Ready(ctx context.Context) error {
	return errorOf(callReady.call(ctx, c, none{}))
}

func (c *Client) Status(ctx context.Context) (node.Status, error) {
	return callStatus.call(ctx, c, none{})
}

func (c *Client) Peers(ctx context.Context) ([]node.Peer, error) {
	return callPeers.call(ctx, c, none{})
}

func (c *Client) Invite(ctx context.Context, options node.InviteOptions) (node.Invitation, error) {
	return callInvite.call(ctx, c, options)
}

func (c *Client) Join(ctx context.Context, token string) error {
	return errorOf(callJoin.call(ctx, c, token))
}

func (c *Client) Revoke(ctx context.Context, nameOrID string) (invitees []node.Peer, err error) {
	return callRevoke.call(ctx, c, nameOrID)
}

func (c *Client) Leave(ctx context.Context) error {
	return errorOf(callLeave.call(ctx, c, none{}))
}

func (c *Client) Pause(ctx context.Context, d time.Duration) error {
	return errorOf(callPause.call(ctx, c, d))
}

func (c *Client) Resume(ctx context.Context) error {
	return errorOf(callResume.call(ctx, c, none{}))
}

func (c *Client) Log(ctx context.Context, limit int) ([]node.LogEntry, error) {
	return callLog.call(ctx, c, limit)
}

func (c *Client) Doctor(ctx context.Context) ([]node.Finding, error) {
	return callDoctor.call(ctx, c, none{})
}

// OpenPage is [web.Server.Open].
func (c *Client) OpenPage(ctx context.Context, port int) (web.Links, error) {
	return callOpenPage.call(ctx, c, port)
}

func (c *Client) Functions(ctx context.Context, name string) ([]node.Offered, error) {
	return callFunctions.call(ctx, c, name)
}

func (c *Client) Put(ctx context.Context, path string) (cid.Cid, error) {
	return callPut.call(ctx, c, path)
}

func (c *Client) Unpin(ctx context.Context, id cid.Cid) error {
	return errorOf(callUnpin.call(ctx, c, id))
}

func (c *Client) Clean(ctx context.Context) (freed int64, err error) {
	return callClean.call(ctx, c, none{})
}

func (c *Client) Get(ctx context.Context, id cid.Cid, path string) error {
	return errorOf(callGet.call(ctx, c, getArgs{id, path}))
}

func (c *Client) Plan(ctx context.Context, job *jobs.Job, options jobs.Options) (node.Plan, error) {
	return callPlan.call(ctx, c, jobArgs{job, options})
}

func (c *Client) Submit(ctx context.Context, job *jobs.Job, options jobs.Options) (jobs.Summary, error) {
	return callSubmit.call(ctx, c, jobArgs{job, options})
}

// Wait tells the watcher only of tasks that failed or wrote to stderr, unless [Client.EveryTask] is set.
func (c *Client) Wait(ctx context.Context, job string, watcher jobs.Watcher) (*jobs.Report, error) {
	return callWait.watch(ctx, c, job, watcher)
}

func (c *Client) Cancel(ctx context.Context, job string) error {
	return errorOf(callCancel.call(ctx, c, job))
}

func (c *Client) Jobs(ctx context.Context) ([]jobs.Summary, error) {
	return callJobs.call(ctx, c, none{})
}

func (c *Client) Report(ctx context.Context, job string) (*jobs.Report, error) {
	return callReport.call(ctx, c, job)
}

func (c *Client) Why(ctx context.Context, job string) ([]jobs.Hold, error) {
	return callWhy.call(ctx, c, job)
}

// Logs tells the watcher of the same tasks as [Client.Wait].
func (c *Client) Logs(ctx context.Context, job string, watcher jobs.Watcher) error {
	return errorOf(callLogs.watch(ctx, c, job, watcher))
}

// Stop asks a daemon to leave gracefully, and does not wait until it has.
func (c *Client) Stop(ctx context.Context) error {
	return errorOf(callStop.call(ctx, c, none{}))
}
