package runner

import (
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/moyai-net/moyai/internal/machine/sparse"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

const (
	// watchPeriod is how often a running task is held against its limits. A
	// task that ends sooner, and well, costs no measurement.
	watchPeriod = 50 * time.Millisecond
	// watchShare bounds the watchdog's work to one part in so many of the time.
	watchShare = 100
	// maxWatchGap bounds how long a costly measurement puts off the next.
	maxWatchGap = 2 * time.Second
	// fastestWrite is more bytes than a task can write in a second.
	fastestWrite = 20 << 30
	// programSize is about what a small program has resident of its own code and libraries.
	programSize = 16 << 20
	// entrySize is what a file costs at the least, so that empty ones count too.
	entrySize = 256
)

// running is a task that has started. [server.mu] guards it.
type running struct {
	limits  Limits
	outputs Outputs
	process *process
	output  *output
	// saver is nil unless the task has restart state.
	saver *saver
	// since is the start, moved on by each suspension.
	since  time.Time
	passed Limit
	// leftovers is set once only those run, and decision once they are to be killed.
	leftovers *leftoverWait
	decision  *decision
	// peak is the most memory that the watchdog has seen it use, and mapped the most of [usage.mapped].
	peak, mapped int64
	// largest is the most of [usage.largest].
	largest int64
	// These belong to the watchdog.
	nextUsage, nextPeak, nextDisk, nextLeftovers time.Time
}

// usage is what a task's processes hold at one moment.
type usage struct {
	threads int
	memory  int64
	// certain is the part of memory that cannot have been counted twice.
	certain int64
	// largest is the most that any one of them has had resident, mapped files included.
	largest int64
	// mapped is the most that any one of them has resident of mapped files.
	mapped int64
}

// spawn holds the lock so that no signal stops a child before its exec, which would hang the parent.
func (s *server) spawn(task *running, l launch) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backend.SpreadPIDs()
	task.since = time.Now()
	if task.process, err = s.launcher.start(l); err != nil {
		return err
	}
	s.current, task.output = task, l.output
	for _, n := range s.early {
		task.nudge(n)
	}
	s.early = nil
	if !s.suspended.IsZero() {
		s.suspended = task.since
		task.process.suspend()
	}
	select {
	case s.started <- struct{}{}:
	default:
	}
	return nil
}

// obey takes an order that decides whether the task runs.
func (s *server) obey(order byte) {
	s.mu.Lock()
	switch order {
	case orderThaw:
		s.frozen = false
	case orderStop:
		s.held, s.mustStop = false, true
	default:
		s.held = order == orderSuspend
	}
	task := s.current
	switch suspended := s.held || s.frozen; {
	case suspended && s.suspended.IsZero():
		s.suspended = time.Now()
		if task != nil {
			task.process.suspend()
		}
	case !suspended && !s.suspended.IsZero():
		if task != nil {
			task.since = task.since.Add(time.Since(s.suspended))
			task.process.resume()
		}
		s.suspended = time.Time{}
	}
	if task == nil || order != orderSuspend {
		s.mu.Unlock()
		return
	}
	held := suspension{s.age(task), task.process.usage(0).memory}
	s.mu.Unlock()
	go task.output.sendSuspended(held) // a live stdout that nobody reads must not hold up the next order
}

func (o *output) sendSuspended(held suspension) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		_ = wire.Write(os.Stdout, reply{Suspended: &held}) // if the peer has gone, so have its orders
	}
}

// age needs s.mu.
func (s *server) age(task *running) time.Duration {
	if !s.suspended.IsZero() {
		return s.suspended.Sub(task.since)
	}
	return time.Since(task.since)
}

func (s *server) fail(task *running, limit Limit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == task && task.passed == NoLimit {
		task.passed = limit
		task.process.kill()
	}
}

// watch sleeps while there is no task, and is not woken by each of many short ones.
func (s *server) watch() {
	for range s.started {
		for busy := true; busy; {
			time.Sleep(watchPeriod)
			task, limit := s.checkProcesses()
			if busy = task != nil; busy && limit == NoLimit {
				limit = s.checkDisk(task)
			}
			if limit != NoLimit {
				s.fail(task, limit)
			} else if busy {
				if s.checkLeftovers(task); task.saver != nil {
					s.checkSaving(task)
				}
			}
		}
	}
}

func (s *server) checkProcesses() (*running, Limit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	task := s.current
	if task == nil {
		return nil, NoLimit
	}
	s.backend.SpreadPIDs()
	limits, now := task.limits, time.Now()
	switch {
	case task.passed != NoLimit, task.decision != nil:
		task.process.kill()
	case limits.Time > 0 && task.leftovers == nil && s.age(task) > limits.Time && (task.saver == nil || !task.saver.stopping):
		if task.saver == nil {
			return task, TimeLimit
		}
		task.saver.timedOut = true
		task.saver.stop(s.age(task))
	case now.After(task.nextUsage) && now.Sub(task.since) >= watchPeriod/2:
		if !s.suspended.IsZero() {
			task.process.suspend() // a task can arrange to be woken
		}
		used := task.process.usage(limits.Memory)
		task.nextUsage = nextLook(now)
		task.notePeak(used)
		if used.threads > limits.Processes {
			return task, ProcessLimit
		}
		if limits.Memory > 0 && used.memory > limits.Memory {
			task.peak = max(task.peak, used.memory)
			return task, MemoryLimit
		}
	}
	return task, NoLimit
}

