// Package sensor reads the state of this machine, in the way of each system.
// A sensor that the machine lacks answers with an error.
package sensor

import (
	"errors"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
)

// CPUTimes are running totals over all cores.
type CPUTimes struct {
	Total, Busy time.Duration
	// Background is the part of Busy that the system knows to be of low priority.
	Background time.Duration
}

// CPU returns how the machine has spent its time since it started.
func CPU() (CPUTimes, error) {
	all, err := cpu.Times(false)
	if err != nil {
		return CPUTimes{}, err
	}
	if len(all) == 0 {
		return CPUTimes{}, errors.New("the system gives no CPU times")
	}
	t := all[0]
	// Interrupts are left out, since a task's transfers cause them as much as anything.
	busy := t.User + t.Nice + t.System
	return CPUTimes{
		Total:      seconds(busy + t.Idle + t.Iowait + t.Irq + t.Softirq + t.Steal),
		Busy:       seconds(busy),
		Background: seconds(t.Nice),
	}, nil
}

// seconds wraps round after 292 years of core time, which keeps differences right.
func seconds(s float64) time.Duration {
	return time.Duration(s*1e3) * time.Millisecond
}
