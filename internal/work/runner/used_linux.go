package runner

import (
	"strconv"
	"time"

	"github.com/moyai-net/moyai/internal/work/procfs"
)

// taskCPU is the time of all the helper's descendants, living or reaped, less that of its earlier tasks.
// A parent is read before its children, so one that is reaped meanwhile is missed, and never counted twice.
func (h *helper) taskCPU() time.Duration {
	const own, reaped, end = 11, 13, 15
	used := -time.Duration(h.reported.Load())
	add := func(pid, from int) {
		if stat := statFields(procfs.Dir(pid)); len(stat) >= end {
			for _, field := range stat[from:end] {
				ticks, _ := strconv.ParseInt(field, 10, 64)
				used += time.Duration(ticks) * clockTick
			}
		}
	}
	add(h.pid, reaped)
	procfs.EachDescendantOf(h.pid, func(pid int) { add(pid, own) })
	return max(used, 0)
}
