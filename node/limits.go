package node

import (
	"errors"

	"golang.org/x/time/rate"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/machine/availability"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/executor"
)

func init() { executor.Of = func(n any) *executor.Executor { return n.(*Node).executor } }

// SetLimits takes Slots, When, Hours, AllowSleep and the four Max fields from a config, and ignores the rest.
// Running tasks keep the cores, memory and disk that they started with; if When or Hours
// now object, they make way as they would at any other time. After an error nothing has changed.
func (n *Node) SetLimits(c Config) error {
	if min(int64(c.Slots), c.MaxMemory, c.MaxDisk, c.MaxUpload, c.MaxDownload) < 0 {
		return errors.New("a limit cannot be negative")
	}
	if err := availability.Check(c.When, c.Hours); err != nil {
		return err
	}
	n.limiting.Lock()
	defer n.limiting.Unlock()
	if n.closed.Load() {
		return ErrClosed
	}
	var tasks availability.Tasks
	if c.Slots > 0 {
		if err := n.executor.PrepareSlots(); err != nil {
			return err
		}
		n.score("", &task.Offer{})
		tasks = n.executor
	}
	n.rules.AllowSleep(c.AllowSleep)
	if err := n.rules.Change(c.When, c.Hours, tasks); err != nil {
		return err
	}
	setCap(n.upload, c.MaxUpload)
	setCap(n.download, c.MaxDownload)
	newDisk := c.MaxDisk != n.store.Usage().Limit
	if newDisk {
		defer n.executor.AfterRunning(n.store.SetMaxBytes(c.MaxDisk))
	}
	if slots, memory := n.executor.Limits(); newDisk || slots != c.Slots || memory != c.MaxMemory {
		n.executor.SetLimits(c.Slots, c.MaxMemory)
	}
	if n.cgroup != nil {
		if err := n.cgroup.SetMaxMemory(c.MaxMemory); err != nil {
			n.config.Logger.Warn("the tasks' cgroup keeps its old memory limit", "error", err)
		}
	}
	return n.advertiseFunctions()
}

// newCap is never nil, so that a flow with no limit can be given one.
func newCap(bytesPerSecond int64) *rate.Limiter {
	if limiter := blocks.NewCap(bytesPerSecond); limiter != nil {
		return limiter
	}
	return rate.NewLimiter(rate.Inf, 1<<30)
}

func setCap(limiter *rate.Limiter, bytesPerSecond int64) {
	like := newCap(bytesPerSecond)
	limiter.SetLimit(like.Limit())
	limiter.SetBurst(like.Burst())
}