// notePeak counts pages that processes share only once. That is slow, so it has
// a pace of its own, and is left out while the plain sum is near the peak so far,
// as it always is when one process holds nearly all.
func (task *running) notePeak(used usage) {
	task.largest, task.mapped = max(task.largest, used.largest), max(task.mapped, used.mapped)
	task.peak = max(task.peak, used.certain)
	known := max(task.peak, task.unlessFiles(task.largest))
	if now := time.Now(); used.memory > known+known/8 && now.After(task.nextPeak) {
		task.peak = max(task.peak, task.process.usage(known+1).memory)
		task.nextPeak = nextLook(now)
	}
}

// unlessFiles returns the peak that the kernel has noted for a process, or 0 if mapped files were much of it.
func (task *running) unlessFiles(peak int64) int64 {
	if task.mapped > max(peak/8, programSize) {
		return 0
	}
	return peak
}

func (s *server) checkDisk(task *running) Limit {
	now := time.Now()
	if task.limits.Disk <= 0 || now.Before(task.nextDisk) {
		return NoLimit
	}
	if task.nextDisk.IsZero() {
		task.nextDisk = now // most tasks are over by the next look
		return NoLimit
	}
	left := s.diskLeft(task.limits.Disk - task.process.unlinkedBytes())
	if left < 0 {
		return DiskLimit
	}
	task.nextDisk = nextLook(now)
	// No look is needed before the task can have filled what is left.
	if earliest := now.Add(min(TimeToWrite(left), maxWatchGap)); earliest.After(task.nextDisk) {
		task.nextDisk = earliest
	}
	return NoLimit
}

// TimeToWrite is the least time that a task needs to write so many bytes.
func TimeToWrite(bytes int64) time.Duration {
	return time.Duration(float64(bytes) / fastestWrite * float64(time.Second))
}

// nextLook says when to repeat a measurement that began at start and has just ended.
func nextLook(start time.Time) time.Time {
	return time.Now().Add(min(watchShare*time.Since(start), maxWatchGap))
}

// diskLeft is negative if the task has passed the limit, or its folder cannot be measured.
func (s *server) diskLeft(limit int64) int64 {
	var used int64
	for _, name := range []string{sandbox.TaskDir, sandbox.TempDir} {
		dir, err := s.slot.OpenRoot(name)
		if err != nil {
			_ = s.slot.Chmod(name, 0o700) // for the next look
			continue
		}
		whole := walk(dir, func(_ *os.Root, info fs.FileInfo) { used += max(sparse.Share(info), entrySize) })
		_ = dir.Close()
		if !whole {
			return -1
		}
	}
	return limit - used
}

func (s *server) finish(task *running, end exit) Result {
	s.mu.Lock()
	result := Result{Exit: end.status, Passed: task.passed, Wall: s.age(task), CPU: end.cpu,
		PeakMemory: max(task.peak, task.unlessFiles(max(task.largest, end.memory, end.roughMemory)))}
	s.current = nil
	task.process.release()
	s.mu.Unlock()

	limits := task.limits
	if result.Passed == NoLimit && limits.Memory > 0 && end.memory > limits.Memory && !end.withFiles {
		result.Passed = MemoryLimit
	}
	// A look at the disk is spared if the task had no time to fill it.
	mayBeFull := limits.Disk > 0 && TimeToWrite(limits.Disk) < result.Wall
	if result.Passed == NoLimit && mayBeFull && s.diskLeft(limits.Disk) < 0 {
		result.Passed = DiskLimit
	}
	if task.signalled() {
		task.saver.finish(&result)
	}
	switch {
	case result.Passed != NoLimit:
		result.Reason = limits.reason(result.Passed)
	case result.Stopped:
	case end.signal != "":
		result.Signal = end.signalName
		result.Reason = fmt.Sprintf("exit status %d (signal: %s)", end.status, end.signal)
	case end.status != 0:
		result.Reason = fmt.Sprintf("exit status %d", end.status)
	case task.decision != nil:
		unconfined(func() { s.judgeLeftovers(task, &result) })
	}
	return result
}

func (l Limits) reason(passed Limit) string {
	switch passed {
	case TimeLimit:
		return fmt.Sprintf("ran past its timeout of %v", l.Time)
	case MemoryLimit:
		return "used more than its memory limit of " + units.FormatSize(l.Memory)
	case DiskLimit:
		return "wrote more than its disk limit of " + units.FormatSize(l.Disk)
	case StdoutLimit:
		return "printed more than its output limit of " + units.FormatSize(l.Stdout)
	case StderrLimit:
		return "wrote more to stderr than its limit of " + units.FormatSize(l.Stderr)
	default:
		return fmt.Sprintf("started more than its limit of %d processes and threads", l.Processes)
	}
}
