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
	// leftoverPeriod is the least time between two snapshots.
	leftoverPeriod = 100 * time.Millisecond
	// idleGrace is how long leftovers live that do nothing at all.
	idleGrace = 1500 * time.Millisecond
	// pollGrace is how long they live if they do as little as a daemon that polls, or hold an output open.
	pollGrace = 10 * time.Second
	// A task with no timeout waits maxWorkWait for busy leftovers, or maxWriteWait if they
	// have an output open. One that ran for longer than that waits as long as it ran.
	maxWorkWait, maxWriteWait = time.Minute, time.Hour

	// Leftovers count as working if they pass either rate, by more than a clock tick or two.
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

// snapshot is a task's leftovers and outputs at one moment.
type snapshot struct {
	// at is on the task's clock, as are all times here.
	at        time.Duration
	processes []leftover
	outputs   outputFiles
	printed   int64
}

// leftoverWait decides how long a task waits for its leftovers.
type leftoverWait struct {
	// began is when the first process ended.
	began, timeout time.Duration
	last           *snapshot
	// lastWork is when the leftovers last passed a rate of work, and lastActive when they last did anything.
	lastWork, lastActive time.Duration
	// cpu and transferred have been used since lastWork.
	cpu         time.Duration
	transferred int64
}

// decision says that the leftovers are to be killed, and whether that fails the task.
type decision struct {
	// command is one of the leftovers.
	command string
	// problem is empty if they can be killed with no harm to the outputs.
	problem string
}

// decide takes the next snapshot, and returns nil while the task is to go on waiting.
func (w *leftoverWait) decide(now snapshot) *decision {
	last := w.last
	if w.last = &now; last == nil {
		w.lastWork, w.lastActive = now.at, now.at
		return nil
	}
	if len(now.processes) == 0 {
		return nil
	}
	working := w.account(*last, now)
	// The processes are not all read at the same instant, so one snapshot may miss the one that runs.
	runnable := slices.ContainsFunc(slices.Concat(last.processes, now.processes), func(p leftover) bool { return p.runnable })
	if runnable || betweenCommands(now.processes) {
		w.lastActive = now.at
	}
	suspect, open := now.suspect()
	maxWait, state := maxWorkWait, ""
	if open != "" {
		maxWait, state = maxWriteWait, fmt.Sprintf(" with %.200q open for writing", open)
	}
	end := &decision{command: suspect.command()}
	busy := working || runnable && now.at-w.lastWork >= pollGrace
	switch waited := now.at - w.began; {
	case w.timeout > 0 && now.at > w.timeout && (busy || open != ""):
		end.problem = fmt.Sprintf("%s at the timeout of %v", state, w.timeout)
	case w.timeout <= 0 && waited > max(maxWait, w.began) && busy:
		end.problem = fmt.Sprintf("%s %v after the command ended", state, waited.Round(time.Second))
	case runnable, now.at-w.lastWork < pollGrace && (open != "" || now.at-w.lastActive < idleGrace):
		return nil
	default:
		end.problem = state
	}
	return end
}

// account notes what happened between two snapshots, and reports whether it amounts to work.
func (w *leftoverWait) account(last, now snapshot) bool {
	before := make(map[int]leftover, len(last.processes))
	for _, p := range last.processes {
		before[p.pid] = p
	}
	for _, p := range now.processes {
		old, known := before[p.pid]
		w.cpu += max(p.cpu-old.cpu, 0)
		w.transferred += max(p.transferred-old.transferred, 0)
		if !known || p.cpu != old.cpu || p.transferred != old.transferred || len(now.processes) != len(before) {
			w.lastActive = now.at
		}
	}
	seconds := (now.at - w.lastWork).Seconds()
	if now.printed == last.printed && now.outputs.equal(last.outputs) &&
		(w.cpu-workCPUSlack).Seconds() <= workCPUShare*seconds && float64(w.transferred) <= workBytesPerSecond*max(seconds, 1) {
		return false
	}
	w.lastWork, w.lastActive, w.cpu, w.transferred = now.at, now.at, 0, 0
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
func (s snapshot) suspect() (suspect leftover, open string) {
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

func (d decision) reason() string {
	return fmt.Sprintf("left %.80q still running in the background%s; add `wait` to the command, or end that process", d.command, d.problem)
}

// linger reports whether to wait for the leftovers of a task whose first process has ended, and starts to.
func (s *server) linger(task *running, succeeded bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if succeeded {
		task.leftovers = &leftoverWait{began: s.age(task), timeout: task.limits.Time}
	}
	return succeeded || task.signalled()
}

// checkLeftovers kills them if they are not to be waited for any longer.
func (s *server) checkLeftovers(task *running) {
	s.mu.Lock()
	began := time.Now()
	if s.current != task || task.leftovers == nil || task.decision != nil || task.signalled() || !s.suspended.IsZero() || began.Before(task.nextLeftovers) {
		s.mu.Unlock()
		return
	}
	now := snapshot{at: s.age(task), processes: task.process.leftovers()}
	s.mu.Unlock()
	now.outputs = task.outputs.list(s.task)
	var known bool
	if now.printed, known = task.output.printed(); !known {
		return // they are printing, or wait for a slow reader
	}
	task.nextLeftovers = began.Add(max(leftoverPeriod, min(10*time.Since(began), maxWatchGap)))

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == task && s.suspended.IsZero() {
		if task.decision = task.leftovers.decide(now); task.decision != nil {
			task.process.kill()
		}
	}
}

// judgeLeftovers completes the result of a task whose leftovers were killed.
func (s *server) judgeLeftovers(task *running, result *Result) {
	end, last := *task.decision, task.leftovers.last
	// One may have woken between the last snapshot and being killed.
	if printed, known := task.output.printed(); end.problem == "" && (known && printed != last.printed || !task.outputs.list(s.task).equal(last.outputs)) {
		end.problem = " and writing"
	}
	if end.problem != "" {
		result.Reason = end.reason()
		return
	}
	result.Abandoned = end.reason()
	task.output.remark(fmt.Sprintf("moyai: ended %.80q, which was left idle in the background\n", end.command))
}
