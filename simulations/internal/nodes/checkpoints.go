package nodes

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/moyai-net/moyai/node"
)

// state is a task's checkpoint.
type state struct {
	Reached time.Duration
	// Filler follows from the task and from Reached, so that a checkpoint that is not the task's own is found out.
	Filler string
}

func (l workload) stateAt(step, item int, reached time.Duration) state {
	const leastFiller = 16
	frame := len(fmt.Sprintf(`{"Reached":%d,"Filler":""}`, reached))
	filler := make([]byte, max(int(l.Steps[step].Checkpoint.Size)-frame, leastFiller)/2)
	_, _ = io.ReadFull(noise(int64(len(filler)), fmt.Sprint("checkpoint", step, item, reached)), filler) // noise cannot fail
	return state{reached, hex.EncodeToString(filler)}
}

// load moves a run's start to its checkpoint, if it has one.
func (p *pool) load(ctx context.Context, r *run) error {
	var saved state
	found, err := node.LoadCheckpoint(ctx, &saved)
	if err != nil || !found {
		return err
	}
	if saved != p.stateAt(r.step, r.item, saved.Reached) {
		// Were it only the run that failed, the job would go on from an older one, and hide the fault.
		p.fail(fmt.Errorf("task %d of step %q was given a wrong checkpoint", r.item, p.Steps[r.step].Name))
	}
	r.from, r.booked = saved.Reached, saved.Reached
	p.locked(func() { p.result.Resumed++ })
	return nil
}

// waitSaving waits for a run's end. It saves on the way, and when it is told to stop.
func (p *pool) waitSaving(ctx context.Context, r *run, every time.Duration) error {
	for {
		stopped := sleep(ctx, min(every, r.left()))
		if stopped == nil && r.left() <= 0 {
			return nil
		}
		p.locked(func() { p.result.Saved++ })
		if err := errors.Join(stopped, node.SaveCheckpoint(ctx, p.stateAt(r.step, r.item, r.progress()))); err != nil {
			return err
		}
	}
}
