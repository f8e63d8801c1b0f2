package executor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/shirou/gopsutil/v4/disk"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/machine/sparse"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/internal/work/runner"
)

const (
	// diskMargin is how much of the disk a task must leave free.
	diskMargin = 1 << 30
	// headroom is the free space that cache makes for running tasks, before they
	// need it. It is more than they can write between two looks at the disk.
	headroom  = 1 << 30
	lookEvery = 100 * time.Millisecond
	// nearlyFull is the free space below which a write may have failed.
	nearlyFull = 1 << 20
	// measureEvery is the least time between two looks at a task's folder.
	measureEvery = 250 * time.Millisecond
	// unlimited stands for any amount, with room to add to it.
	unlimited = 1 << 60
)

// reserve sets room aside for the copies of a task's inputs, which must be here.
func (e *Executor) reserve(r *run) (err error) {
	r.copied = 0
	if len(r.spec.Inputs) > 0 && !r.direct {
		for entry := range e.filesOf(r) {
			r.copied = min(r.copied+e.config.Store.Space(entry), unlimited)
		}
	}
	for _, file := range r.resumed() {
		r.copied = min(r.copied+e.config.Store.Space(file.Entry), unlimited)
	}
	r.room, err = e.config.Store.Reserve(r.copied)
	return err
}

// leastSpace is a lower bound on the disk space that a task takes.
func leastSpace(r *run) int64 {
	var largest int64
	for _, input := range r.spec.Inputs {
		if input.Entry.Kind == blocks.File && !input.Inline() {
			largest = max(largest, input.Entry.Size)
		}
	}
	return largest + r.copied
}

// tooSmall is the failure of a task that has found no space, and would not on an empty disk either. Otherwise it is nil.
func (e *Executor) tooSmall(r *run, err error) *task.Failure {
	if !errors.Is(err, blocks.ErrNoSpace) {
		return nil
	}
	needed, seen := r.copied, cid.NewSet()
	for _, input := range r.spec.Inputs {
		if seen.Visit(input.Entry.CID) {
			needed = min(needed+min(input.Entry.Size, unlimited), unlimited)
		}
	}
	failure := &task.Failure{Fault: task.UnfitFault, TooSmall: true}
	if limit := e.config.Store.Usage().Limit; limit > 0 && needed > limit {
		failure.Reason = fmt.Sprintf("has too little disk: its max-disk is %s, for a task that needs at least %s", units.FormatSize(limit), units.FormatSize(needed))
	} else if usage, err := disk.Usage(e.config.Home); err == nil && usage.Total > 0 && uint64(needed) > usage.Total {
		failure.Reason = "has too little disk, for a task that needs at least " + units.FormatSize(needed)
	} else {
		return nil
	}
	return failure
}

func (r *run) releaseSpace() {
	r.inputs.Release()
	r.software.Release()
	if r.room != nil {
		r.room.Release()
	}
}

// freeDisk is what the last look at the disk found.
type freeDisk struct {
	mu    sync.Mutex
	asked time.Time
	free  int64
	// spare is what a task may write, once all cache has given way.
	spare int64
	// late counts the looks that found the disk full while there was cache to evict.
	late int
}

func (f *freeDisk) tight() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.asked.IsZero() && f.free < headroom
}

// nextLookIn is longer on a disk that no task could fill meanwhile.
func (f *freeDisk) nextLookIn() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return max(lookEvery, min(runner.TimeToWrite(f.free-headroom), time.Second))
}

