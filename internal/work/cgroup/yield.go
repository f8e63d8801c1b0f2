package cgroup

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A weight counts only against the cgroups beside it. A program in a login session (ssh, a
// console, Xfce, sway) is further off: it shares the CPU evenly with all of the user's services
// together, whatever their weights. So while such programs are busy, tasks get a quota too.

const (
	// lookPeriod is how often the quota is worked out.
	lookPeriod = 250 * time.Millisecond
	// quotaPeriod is the time in which the kernel lets tasks use up a quota, and leastQuota the least that it takes.
	quotaPeriod, leastQuota = 200 * time.Millisecond, time.Millisecond
	// quiet is the use of cores by others that is too little to act on, and the least change that is.
	quiet = 0.1
	// headroom leaves others more than they have used, since tasks may have kept them from more.
	headroom = 1.25
	// clockTick is the unit of the times in /proc/stat.
	clockTick = 10 * time.Millisecond
)

// usage is the CPU time that has been used up to some moment.
type usage struct {
	at    time.Time
	cores int
	// unused is what no process had. Unlike the busy times, which are sampled, the kernel measures idle time exactly.
	unused time.Duration
	// niced is what programs with a lowered priority spent outside the kernel.
	niced time.Duration
	// near is that of the cgroups against which the tasks' weight counts, with their own.
	near time.Duration
	// tasks is their part of niced.
	tasks time.Duration
}

// quota returns the cores that tasks may use from now on, or all if they need no quota.
// Others that have lowered their priority, such as another user's tasks, get no preference.
func quota(before, now usage) float64 {
	othersNiced := max(0, now.niced-before.niced-(now.tasks-before.tasks))
	explained := now.unused - before.unused + now.near - before.near + othersNiced
	others := float64(now.cores) - explained.Seconds()/now.at.Sub(before.at).Seconds()
	if others < quiet {
		return float64(now.cores)
	}
	return max(0, float64(now.cores)-headroom*others)
}

// startYielding keeps the quota up to date until stop is called, which lifts it.
func (t *Tree) startYielding() (stop func()) {
	stopped := make(chan struct{})
	var yielding sync.WaitGroup
	yielding.Go(func() {
		defer t.setQuota(0, false)
		ticker := time.NewTicker(lookPeriod)
		defer ticker.Stop()
		before := t.usage()
		for allowed := float64(before.cores); ; {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			now := t.usage()
			if now.at.Sub(before.at) < lookPeriod/2 {
				continue // a tick that was overdue, and too short a time to measure
			}
			next, all := quota(before, now), float64(now.cores)
			// Each change hands tasks a fresh quota, so small ones are left out.
			if next != allowed && (next == 0 || next == all || max(next-allowed, allowed-next) > quiet) {
				t.setQuota(next, next < all)
				allowed = next
			}
			before = now
		}
	})
	return func() {
		close(stopped)
		yielding.Wait()
	}
}

// setQuota does what it can: a kernel may have been built without quotas.
func (t *Tree) setQuota(cores float64, limited bool) {
	value := "max"
	if limited {
		value = strconv.FormatInt(max(time.Duration(cores*float64(quotaPeriod)), leastQuota).Microseconds(), 10)
	}
	_ = write(t.tasks, "cpu.max", fmt.Sprint(value, " ", quotaPeriod.Microseconds()))
}

func (t *Tree) usage() usage {
	near := t.top
	if t.weighsLeast() {
		near = filepath.Dir(t.top)
	}
	u := usage{at: time.Now(), near: cpuTime(near, "usage_usec"), tasks: cpuTime(t.tasks, "user_usec")}
	for line := range strings.Lines(read("/proc", "stat")) {
		if !strings.HasPrefix(line, "cpu") {
			break
		}
		var user, nice, system, idle, waiting, irq, softIRQ, stolen time.Duration
		if !strings.HasPrefix(line, "cpu ") {
			u.cores++
		} else if _, err := fmt.Sscan(line[len("cpu"):], &user, &nice, &system, &idle, &waiting, &irq, &softIRQ, &stolen); err == nil {
			u.unused, u.niced = (idle+waiting+irq+softIRQ+stolen)*clockTick, nice*clockTick
		}
	}
	return u
}
