package executor

import (
	"context"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/moyai-net/moyai/blocks"
)

const (
	// diskBlock is what common file systems round a file's size up to.
	diskBlock = 4 << 10
	// diskMargin is how much of the disk a task must leave free.
	diskMargin = 1 << 30
	// measureEvery is the least time between two looks at the disk, or at a task's folder.
	measureEvery = 250 * time.Millisecond
	// unlimited stands for any amount, with room to add to it.
	unlimited = 1 << 60
)

// reserve sets room aside for the copies of a task's inputs, which must be here.
func (e *Executor) reserve(r *run) (err error) {
	r.copied = 0
	if len(r.spec.Inputs) > 0 && !r.direct {
		bound := e.binder(r, writtenBy(r.spec))
		for entry := range e.filesOf(r) {
			if !bound(entry) {
				r.copied = min(r.copied+(entry.Size+diskBlock-1)/diskBlock*diskBlock, unlimited)
			}
		}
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

func (r *run) releaseSpace() {
	r.inputs.Release()
	if r.room != nil {
		r.room.Release()
	}
}

// freeDisk spares short tasks the cost of asking the system.
type freeDisk struct {
	mu    sync.Mutex
	asked time.Time
	bytes int64
}

func (f *freeDisk) in(dir string) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.asked) > measureEvery {
		f.asked, f.bytes = time.Now(), unlimited
		// Some network file systems give no figures.
		if usage, err := disk.Usage(dir); err == nil && usage.Total > 0 {
			f.bytes = int64(usage.Free - min(diskMargin, usage.Total/20, usage.Free/2))
		}
	}
	return f.bytes
}

// diskAllowance is the most that a task that starts now may write. It is never 0, which would mean no limit.
func (e *Executor) diskAllowance() int64 {
	allowance := e.disk.in(e.config.Home)
	if usage := e.config.Store.Usage(); usage.Limit > 0 {
		allowance = min(allowance, usage.Limit-usage.Pinned-usage.Reserved)
	}
	return max(allowance, 1)
}

// guardDisk counts what a running task writes against the store's limit, so
// that cached blocks make way and tasks cannot pass the limit between them.
// The context ends when there is no more room.
func (e *Executor) guardDisk(ctx context.Context, r *run) (_ context.Context, stop func()) {
	if e.config.Store.Usage().Limit == 0 {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	watch := time.AfterFunc(measureEvery, func() {
		defer close(done)
		for counted := r.copied; ctx.Err() == nil; {
			began := time.Now()
			if used := diskUsed(filepath.Dir(r.slot.dir)); used > counted {
				if err := r.room.Grow(used - counted); err != nil {
					cancel(err)
				}
				counted = used
			}
			select {
			case <-time.After(max(measureEvery, 20*time.Since(began))):
			case <-ctx.Done():
			}
		}
	})
	return ctx, func() {
		if cancel(nil); !watch.Stop() {
			<-done
		}
	}
}

func diskUsed(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}
