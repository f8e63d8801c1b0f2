// Package coordinator runs one job: it calls for workers, drives the scheduler
// with what they report, writes the journal and collects the results.
//
// One goroutine owns all of a coordinator's state. Streams and transfers run
// on their own and post what they learn to it.
package coordinator

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/estimates"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/job/results"
	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/p2p/network"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

const tickEvery = 200 * time.Millisecond

// Services are the parts of a peer that its coordinators share.
type Services struct {
	Network    *network.Network
	Store      *blocks.Store
	Exchange   *blocks.Exchange
	Journal    *journal.Journal
	Logger     *slog.Logger
	Experience *estimates.Experience
	// FindFunction looks up what a spawned step calls.
	FindFunction func(ctx context.Context, name string, patient bool) (jobs.Function, error)
}

// Job is what to run.
type Job struct {
	ID        string
	CID       cid.Cid
	Submitter peer.ID
	Bundle    *planner.Bundle
	KeepAll   bool
	// Warrant is set on a keeper.
	Warrant *wire.Signed[task.Warrant]
	// Scorer is empty for the default.
	Scorer string
	// Continued is set if an earlier coordinator may have left tasks running.
	Continued bool
	// Patient waits even if no peer could ever run a step.
	Patient bool
	// Records are the job's own journal so far, and Earlier those of jobs to resume from, oldest first.
	Records, Earlier []journal.Record
	// Keepers may hold results that they collected while they coordinated.
	Keepers []peer.ID
	// Pin holds what is collected. It outlives the coordinator.
	Pin *blocks.Pin
	// Results holds the outputs that are for the submitter.
	Results *results.Collector
}

// Coordinator runs a job until it ends or [Coordinator.Stop] is called.
type Coordinator struct {
	Services
	job  Job
	self peer.ID
	feed *Feed

	ctx     context.Context
	cancel  context.CancelFunc
	events  chan func()
	viable  chan struct{}
	done    chan struct{}
	running sync.WaitGroup
	// transfers bounds the fetches that run at once.
	transfers chan struct{}

	began time.Time
	// graph is either plan or calls, and the other is nil.
	graph     graph
	plan      *planner.Plan
	calls     *planner.Plan
	scheduler *scheduler.Scheduler
	// first holds the first nodes back until there are offers to choose among, and a resumed job knows its workers' programs.
	first    []planner.Node
	tasks    []*taskState
	keys     keys
	receipts receipts
	workers  workers
	call     call
	spread   map[cid.Cid]*spread
	blobs    map[cid.Cid]scheduler.Blob
	steps    []*stepState
	// rows numbers the steps' names, which is what progress is counted by.
	rows map[string]int
	// verifies is set if any step is verified.
	verifies bool
	// fetching counts fetches that the scheduler does not know of.
	fetching int
	// learning counts the gates that wait for a function to be looked up.
	learning  int
	heartbeat time.Time
	stall     stall
	ending    *ending
}

// graph is what the plan of a job's steps and that of an open job's calls have in common.
type graph interface {
	Steps() []*jobs.Step
	Needs() []task.Need
	NeedOf(step int) int
	CostOf(step int) string
	Resolve(planner.ID) (task.Spec, []planner.ID, error)
	Check(planner.ID, []task.File) error
	Succeed(planner.ID, []task.File)
	Forget(planner.ID)
	Fate(id planner.ID, path string, keepAll bool) planner.Fate
}

// New takes over the plan of the job's bundle, and its first nodes.
func New(services Services, job Job, plan *planner.Plan, nodes []planner.Node) *Coordinator {
	c := newCoordinator(services, job)
	c.graph, c.plan, c.first = plan, plan, nodes
	c.addSteps()
	c.writeCall(job.Bundle.Job.Name)
	return c
}

