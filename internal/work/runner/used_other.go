//go:build !linux

package runner

import (
	"time"

	gopsutil "github.com/shirou/gopsutil/v4/process"
)

// taskCPU is the time of the helper's living descendants. These systems do not tell of those that have ended.
func (h *helper) taskCPU() (used time.Duration) {
	seen := map[int32]bool{}
	for queue := []*gopsutil.Process{{Pid: int32(h.pid)}}; len(queue) > 0; queue = queue[1:] {
		children, _ := queue[0].Children()
		for _, child := range children {
			if times, err := child.Times(); err == nil && !seen[child.Pid] {
				used += time.Duration((times.User + times.System) * float64(time.Second))
				seen[child.Pid], queue = true, append(queue, child)
			}
		}
	}
	return used
}
