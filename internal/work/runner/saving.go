package runner

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// A file that is open for writing may be half written, so a task is frozen, or told to stop,
// when it has none of its state open. A file that stays open and never shrinks is
// taken for a log that is appended to, and is not waited for.

const (
	// A file is a log once it has been open for half of [Saving.Every], within these bounds.
	leastLogAge, mostLogAge = time.Second, 2 * time.Minute
	// looksAtLog is how often a file is looked at before it counts as a log.
	looksAtLog = 50
	// stopPatience is how long a task may go on writing its state before it gets SIGTERM anyway.
	stopPatience = 5 * time.Second
	// freezePatience bounds the wait for processes to stop, as one in a long write may not.
	freezePatience = time.Second
	// maxOpen bounds [Frozen.Open].
	maxOpen = 100
)

// Saving describes a task that keeps its restart state in files.
type Saving struct {
	Files Outputs
	// Every is the running time between two calls of [Command.Frozen].
	Every time.Duration
	// Within is the time that it has after SIGTERM, which comes with [Slot.Stop] and at its timeout.
	Within time.Duration
	// Printed names a file in the task's folder that holds the start of its stdout. It is removed.
	Printed string
}

// Frozen is a task whose processes all stand still.
type Frozen struct {
	Wall time.Duration
	// Closed says that none of its state is open for writing, not even a log.
	Closed bool
	// Open are files in its folder that it has open for writing.
	Open []string
	// Stdout and StdoutFile are as in [Result], but the file must stay as it is.
	Stdout     []byte
	StdoutFile string
}

// saver is the helper's side of [Saving]. [server.mu] guards it, and its times are on the task's clock.
type saver struct {
	Saving
	// open are the state's files that were open for writing at the last look.
	open          map[string]openFile
	due, nextLook time.Duration
	// allOpen also has those that are not state.
	allOpen []string

	// stopping is set from asked, and signalled from when the task got SIGTERM.
	stopping, signalled, killed bool
	timedOut                    bool
	asked, deadline             time.Duration
	// logsBefore is the time before which a file must have been opened to be a log, once signalled.
	logsBefore time.Duration
	torn       string
	// pipes are held open until the task has ended.
	pipes []*os.File
}

type openFile struct {
	since time.Duration
	size  int64
}

func (v *saver) logAge() time.Duration { return min(max(v.Every/2, leastLogAge), mostLogAge) }

// note takes the sizes of the files that are open now, and returns one that was opened after logsBefore, or "".
func (v *saver) note(sizes map[string]int64, now, logsBefore time.Duration) (writing string) {
	open := map[string]openFile{}
	for name, size := range sizes {
		if !v.Files.Covers(name) {
			continue
		}
		file, known := v.open[name]
		if !known || size < file.size {
			file.since = now
		}
		if file.size = size; file.since > logsBefore {
			writing = max(writing, name)
		}
		open[name] = file
	}
	v.open, v.allOpen = open, slices.Sorted(maps.Keys(sizes))[:min(len(sizes), maxOpen)]
	return writing
}

func (v *saver) stop(now time.Duration) {
	if !v.stopping {
		v.stopping, v.asked = true, now
	}
}

// checkSaving moves a task that saves towards its next checkpoint, or its end.
func (s *server) checkSaving(task *running) {
	s.mu.Lock()
	v := task.saver
	if s.current != task || task.passed != NoLimit || task.decision != nil || !s.suspended.IsZero() {
		s.mu.Unlock()
		return
	}
	now := s.age(task)
	if s.mustStop {
		v.stop(now)
	}
	freeze := false
	switch {
	case v.signalled:
		s.awaitSaved(task, now)
	case v.stopping:
		s.signal(task, now)
	case now >= v.due && task.leftovers == nil:
		freeze = s.freeze(task, now)
	case now >= v.nextLook:
		began := time.Now()
		v.note(task.process.writing(s.task), now, now)
		v.nextLook = now + max(v.logAge()/looksAtLog, time.Until(nextLook(began)))
	}
	frozen := Frozen{Wall: now, Closed: len(v.open) == 0, Open: v.allOpen}
	s.mu.Unlock()
	if freeze {
		go func() { // a pushed output that nobody reads must not hold up the watchdog
			if !task.output.sendFrozen(frozen) {
				s.obey(orderThaw)
			}
		}()
	}
}

// stopIfQuiet leaves the task's processes stopped if none is writing its state, or if force is set.
func (s *server) stopIfQuiet(task *running, now, logsBefore time.Duration, force bool) (stopped bool, writing string) {
	look := func() string { return task.saver.note(task.process.writing(s.task), now, logsBefore) }
	if look() != "" && !force {
		return false, ""
	}
	task.process.freeze()
	if writing = look(); writing != "" && !force {
		task.process.resume()
		return false, ""
	}
	return true, writing
}

func (s *server) freeze(task *running, now time.Duration) bool {
	v := task.saver
	stopped, _ := s.stopIfQuiet(task, now, now-v.logAge(), now-v.due > 2*v.logAge())
	if stopped {
		s.frozen, s.suspended, v.due = true, time.Now(), now+v.Every
	}
	return stopped
}

// signal sends SIGTERM to every process: the first may be a shell, which would not pass it on.
func (s *server) signal(task *running, now time.Duration) {
	v := task.saver
	v.logsBefore = now - min(v.logAge(), now/2)
	if v.signalled, v.torn = s.stopIfQuiet(task, now, v.logsBefore, now-v.asked > stopPatience); v.signalled {
		v.deadline, v.pipes = now+v.Within, task.process.terminate()
		task.process.resume()
	}
}

func (s *server) awaitSaved(task *running, now time.Duration) {
	v := task.saver
	if now < v.deadline {
		return
	}
	if !v.killed {
		_, writing := s.stopIfQuiet(task, now, v.logsBefore, true)
		v.killed, v.torn = true, max(v.torn, writing)
	}
	task.process.kill()
}

// signalled needs [server.mu].
func (task *running) signalled() bool { return task.saver != nil && task.saver.signalled }

// finish completes the result of a task that has had SIGTERM.
func (v *saver) finish(result *Result) {
	for _, pipe := range v.pipes {
		_ = pipe.Close()
	}
	result.Stopped, result.Torn, result.Open = result.Passed == NoLimit, v.torn, v.allOpen
	if result.Reason = "was told to stop"; v.timedOut && result.Stopped {
		result.Passed = TimeLimit
	}
}

// sendFrozen reports false if the task's answer may have gone out already.
func (o *output) sendFrozen(frozen Frozen) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if frozen.Stdout = o.stdout; o.spill != nil {
		frozen.StdoutFile = stdoutFile
	}
	return !o.closed && wire.Write(os.Stdout, reply{Frozen: &frozen}) == nil
}

// Write adds to stdout.
func (o *output) Write(p []byte) (int, error) {
	o.add(p, false)
	return len(p), nil
}

// printAgain starts stdout with a file in the task's folder, and removes that.
func (s *server) printAgain(name string, out *output) error {
	if name == "" {
		return nil
	}
	file, err := s.redirect(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(out, file)
	return errors.Join(err, os.Remove(filepath.Join(s.task, name)))
}