// makeWay evicts cache until there is headroom beyond bytes that are about to be written.
func (e *Executor) makeWay(bytes int64) (spare int64, late int) {
	f, store := &e.disk, e.config.Store
	f.mu.Lock()
	defer f.mu.Unlock()
	// On a roomy disk, short tasks are spared the cost of asking the system.
	if time.Since(f.asked) < lookEvery/2 && f.free > bytes+2*headroom {
		return f.spare, f.late
	}
	f.asked, f.free, f.spare = time.Now(), unlimited, unlimited
	// Some network file systems give no figures.
	if usage, err := disk.Usage(e.config.Home); err == nil && usage.Total > 0 {
		stored := store.Usage()
		f.free = int64(usage.Free)
		f.spare = f.free + stored.Bytes - stored.Pinned
		f.spare -= min(diskMargin, int64(usage.Total/20), f.spare/2)
		if store.Evict(bytes+headroom-f.free) > 0 && f.free < nearlyFull {
			f.late++
		}
	}
	return f.spare, f.late
}

// diskAllowance is the most that a task that starts now may write. It is never 0, which would mean no limit.
func (e *Executor) diskAllowance() int64 {
	allowance, _ := e.makeWay(0)
	if usage := e.config.Store.Usage(); usage.Limit > 0 {
		allowance = min(allowance, usage.Limit-usage.Pinned-usage.Reserved)
	}
	return max(allowance, 1)
}

var errCacheInTheWay = errors.New("the disk filled up before this peer's cache had made way")

// guardDisk evicts cache to make way for a running task, and counts what the task
// writes against the store's limit, so that tasks cannot pass it between them.
// The context ends when there is no more room. stop takes the task's result, and
// fails if the task may have lacked space that cache took, which is no fault of its own.
func (e *Executor) guardDisk(ctx context.Context, r *run) (_ context.Context, stop func(runner.Result) error) {
	_, lateBefore := e.makeWay(0)
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	watch := time.AfterFunc(lookEvery, func() {
		defer close(done)
		var measuring sync.WaitGroup
		defer measuring.Wait()
		if e.config.Store.Usage().Limit > 0 {
			measuring.Go(func() { cancel(e.countWrites(ctx, r)) })
		}
		for e.makeWay(0); pause(ctx, e.disk.nextLookIn()); {
			e.makeWay(0)
		}
	})
	return ctx, func(result runner.Result) error {
		if cancel(nil); !watch.Stop() {
			<-done
		}
		_, late := e.makeWay(0)
		// A task that asks for much space at once is refused on a disk that never looks full.
		refused := result.Reason != "" && bytes.Contains(bytes.ToLower(result.Stderr), []byte("no space left on device"))
		if late == lateBefore && !refused {
			return nil
		}
		if freed := e.config.Store.Evict(unlimited) + RemoveCompiled(e.config.Home, 0); freed == 0 && late == lateBefore {
			return nil
		}
		return errCacheInTheWay
	}
}

// countWrites grows a task's room with its folder, until the context ends or there is no more.
// A saved stderr does not count, since no task may fail for that.
func (e *Executor) countWrites(ctx context.Context, r *run) error {
	for counted, gap := r.copied, measureEvery-lookEvery; pause(ctx, gap); {
		began := time.Now()
		if used := diskUsed(filepath.Dir(r.slot.dir), r.slot.commands.StderrFile()); used > counted {
			if r.room.Grow(used-counted) != nil {
				if err := e.growPastCheckpoints(r, used-counted); err != nil {
					return err
				}
			}
			counted = used
		}
		gap = max(measureEvery, 20*time.Since(began))
	}
	return nil
}

// pause reports false if the context ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// RemoveCompiled removes the compiled wasm modules in a home that are at least
// this old, and returns their size. A task that misses one compiles it again.
func RemoveCompiled(home string, age time.Duration) (freed int64) {
	_ = filepath.WalkDir(filepath.Join(home, "work", "runner", "wasm"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil && (age == 0 || time.Since(info.ModTime()) >= age) && os.Remove(path) == nil {
				freed += info.Size()
			}
		}
		return nil
	})
	return freed
}

func diskUsed(dir, except string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != except {
			if info, err := entry.Info(); err == nil {
				bytes += min(info.Size(), sparse.Share(info))
			}
		}
		return nil
	})
	return bytes
}
