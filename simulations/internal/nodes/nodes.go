// Package nodes runs a world on real nodes, over a simulated internet and in
// virtual time. Only the work inside a task is pretended.
package nodes

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/internal/testing/simnet"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/simulations/internal/outcome"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

const (
	maxPeers = 1000
	maxTasks = 100_000
	// maxBytes bounds the job's files, which are really written, a few times over.
	maxBytes     = 8 << 30
	startsAtOnce = 25
	// settleFor lets the first peers find each other and their relays before the job starts.
	settleFor = 10 * time.Second
	// progressEvery is in real time.
	progressEvery = 20 * time.Second
)

// host returns the test that virtual time needs, for a program that is not one.
// It never ends, since the testing package would then end the program.
var host = sync.OnceValue(func() *testing.T {
	testing.Init()
	_ = flag.CommandLine.Parse(nil) // keeps the program's arguments from the testing package
	started := make(chan *testing.T)
	go testing.Main(func(_, _ string) (bool, error) { return true, nil },
		[]testing.InternalTest{{Name: "simulation", F: func(t *testing.T) { started <- t; select {} }}}, nil, nil)
	return <-started
})

// pool is a world's nodes.
type pool struct {
	workload
	dir   string
	peers []*peer
	began time.Time
	// ctx ends with the job, or with the first trouble of the simulation itself.
	ctx  context.Context
	fail context.CancelCauseFunc

	mu     sync.Mutex
	state  outcome.Sample
	result outcome.Run
	runs   []*run
	// accounts has one for each task of each step.
	accounts [][]outcome.Account
}

// Check says why a world is beyond this engine, if it is.
func Check(w *scenario.World) error {
	size := 0.0
	for i, step := range w.Steps {
		for _, takes := range w.Times[i] {
			if size += float64(step.Input + step.Output); step.Checkpoint.Every > 0 {
				size += float64(step.Checkpoint.Size) * float64(1+takes/step.Checkpoint.Every)
			}
		}
	}
	switch {
	case len(w.Jobs) > 1 || w.Jobs[0].At > 0:
		return errors.New("real nodes run one job, from the start")
	case len(w.Peers)-1 > maxPeers || w.Tasks() > maxTasks || size > maxBytes:
		return fmt.Errorf("real nodes take at most %d peers, %d tasks and %s of files and checkpoints", maxPeers, maxTasks, units.FormatSize(maxBytes))
	case w.Workers != coordinator.MaxExecutors:
		return fmt.Errorf("on real nodes a job takes %d workers, and the scenario asks for %d", coordinator.MaxExecutors, w.Workers)
	case w.Bound() >= w.Limit:
		return errors.New("the peers are not on for long enough to do the work within the scenario's limit")
	}
	return nil
}

// Run runs a world's job to its end, or to the scenario's limit, and checks its results.
// It takes over the testing package, so a test must call it in a process of its own.
func Run(ctx context.Context, w *scenario.World, progress func(outcome.Sample)) (*outcome.Run, error) {
	dir, err := os.MkdirTemp("", "moyai-simulation-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	p := &pool{workload: newWorkload(w), dir: dir}
	for _, step := range w.Steps {
		p.accounts = append(p.accounts, make([]outcome.Account, step.Tasks))
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		synctest.Test(host(), func(*testing.T) { err = p.run(ctx.Err) })
	}()
	for {
		select {
		case <-ended:
			return &p.result, err
		case <-time.After(progressEvery):
			p.locked(func() { progress(p.state) })
		}
	}
}

// run polls for an interrupt, since waiting on a channel from outside would stop virtual time.
func (p *pool) run(interrupted func() error) error {
	net := simnet.New()
	defer net.Close()
	p.ctx, p.fail = context.WithCancelCause(context.Background())
	var running sync.WaitGroup
	defer func() {
		p.fail(nil)
		running.Wait()
		for _, peer := range p.peers {
			running.Go(func() { p.stop(peer, true) })
		}
		running.Wait()
	}()
	running.Go(func() {
		for sleep(p.ctx, time.Second) == nil {
			if err := interrupted(); err != nil {
				p.fail(err)
			}
		}
	})

	if err := p.gather(net); err != nil {
		return err
	}
	job, err := p.job(filepath.Join(p.dir, "job"))
	if err != nil {
		return err
	}
	p.began = time.Now()
	for _, peer := range p.peers[1:] {
		running.Go(func() { p.follow(peer) })
	}
	sampling, stopSampling := context.WithCancel(p.ctx)
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for ; sampling.Err() == nil; _ = sleep(sampling, time.Second) {
			if p.result.Due(time.Since(p.began)) {
				p.sample()
			}
		}
	})
	problem := p.submit(job)
	stopSampling()
	sampler.Wait()
	p.sample()
	if problem != nil {
		p.result.Problem = problem.Error()
	}
	return context.Cause(p.ctx)
}

// gather starts the peers that are on when the job begins.
func (p *pool) gather(net *simnet.Net) error {
	for i := range p.Peers {
		p.peers = append(p.peers, p.newPeer(net, i))
	}
	if err := p.start(p.peers[0]); err != nil {
		return err
	}
	// Many at once, since every simulated second costs real time.
	var starting errgroup.Group
	starting.SetLimit(startsAtOnce)
	for _, peer := range p.peers[1:] {
		if first, ok := peer.Sessions()(); ok && first.From == 0 && p.ctx.Err() == nil {
			starting.Go(func() error { return p.start(peer) })
		}
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	return sleep(p.ctx, settleFor)
}

func (p *pool) submit(job *jobs.Job) error {
	ctx, cancel := context.WithTimeout(p.ctx, p.Limit)
	defer cancel()
	submitter := p.peers[0].node
	submitted, err := submitter.Submit(ctx, job, jobs.Options{WaitForPeers: true})
	var report *jobs.Report
	if err == nil {
		report, err = submitter.Wait(ctx, submitted.ID, jobs.Watcher{Progress: p.noteProgress})
	}
	if report != nil {
		p.noteProgress(report.Steps)
		if i := slices.IndexFunc(report.Tasks, func(t jobs.TaskReport) bool { return t.State == jobs.Failed }); i >= 0 {
			return fmt.Errorf("a task failed: %s", report.Tasks[i].Error)
		}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New(outcome.PastLimit)
	case err != nil:
		return err
	}
	return p.check(job.Dir)
}

func (p *pool) noteProgress(steps []jobs.StepProgress) {
	p.locked(func() {
		p.state.Done = 0
		for _, step := range steps {
			p.state.Done += step.Done
		}
	})
}

func (p *pool) sample() {
	p.locked(func() {
		for _, peer := range p.peers {
			p.countBytes(peer)
		}
		for _, r := range p.runs {
			p.book(r)
		}
		p.state.At = time.Since(p.began)
		p.result.Record(p.state)
	})
}

func (p *pool) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
