package registry

import (
	"context"
	"errors"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/job/results"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	// openFor is how long an open job keeps its workers with no call under way.
	openFor = 30 * time.Second
	// An open job remembers its calls and pins their results. At maxOpenWeight,
	// which counts callWeight for each call, further calls go to a new one.
	maxOpenWeight, callWeight = 256 << 20, 8 << 10
)

// openJob takes a program's calls. Docket.mu guards it.
type openJob struct {
	coordinator *coordinator.Coordinator
	weight      int64
	batches     map[*batch]struct{}
	// idle is set off when the last batch is done.
	idle *time.Timer
}

// Caller hears of a batch of calls. Its functions must not block.
type Caller struct {
	// Ended is called at most once for each call.
	Ended func(call int, answer coordinator.Answer)
	// Over is called once, last: with nil if every call has ended, and else with
	// the reason. The outputs stay in the store until done is called.
	Over func(reason error, done func())
}

type batch struct {
	coordinator.Batch
	Caller
	d      *Docket
	job    *openJob
	ctx    context.Context
	disarm func() bool
	// These belong to the coordinator's goroutine, and when that has stopped to the job's.
	ended []bool
	left  int
}

// Call runs calls in the open job. When ctx ends, so do those that are under way.
func (d *Docket) Call(ctx context.Context, calls []planner.Call, caller Caller) error {
	b := &batch{Caller: caller, d: d, ctx: ctx, ended: make([]bool, len(calls)), left: len(calls)}
	b.Batch = coordinator.Batch{Calls: calls, Ended: b.hear}
	added := make(chan struct{})
	defer close(added)
	b.disarm = context.AfterFunc(ctx, func() {
		if <-added; b.job != nil {
			b.job.coordinator.Withdraw(&b.Batch)
		}
	})
	first, err := d.place(b)
	if err != nil {
		b.disarm()
	} else if !first {
		b.job.coordinator.Add(&b.Batch)
	}
	return err
}

// place finds or starts the job for a batch, and reports whether it has started with that batch.
func (d *Docket) place(b *batch) (first bool, err error) {
	if err := d.checkRole(); err != nil {
		return false, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return false, ErrClosed
	}
	if first = d.taking == nil || d.taking.weight >= maxOpenWeight; first {
		if err := d.startOpenJob(b); err != nil {
			return false, err
		}
	}
	b.job = d.taking
	b.job.batches[b] = struct{}{}
	b.job.weight += int64(len(b.Calls)) * callWeight
	return first, nil
}

// startOpenJob needs d.mu.
func (d *Docket) startOpenJob(first *batch) error {
	id, pin := newID(), d.Store.NewPin()
	signed, err := wire.Sign(d.Key, charter{ID: id})
	if err != nil {
		return err
	}
	job := coordinator.Job{ID: id, CID: blocks.Sum(wire.Marshal(signed)), Submitter: d.self, Pin: pin,
		Results: results.Folder{Store: d.Store}.Collect(d.Exchange, pin, d.Home)}
	o := &openJob{coordinator: coordinator.NewOpen(d.Services, job, &first.Batch), batches: map[*batch]struct{}{}, idle: time.NewTimer(openFor)}
	d.open[id], d.taking = o, o
	d.running.Go(func() {
		defer pin.Release()
		d.tendOpenJob(id, o)
	})
	return nil
}

func (d *Docket) tendOpenJob(id string, o *openJob) {
	c := o.coordinator
	var left []*batch
	// retire keeps further batches away.
	retire := func(ifIdle bool) bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		if ifIdle && len(o.batches) > 0 {
			return false
		}
		if d.taking == o {
			d.taking = nil
		}
		delete(d.open, id)
		for b := range o.batches {
			left = append(left, b)
		}
		return true
	}
	d.mu.Lock() // until the first batch is in place
	c.Start()
	d.mu.Unlock()
	for retired := false; !retired; {
		select {
		case <-o.idle.C:
			retired = retire(true)
		case <-c.Done():
			retired = retire(false)
		case <-d.ctx.Done():
			retired = retire(false)
		}
	}
	c.Cancel()
	<-c.Done()
	reason := ErrClosed
	if outcome := c.Feed().Outcome(); outcome.Reason != "" {
		reason = errors.New(outcome.Reason)
	}
	for _, b := range left {
		if b.left > 0 {
			b.finish(reason)
		}
	}
}

func (b *batch) hear(call int, answer coordinator.Answer) {
	if b.left > 0 && b.ctx.Err() != nil {
		b.left = 0
		b.Over(context.Cause(b.ctx), b.done) // it stays armed, to withdraw the other calls
	}
	if b.left == 0 || b.ended[call] {
		return
	}
	var weight int64
	for _, arg := range b.Calls[call].Args {
		for _, output := range answer.Outputs {
			if arg.Wanted && arg.Path == output.Entry.Path {
				weight += output.Entry.Size
			}
		}
	}
	if weight > callWeight {
		b.d.mu.Lock()
		b.job.weight += weight
		b.d.mu.Unlock()
	}
	b.ended[call] = true
	b.Caller.Ended(call, answer)
	if b.left--; b.left == 0 {
		b.finish(nil)
	}
}

func (b *batch) finish(reason error) {
	b.disarm()
	b.Over(reason, b.done)
}

func (b *batch) done() {
	b.d.mu.Lock()
	defer b.d.mu.Unlock()
	o := b.job
	if delete(o.batches, b); len(o.batches) > 0 {
		return
	}
	if o.weight < maxOpenWeight {
		o.idle.Reset(openFor)
	} else {
		o.idle.Reset(0)
	}
}

func (d *Docket) openLeaders() map[string]*coordinator.Coordinator {
	d.mu.Lock()
	defer d.mu.Unlock()
	leaders := map[string]*coordinator.Coordinator{}
	for id, o := range d.open {
		leaders[id] = o.coordinator
	}
	return leaders
}
