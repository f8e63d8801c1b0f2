package control

import (
	"context"
	"errors"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/internal/api/web"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// method names a call, and makes both sides agree on its arguments and result.
type method[Args, Result any] string

type (
	none    struct{}
	jobArgs struct {
		Job     *jobs.Job    `cbor:"1,keyasint"`
		Options jobs.Options `cbor:"2,keyasint"`
	}
	getArgs struct {
		CID  cid.Cid `cbor:"1,keyasint"`
		Path string  `cbor:"2,keyasint"`
	}
)

const (
	callReady     method[none, none]                          = "ready"
	callStatus    method[none, node.Status]                   = "status"
	callPeers     method[none, []node.Peer]                   = "peers"
	callInvite    method[node.InviteOptions, node.Invitation] = "invite"
	callJoin      method[string, none]                        = "join"
	callRevoke    method[string, []node.Peer]                 = "revoke"
	callLeave     method[none, none]                          = "leave"
	callPause     method[time.Duration, none]                 = "pause"
	callResume    method[none, none]                          = "resume"
	callLog       method[int, []node.LogEntry]                = "log"
	callDoctor    method[none, []node.Finding]                = "doctor"
	callFunctions method[string, []node.Offered]              = "functions"
	callPut       method[string, cid.Cid]                     = "put"
	callUnpin     method[cid.Cid, none]                       = "unpin"
	callClean     method[none, int64]                         = "clean"
	callGet       method[getArgs, none]                       = "get"
	callPlan      method[jobArgs, node.Plan]                  = "plan"
	callSubmit    method[jobArgs, jobs.Summary]               = "submit"
	callWait      method[string, *jobs.Report]                = "wait"
	callCancel    method[string, none]                        = "cancel"
	callJobs      method[none, []jobs.Summary]                = "jobs"
	callReport    method[string, *jobs.Report]                = "report"
	callWhy       method[string, []jobs.Hold]                 = "why"
	callOpenPage  method[int, web.Links]                      = "page"
	callStop      method[none, none]                          = "stop"
	callLogs      method[string, none]                        = "logs"
)

// served is what a handler works with: the node, and the way to the caller's watcher.
type served struct {
	*node.Node
	watcher jobs.Watcher
	process
}

// process is what a daemon has beside its node. It is zero for a node in the caller's own.
type process struct {
	page *web.Server
	stop func()
}

type handler func(context.Context, served, cbor.RawMessage) (cbor.RawMessage, error)

func handle[A, R any](table map[string]handler, m method[A, R], run func(context.Context, served, A) (R, error)) {
	table[string(m)] = func(ctx context.Context, s served, raw cbor.RawMessage) (cbor.RawMessage, error) {
		args, err := wire.Unmarshal[A](raw)
		if err != nil {
			return nil, err
		}
		result, err := run(ctx, s, args)
		return wire.Marshal(result), err
	}
}

var handlers = func() map[string]handler {
	t := map[string]handler{}
	handle(t, callReady, func(ctx context.Context, s served, _ none) (none, error) {
		select {
		case <-s.Ready():
			return none{}, nil
		case <-ctx.Done():
			return none{}, ctx.Err()
		}
	})
	handle(t, callStatus, func(_ context.Context, s served, _ none) (node.Status, error) {
		return s.Status(), nil
	})
	handle(t, callPeers, func(_ context.Context, s served, _ none) ([]node.Peer, error) {
		return s.Peers(), nil
	})
	handle(t, callInvite, func(_ context.Context, s served, options node.InviteOptions) (node.Invitation, error) {
		return s.Invite(options)
	})
	handle(t, callJoin, func(ctx context.Context, s served, token string) (none, error) {
		return none{}, s.Join(ctx, token)
	})
	handle(t, callRevoke, func(ctx context.Context, s served, nameOrID string) ([]node.Peer, error) {
		return s.Revoke(ctx, nameOrID)
	})
	handle(t, callLeave, func(ctx context.Context, s served, _ none) (none, error) {
		return none{}, s.Leave(ctx)
	})
	handle(t, callPause, func(_ context.Context, s served, d time.Duration) (none, error) {
		return none{}, s.Pause(d)
	})
	handle(t, callResume, func(_ context.Context, s served, _ none) (none, error) {
		return none{}, s.Resume()
	})
	handle(t, callLog, func(_ context.Context, s served, limit int) ([]node.LogEntry, error) {
		return s.Log(limit)
	})
	handle(t, callDoctor, func(ctx context.Context, s served, _ none) ([]node.Finding, error) {
		return s.Doctor(ctx), ctx.Err()
	})
	handle(t, callFunctions, func(ctx context.Context, s served, name string) ([]node.Offered, error) {
		return s.Functions(ctx, name)
	})
	handle(t, callPut, func(ctx context.Context, s served, path string) (cid.Cid, error) {
		return s.Put(ctx, path)
	})
	handle(t, callUnpin, func(_ context.Context, s served, id cid.Cid) (none, error) {
		return none{}, s.Unpin(id)
	})
	handle(t, callClean, func(_ context.Context, s served, _ none) (int64, error) {
		return s.Clean(), nil
	})
	handle(t, callGet, func(ctx context.Context, s served, args getArgs) (none, error) {
		return none{}, s.Get(ctx, args.CID, args.Path)
	})
	handle(t, callPlan, func(ctx context.Context, s served, args jobArgs) (node.Plan, error) {
		return s.Plan(ctx, args.Job, args.Options)
	})
	handle(t, callSubmit, func(ctx context.Context, s served, args jobArgs) (jobs.Summary, error) {
		return s.Submit(ctx, args.Job, args.Options)
	})
	handle(t, callWait, func(ctx context.Context, s served, job string) (*jobs.Report, error) {
		return s.Wait(ctx, job, s.watcher)
	})
	handle(t, callCancel, func(ctx context.Context, s served, job string) (none, error) {
		return none{}, s.Cancel(ctx, job)
	})
	handle(t, callJobs, func(ctx context.Context, s served, _ none) ([]jobs.Summary, error) {
		return s.Jobs(ctx)
	})
	handle(t, callReport, func(ctx context.Context, s served, job string) (*jobs.Report, error) {
		return s.Report(ctx, job)
	})
	handle(t, callWhy, func(ctx context.Context, s served, job string) ([]jobs.Hold, error) {
		return s.Why(ctx, job)
	})
	handle(t, callOpenPage, func(_ context.Context, s served, port int) (web.Links, error) {
		if s.page == nil {
			return web.Links{}, errors.New("only a daemon serves the page")
		}
		return s.page.Open(port)
	})
	handle(t, callLogs, func(ctx context.Context, s served, job string) (none, error) {
		return none{}, s.Logs(ctx, job, s.watcher)
	})
	handle(t, callStop, func(_ context.Context, s served, _ none) (none, error) {
		if s.stop == nil {
			return none{}, ErrNoDaemon
		}
		s.stop()
		return none{}, nil
	})
	return t
}()
