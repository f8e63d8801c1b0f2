package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Leftovers are the processes of a task that outlive a first process that
// succeeded. Some are finishing its outputs, as gzip is after `cmd > >(gzip > out)`,
// and some are daemons that would never end. Only what they do tells them apart.

const (
	// leftoverPeriod is the least time between two looks at leftovers.
	leftoverPeriod = 100 * time.Millisecond
	// idleGrace is how long leftovers live that do nothing at all.
	idleGrace = 1500 * time.Millisecond
	// pollGrace is how long they live if they do as little as a daemon that polls, or hold an output open.
	pollGrace = 10 * time.Second
	// A task with no timeout waits this long for leftovers that work, or as
	// long again as it ran. The second is for those that have an output open.
	workPatience, writePatience = time.Minute, time.Hour

	// Leftovers work if they pass either rate, by more than a clock tick or two.
	workCPUShare, workCPUSlack = 0.05, 20 * time.Millisecond
	workBytesPerSecond         = 64 << 10
)

// leftover is one process at one moment.
type leftover struct {
	pid, parent int
	argv        []string
	cpu         time.Duration
	// transferred is the bytes that it has read and written.
	transferred int64
	// runnable says that it is on a core, or waits for one or for the disk.
	runnable bool
	// writing are the files that it has open for writing, where the system tells.
	writing []os.FileInfo
}

// sighting is a task's leftovers and outputs at one moment.
type sighting struct {
	// at is on the task's clock, as are all times here.
	at        time.Duration
	processes []leftover
	outputs   outputFiles
	printed   int64
}

// vigil decides how long a task waits for its leftovers.
type vigil struct {
	// began is when the first process ended.
	began, timeout time.Duration
	last           *sighting
	// worked and stirred are when the leftovers last did much, and anything.
	worked, stirred time.Duration
	// cpu and transferred have been used since worked.
	cpu         time.Duration
	transferred int64
}

// ruling is how a vigil ended.
type ruling struct {
	// command is one of the leftovers.
	command string
	// problem is empty if they can be killed with no harm to the outputs.
	problem string
}

// see returns nil while the task is to wait.
func (v *vigil) see(now sighting) *ruling {
	last := v.last
	if v.last = &now; last == nil {
		v.worked, v.stirred = now.at, now.at
		return nil
	}
	if len(now.processes) == 0 {
		return nil
	}
	working := v.account(*last, now)
	// A look at many processes is no snapshot, and may miss the one that runs.
	runnable := slices.ContainsFunc(slices.Concat(last.processes, now.processes), func(p leftover) bool { return p.runnable })
	if runnable || betweenCommands(now.processes) {
		v.stirred = now.at
	}
	suspect, open := now.suspect()
	patience, state := workPatience, ""
	if open != "" {
		patience, state = writePatience, fmt.Sprintf(" with %.200q open for writing", open)
	}
	end := &ruling{command: suspect.command()}
	busy := working || runnable && now.at-v.worked >= pollGrace
	switch waited := now.at - v.began; {
	case v.timeout > 0 && now.at > v.timeout && (busy || open != ""):
		end.problem = fmt.Sprintf("%s at the timeout of %v", state, v.timeout)
	case v.timeout <= 0 && waited > max(patience, v.began) && busy:
		end.problem = fmt.Sprintf("%s %v after the command ended", state, waited.Round(time.Second))
	case runnable, now.at-v.worked < pollGrace && (open != "" || now.at-v.stirred < idleGrace):
		return nil
	default:
		end.problem = state
	}
	return end
}

// account notes what happened between two sightings, and reports whether it amounts to work.
func (v *vigil) account(last, now sighting) bool {
	before := make(map[int]leftover, len(last.processes))
	for _, p := range last.processes {
		before[p.pid] = p
	}
	for _, p := range now.processes {
		old, known := before[p.pid]
		v.cpu += max(p.cpu-old.cpu, 0)
		v.transferred += max(p.transferred-old.transferred, 0)
		if !known || p.cpu != old.cpu || p.transferred != old.transferred || len(now.processes) != len(before) {
			v.stirred = now.at
		}
	}
	seconds := (now.at - v.worked).Seconds()
	if now.printed == last.printed && now.outputs.equal(last.outputs) &&
		(v.cpu-workCPUSlack).Seconds() <= workCPUShare*seconds && float64(v.transferred) <= workBytesPerSecond*max(seconds, 1) {
		return false
	}
	v.worked, v.stirred, v.cpu, v.transferred = now.at, now.at, 0, 0
	return true
}

// betweenCommands reports whether a script is in a short sleep, and so has more to do.
func betweenCommands(processes []leftover) bool {
	return slices.ContainsFunc(processes, func(p leftover) bool {
		if len(p.argv) != 2 || filepath.Base(p.argv[0]) != "sleep" {
			return false
		}
		seconds, err := strconv.ParseFloat(strings.TrimSuffix(p.argv[1], "s"), 64)
		return err == nil && seconds < pollGrace.Seconds() &&
			slices.ContainsFunc(processes, func(parent leftover) bool { return parent.pid == p.parent })
	})
}

// suspect is a process that has an output open, with that output, or else the busiest.
// Children come after their parents and are preferred, since a subshell has the whole script as its name.
func (s sighting) suspect() (suspect leftover, open string) {
	for _, p := range slices.Backward(s.processes) {
		if open = s.outputs.find(p.writing); open != "" {
			return p, open
		}
		if suspect.pid == 0 || p.cpu > suspect.cpu+workCPUSlack {
			suspect = p
		}
	}
	return suspect, ""
}

func (p leftover) command() string {
	if len(p.argv) > 2 && slices.Contains(p.argv, "-c") {
		return p.argv[0]
	}
	return strings.Join(p.argv, " ")
}

func (v ruling) reason() string {
	return fmt.Sprintf("left %.80q still running in the background%s; add `wait` to the command, or end that process", v.command, v.problem)
}

// linger starts the vigil for a task whose first process has ended.
func (s *server) linger(task *running) {
	s.mu.Lock()
	defer s.mu.Unlock()
	task.vigil = &vigil{began: s.age(task), timeout: task.limits.Time}
}

// checkLeftovers kills them if the vigil is over.
func (s *server) checkLeftovers(task *running) {
	s.mu.Lock()
	began := time.Now()
	if s.current != task || task.vigil == nil || task.ruling != nil || !s.suspended.IsZero() || began.Before(task.nextLeftovers) {
		s.mu.Unlock()
		return
	}
	now := sighting{at: s.age(task), processes: task.process.leftovers()}
	s.mu.Unlock()
	now.outputs, now.printed = task.outputs.list(s.task), task.output.printed()
	task.nextLeftovers = began.Add(max(leftoverPeriod, min(10*time.Since(began), maxWatchGap)))

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == task && s.suspended.IsZero() {
		if task.ruling = task.vigil.see(now); task.ruling != nil {
			task.process.kill()
		}
	}
}

// judgeLeftovers completes the result of a task whose leftovers were killed.
func (s *server) judgeLeftovers(task *running, result *Result) {
	end, last := *task.ruling, task.vigil.last
	// One may have woken between the last look and its death.
	if end.problem == "" && (task.output.printed() != last.printed || !task.outputs.list(s.task).equal(last.outputs)) {
		end.problem = " and writing"
	}
	if end.problem != "" {
		result.Reason = end.reason()
		return
	}
	result.Abandoned = end.reason()
	task.output.remark(fmt.Sprintf("moyai: ended %.80q, which was left idle in the background\n", end.command))
}
