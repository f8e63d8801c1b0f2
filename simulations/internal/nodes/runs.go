package nodes

import (
	"context"
	"slices"
	"time"
)

// run is one task on one peer. Its points in the task are times at speed 1.
type run struct {
	step, item  int
	speed       float64
	from, takes time.Duration
	began       time.Time
	// booked is how far into the task its account knows it to be. It needs the pool's lock.
	booked time.Duration
}

func (r *run) progress() time.Duration {
	return min(r.from+time.Duration(float64(time.Since(r.began))*r.speed), r.takes)
}

// left is by the clock.
func (r *run) left() time.Duration {
	return time.Duration(float64(r.takes-r.from)/r.speed) - time.Since(r.began)
}

// spend waits for as long as a task takes on a peer.
func (p *pool) spend(ctx context.Context, peer *peer, step, item int) error {
	r := &run{step: step, item: item, speed: peer.Speed, takes: p.Times[step][item], began: time.Now()}
	every := p.Steps[step].Checkpoint.Every
	if every > 0 {
		if err := p.load(ctx, r); err != nil {
			return err
		}
	}
	p.locked(func() {
		p.runs = append(p.runs, r)
		p.state.Running++
		p.result.Started++
	})
	defer p.locked(func() {
		p.runs = slices.DeleteFunc(p.runs, func(other *run) bool { return other == r })
		p.state.Running--
		p.book(r)
	})
	if every > 0 {
		return p.waitSaving(ctx, r, every)
	}
	return sleep(ctx, r.left())
}

func (p *pool) book(r *run) {
	reached := r.progress()
	p.accounts[r.step][r.item].Book(&p.state.Work, &p.Steps[r.step], r.booked, reached)
	r.booked = reached
}
