package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moyai-net/moyai/internal/cli/parallel"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/jobs"
)

const (
	// A job keeps its inputs and its tasks' stdout until it ends. So it takes no more blocks once it has these, or
	// has had turnsInJob for each that may be under way, whichever is later, and the next goes to a new job.
	bytesInJob, blocksInJob, turnsInJob = 256 << 20, 2000, 8
	// mostWaiting bounds the blocks that are cut while another command has the home.
	mostWaiting = 100_000
	// patience is how long a home with no daemon is held while no input comes, and awaited while the input is held up.
	// The command that writes the input may need that same home.
	patience = 2 * time.Second
)

// feeder adds the blocks of an input to open jobs, no faster than their tasks end.
type feeder struct {
	*eachRun
	blocks chan block
	// ahead is how many blocks may wait in the channel.
	ahead atomic.Int64
	// taken and changed wake the reader and the adder.
	taken, changed chan struct{}
	atOnce, window int
	lastAdded      time.Time

	mu sync.Mutex
	// places has the blocks whose tasks have not ended, by their items, and unprinted counts those that wait for an earlier one.
	places            map[string]int
	added, unprinted  int
	failed, succeeded int
	printedBytes      int64
	// stopped ends the feeding, and halted says that --halt asked for that.
	stopped, halted bool
	err             error
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (r *eachRun) feed(ctx context.Context, read func(context.Context, func(block) error) error) (err error) {
	f := &feeder{eachRun: r, blocks: make(chan block, mostWaiting), taken: make(chan struct{}, 1), changed: make(chan struct{}, 1), places: map[string]int{}}
	f.ahead.Store(1)
	r.printer.Ordered, r.options.KeepOrder, r.options.Open = r.options.KeepOrder, false, true
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	var readErr error
	go func() {
		defer close(f.blocks)
		readErr = read(reading, func(b block) error {
			for f.blocks <- b; int64(len(f.blocks)) >= f.ahead.Load() && reading.Err() == nil; {
				select {
				case <-f.taken:
				case <-reading.Done():
				}
			}
			return reading.Err()
		})
	}()
	for first := range f.blocks {
		if f.stopped {
			continue
		}
		ended := f.runJob(ctx, first)
		err = cmp.Or(ended, err)
		if f.stopped = f.stopped || ended != nil && !onlyTasksFailed(ended); f.stopped {
			stopReading()
		}
		r.again = true
	}
	if f.stopped && ctx.Err() == nil {
		readErr = nil
	} else if r.syntax.Total == 0 && readErr == nil {
		r.env.Warn("%s", r.lacksItems)
	}
	if f.halted && ctx.Err() == nil && (errors.Is(err, jobs.ErrCancelled) || onlyTasksFailed(err)) {
		if err = nil; f.failed > 0 && f.halt.why != "success" {
			err = jobs.ErrTaskFailed
		}
	}
	return errors.Join(err, f.err, readErr)
}

// onlyTasksFailed is false if a job has more to complain of, such as results that could not be written.
func onlyTasksFailed(err error) bool {
	return errors.Is(err, jobs.ErrTaskFailed) && err.Error() == jobs.ErrTaskFailed.Error()
}

func (f *feeder) allowAhead(blocks int) {
	f.ahead.Store(int64(blocks))
	wake(f.taken)
}

// runJob runs blocks until the input ends or the job is full.
func (f *feeder) runJob(ctx context.Context, first block) (err error) {
	defer func() { err = errors.Join(err, f.disconnect()) }()
	wake(f.taken)
	if f.conn == nil {
		waiting := time.AfterFunc(patience, func() { f.allowAhead(mostWaiting) })
		f.conn, err = f.open(ctx)
		if waiting.Stop(); err != nil {
			return err
		}
	}
	if f.window, err = f.eachRun.atOnce(ctx, true); err != nil {
		return err
	}
	if f.atOnce = f.window; f.jobs == (jobsRule{}) && !f.plan.UsesSlot() && f.step.Delay == 0 {
		f.atOnce, f.window = 0, 2*f.window+2 // so that each slot's next block is on its way
	}
	f.window = min(f.window, blocksInJob)
	f.allowAhead(f.window)
	job, batch, err := f.take(ctx, first, f.window)
	if err != nil {
		return err
	}
	adding, stopAdding := context.WithCancel(ctx)
	var adder sync.WaitGroup
	defer f.printer.Flush()
	defer adder.Wait()
	defer stopAdding()
	f.intercept = func(conn *session.Session, id string, w *jobs.Watcher) {
		f.print(ctx, conn, id, w, f.find)
		print := w.Task
		w.Task = func(report jobs.TaskReport) {
			print(report)
			f.count(report)
		}
		adder.Go(func() {
			if err := f.add(adding, conn, id, *job, batch); err != nil && adding.Err() == nil {
				f.mu.Lock()
				f.err, f.stopped = err, true
				f.mu.Unlock()
				_ = conn.Cancel(adding, id)
			}
		})
	}
	return f.start(ctx, job)
}

// take makes a job of a block and those that wait behind it.
func (f *feeder) take(ctx context.Context, first block, room int) (job *jobs.Job, batch []block, err error) {
	if batch = []block{first}; f.step.Delay > 0 {
		select {
		case <-time.After(time.Until(f.lastAdded.Add(f.step.Delay))):
		case <-ctx.Done():
		}
		room, f.lastAdded = 1, time.Now()
	}
	for len(batch) < room && len(f.blocks) > 0 {
		batch = append(batch, <-f.blocks)
	}
	wake(f.taken)
	f.mu.Lock()
	defer f.mu.Unlock()
	var tasks []parallel.Task
	var files []string
	for _, b := range batch {
		f.added++
		f.places[strconv.Itoa(b.Number)] = f.added
		tasks, files = append(tasks, b.Task), append(files, b.file)
	}
	if job, err = f.jobOf(tasks, files, f.atOnce); err == nil {
		job.Steps[0].Keep, job.Steps[0].Delay = true, 0
	}
	return job, batch, err
}

func (f *feeder) find(item string, _ int) (int, parallel.Task) {
	f.mu.Lock()
	defer f.mu.Unlock()
	number, _ := strconv.Atoi(item)
	return f.places[item], parallel.Task{Number: number}
}

// count notes a task that has ended.
func (f *feeder) count(report jobs.TaskReport) {
	defer wake(f.changed)
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.places, report.Item)
	f.unprinted, f.printedBytes = f.printer.Waiting(), f.printedBytes+report.StdoutBytes+report.StderrBytes
	if report.State == jobs.Done {
		f.succeeded++
	} else {
		f.failed++
	}
	halt := f.halt.of(0)
	f.halted = f.halted || halt.Failed > 0 && f.failed >= halt.Failed || halt.Succeeded > 0 && f.succeeded >= halt.Succeeded ||
		halt.Ended > 0 && f.failed+f.succeeded >= halt.Ended
	// No peer can run the step, so the further blocks would fail too.
	unserved := report.State == jobs.Failed && report.Attempts == 0
	f.stopped = f.stopped || f.halted || unserved || f.printer.Err() != nil
}