func newCoordinator(services Services, job Job) *Coordinator {
	c := &Coordinator{
		Services: services, job: job, self: services.Network.Host().ID(), feed: newFeed(),
		events: make(chan func(), 256), viable: make(chan struct{}), done: make(chan struct{}),
		transfers: make(chan struct{}, 32), began: time.Now(),
		scheduler: scheduler.New(scheduler.Config{Lease: task.Lease, Seed: rand.Uint64(), Site: services.Network.Self().Site,
			ByScore: job.Scorer != "" && job.Scorer != "soonest"}),
		keys: newKeys(), receipts: newReceipts(job.Records, job.Earlier), workers: newWorkers(),
		spread: map[cid.Cid]*spread{}, blobs: map[cid.Cid]scheduler.Blob{}, rows: map[string]int{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Start begins to run the job.
func (c *Coordinator) Start() { go c.run() }

// Feed is where watchers follow the job.
func (c *Coordinator) Feed() *Feed { return c.feed }

// Viable is closed once every step has had a peer that can run it.
func (c *Coordinator) Viable() <-chan struct{} { return c.viable }

// Done is closed once the coordinator and all that it started have stopped.
func (c *Coordinator) Done() <-chan struct{} { return c.done }

// Cancel ends the job on every peer. What has finished stays a result.
func (c *Coordinator) Cancel() {
	c.post(func() { c.end(ending{state: jobs.Cancelled}) })
}

// Stop stops coordinating and waits. Unless the job has ended, its running
// tasks go on for the next coordinator to claim.
func (c *Coordinator) Stop() {
	c.post(c.cancel)
	<-c.done
}

// post has the owning goroutine call event, unless it has stopped.
func (c *Coordinator) post(event func()) bool {
	select {
	case c.events <- event:
		return true
	case <-c.ctx.Done():
		return false
	}
}

func (c *Coordinator) run() {
	defer close(c.done)
	defer c.running.Wait()
	defer c.feed.close()
	defer c.hangUp()
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()

	c.scheduler.Expect(true)
	if c.job.Continued {
		c.addFirstNodes()
	} else if !c.receipts.resuming() {
		defer time.AfterFunc(c.timeToChoose(), func() { c.post(c.addFirstNodes) }).Stop()
	}
	c.drain()
	c.tick()
	for c.ctx.Err() == nil {
		event := c.tick
		select {
		case event = <-c.events:
		case <-ticker.C:
		}
		c.scheduler.Advance(time.Since(c.began))
		event()
		c.drain()
	}
}

func (c *Coordinator) addFirstNodes() {
	if c.first != nil {
		c.Logger.Debug("choosing peers", "job", c.job.ID, "offers", len(c.workers.connected), "after", time.Since(c.began))
		c.addNodes(c.first)
		c.first = nil
	}
}

func (c *Coordinator) tick() {
	if c.ending != nil {
		return
	}
	if !c.Network.MaySubmit(c.self) {
		c.end(ending{state: jobs.Failed, reason: "this peer is no longer a member of the network"})
		return
	}
	c.renewLeases()
	c.scheduler.Tick()
	c.reviewCall()
	c.repeatCall()
	if c.plan != nil {
		c.publishProgress()
		c.peek()
	}
}

// drain carries out the scheduler's actions, and ends the job when none can follow.
func (c *Coordinator) drain() {
	for c.ending == nil {
		action, ok := c.scheduler.Next()
		if ok {
			c.act(action)
			continue
		}
		if c.calls != nil || c.first != nil || c.fetching > 0 || !c.scheduler.Finished() {
			return
		}
		if !c.wantLastResults() {
			c.end(ending{state: jobs.Done})
		}
	}
}

func (c *Coordinator) act(action scheduler.Action) {
	var t *taskState
	var w *worker
	if action.Task >= 0 {
		t = c.tasks[action.Task]
	}
	if action.Peer >= 0 {
		w = c.workers.byNumber[action.Peer]
	}
	switch action.Kind {
	case scheduler.Prepare:
		c.prepare(t)
	case scheduler.Assign:
		c.assign(t, w)
	case scheduler.Recall:
		w.send(task.Down{Recall: []task.Key{t.key}})
	case scheduler.Cancel:
		w.send(task.Down{Cancel: []task.Key{t.key}})
	case scheduler.Release:
		w.send(task.Down{Release: []task.Key{t.key}})
	case scheduler.Accept:
		c.accept(t, w)
	case scheduler.Fail:
		c.fail(t, action.Cause)
	case scheduler.Skip:
		c.report(t)
	case scheduler.Void:
		c.void(t, action.Cause)
	case scheduler.Copy:
		c.copy(t, w)
	case scheduler.Collect:
		c.collect(t)
	case scheduler.Expel:
		c.feed.notice(w.name + " fell silent; its tasks go to other peers")
		w.disconnect()
	case scheduler.Dismiss:
		w.send(task.Down{End: true})
	case scheduler.Bench:
		c.noteBench(w, action.Cause)
	case scheduler.Tell:
		c.tellReaders(t)
	}
}
