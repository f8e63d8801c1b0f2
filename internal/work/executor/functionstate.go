package executor

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

const (
	// functionStatePath is the one file in a Go function's checkpoint.
	functionStatePath = ".moyai-state"
	// functionEvery is the least time between a Go function's checkpoints, unless its step says.
	functionEvery = 5 * time.Second
)

var errFunctionFiles = errors.New("a Go function cannot be frozen, so its files are not saved; it must call node.SaveCheckpoint")

// functionState is what a Go function has saved. Only the newest is sent on, so it may save as often as it likes.
type functionState struct {
	mu sync.Mutex
	// saver is nil until the function first saves or loads.
	saver *saver
	data  []byte
	// wall is how long the function had run when it saved data. It is 0 once that has been stored.
	wall time.Duration
	// next is the earliest time to store it, and timer runs until then.
	next  time.Time
	timer *time.Timer
	ended bool
}

// Save takes a Go function's state, which must not be changed afterwards.
func (in *Invocation) Save(data []byte) {
	f := &in.state
	f.mu.Lock()
	defer f.mu.Unlock()
	if in.startSaving(); f.ended {
		return
	}
	if f.data, f.wall = data, max(time.Since(in.run.began), 1); f.timer == nil {
		f.timer = time.AfterFunc(time.Until(f.next), in.storeState)
	}
}

// Load returns the state that the function last saved, in this run or an earlier one.
func (in *Invocation) Load() (data []byte, found bool, err error) {
	f := &in.state
	f.mu.Lock()
	defer f.mu.Unlock()
	if in.startSaving(); f.data != nil {
		return f.data, true, nil
	}
	files := in.run.resumed()
	at := slices.IndexFunc(files, func(file task.File) bool { return file.Entry.Path == functionStatePath })
	switch {
	case at < 0:
		return nil, false, nil
	case files[at].Inline():
		return files[at].Data, true, nil
	}
	data, err = in.executor.config.Store.ReadFile(files[at].Entry.CID)
	return data, err == nil, err
}

func (r *run) functionEvery() time.Duration {
	if c := r.spec.Checkpoint; c != nil {
		return max(c.Every, leastEvery)
	}
	return functionEvery
}

// startSaving makes the task one that gets time to save before it is given back. It needs in.state.mu.
func (in *Invocation) startSaving() {
	e, r, f := in.executor, in.run, &in.state
	if f.saver != nil || f.ended {
		return
	}
	f.next = r.began.Add(r.functionEvery())
	f.saver = r.newSaver(func() {
		if r.ctx.Err() != nil {
			return
		}
		r.cancel(r.saver.leaving)
		e.work.Go(func() {
			select {
			case <-r.saver.gone:
			case <-time.After(task.SaveWithin):
				in.endSaving(false)
			}
		})
	})
	e.mu.Lock()
	defer e.mu.Unlock()
	if !r.aborted {
		r.saver = f.saver
	}
}

func (in *Invocation) storeState() {
	e, r, f := in.executor, in.run, &in.state
	f.saver.storing.Lock()
	defer f.saver.storing.Unlock()
	f.mu.Lock()
	data, wall := f.data, f.wall
	f.wall, f.timer, f.next = 0, nil, time.Now().Add(r.functionEvery())
	f.mu.Unlock()
	if wall == 0 {
		return
	}
	if in.spawned.Load() {
		f.saver.leftOut = "spawned steps"
	} else if in.printed.Load() {
		f.saver.leftOut = "stdout"
	}
	e.complain(r, f.saver, e.save(r, f.saver, wall, func(pin *blocks.Pin) (_ []task.File, err error) {
		var file task.File
		if len(data) <= task.MaxInline {
			file = task.File{Entry: blocks.Entry{CID: blocks.Sum(data), Size: int64(len(data))}, Data: data}
		} else {
			file.Entry, err = e.config.Store.Put(context.Background(), pin, bytes.NewReader(data))
		}
		file.Entry.Path = functionStatePath
		return []task.File{file}, err
	}))
}

// endSaving sends on what a function that has not succeeded saved last, and gives its task back if it was told to stop.
func (in *Invocation) endSaving(succeeded bool) {
	e, r, f := in.executor, in.run, &in.state
	f.mu.Lock()
	if f.ended = true; f.timer != nil {
		f.timer.Stop()
	}
	if succeeded && r.ctx.Err() == nil {
		f.wall = 0
	}
	f.mu.Unlock()
	if f.saver == nil {
		return
	}
	in.storeState()
	e.mu.Lock()
	defer e.mu.Unlock()
	if f.saver.stop = nil; f.saver.leaving != nil {
		e.giveBack(f.saver.leaving, func(other *run) bool { return other == r })
	}
}