// add feeds a job that has begun with a batch, and then lets it end.
func (f *feeder) add(ctx context.Context, conn *session.Session, id string, job jobs.Job, batch []block) error {
	var blocks int
	var bytes int64
	for {
		for _, b := range batch {
			blocks, bytes = blocks+1, bytes+b.size
			_ = os.Remove(b.file) // or with its folder
		}
		f.mu.Lock()
		running, stopped, halted := len(f.places), f.stopped, f.halted
		room := min(f.window-running, turnsInJob*f.window-f.unprinted)
		bytes, f.printedBytes, batch = bytes+f.printedBytes, 0, nil
		f.mu.Unlock()
		if halted && f.halt.now && running > 0 {
			return conn.Cancel(ctx, id)
		}
		if stopped || blocks >= blocksInJob || bytes >= bytesInJob && blocks >= turnsInJob*f.window {
			break
		}
		var next <-chan block
		var idle <-chan time.Time
		if room > 0 {
			next = f.blocks
		}
		if running == 0 && conn.ShortLived && f.local == 0 {
			idle = time.After(patience)
		}
		first, more := block{}, false
		select {
		case <-ctx.Done():
			return nil
		case <-f.changed:
			continue
		case <-idle:
		case first, more = <-next:
		}
		if !more {
			break
		}
		addition, taken, err := f.take(ctx, first, room)
		if err != nil {
			return err
		}
		job.Steps, job.Vars, batch = addition.Steps, addition.Vars, taken
		if err := conn.Add(ctx, id, &job); err != nil {
			return err
		}
	}
	return f.finish(ctx, conn, id)
}

// finish stays for a halt that the last tasks may reach.
func (f *feeder) finish(ctx context.Context, conn *session.Session, id string) error {
	err := conn.Finish(ctx, id)
	for err == nil && f.halt.now {
		select {
		case <-ctx.Done():
			return nil
		case <-f.changed:
		}
		f.mu.Lock()
		halted := f.halted && len(f.places) > 0
		f.mu.Unlock()
		if halted {
			return conn.Cancel(ctx, id)
		}
	}
	return err
}
