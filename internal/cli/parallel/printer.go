package parallel

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/jobs"
)

// Buffering says in which pieces the output of tasks may mix.
type Buffering uint8

const (
	Whole Buffering = iota
	Lines
	Unbuffered
)

// longestLine is how much of an unfinished line is held back.
const longestLine = 64 << 20

// Printer shows and records what tasks print. It knows a task by its place among those that run, from 1.
type Printer struct {
	Command   *Command
	Buffering Buffering
	// Ordered holds a task's output until those before it have ended.
	Ordered bool
	// Tag, if set, starts each line.
	Tag *Template
	// Echo prints a task's command on stdout before its output, and Trace on stderr.
	Echo, Trace bool
	Joblog      *Joblog
	Results     *Results

	Stdout, Stderr io.Writer
	// Tell gets each task once its stdout is printed.
	Tell func(jobs.TaskReport)
	// WholeStderr writes that of a task whose report has only the end.
	WholeStderr func(jobs.TaskReport, io.Writer) error

	// unnamed is the stdout of the task that ends next.
	unnamed spool
	tasks   map[int]*printing
	// done counts the places that have been printed in order.
	done int
	err  error
}

type printing struct {
	Task
	// held and lines are of stdout and of stderr.
	held  [2]spool
	lines [2]*lineWriter
	ended *jobs.TaskReport
}

// Holds reports whether the printer needs the tasks' stdout, which otherwise can go straight out.
func (p *Printer) Holds() bool {
	return p.Ordered || p.Tag != nil || p.Echo || p.Trace || p.Results != nil
}

// Write takes the stdout of the task that ends next.
func (p *Printer) Write(data []byte) (int, error) {
	_, err := p.unnamed.Write(data)
	p.note(err)
	return len(data), nil
}

func (p *Printer) note(err error) { p.err = cmp.Or(p.err, err) }

// Err is the first failure to hold or to record output.
func (p *Printer) Err() error { return p.err }

// Waiting counts the tasks whose output is held.
func (p *Printer) Waiting() int { return len(p.tasks) }

func (p *Printer) at(place int, t Task) *printing {
	if p.tasks == nil {
		p.tasks = map[int]*printing{}
	}
	if p.tasks[place] == nil {
		p.tasks[place] = &printing{Task: t}
	}
	return p.tasks[place]
}

// Piece takes what a running task has printed.
func (p *Printer) Piece(place int, t Task, stderr bool, data []byte) {
	state, stream := p.at(place, t), 0
	if stderr {
		stream = 1
	}
	if p.Ordered && place > p.done+1 {
		_, err := state.held[stream].Write(data)
		p.note(err)
		return
	}
	p.release(state)
	_, _ = state.lines[stream].Write(data)
}

// Ended takes a task that has ended for good.
func (p *Printer) Ended(place int, t Task, report jobs.TaskReport) {
	state := p.at(place, t)
	if state.ended = &report; p.Buffering == Whole {
		state.held[0].discard()
		state.held[0], p.unnamed = p.unnamed, spool{}
	}
	if !p.Ordered || place <= p.done {
		p.finish(place)
		return
	}
	for state = p.tasks[p.done+1]; state != nil && state.ended != nil; state = p.tasks[p.done+1] {
		p.done++
		p.finish(p.done)
	}
	if state != nil {
		p.release(state)
	}
}

// Show prints what a task would run.
func (p *Printer) Show(t Task) error {
	text, err := p.Command.Text(t)
	if err == nil {
		_, err = io.WriteString(p.Stdout, p.tagOf(t)+text+"\n")
	}
	return err
}

func (p *Printer) tagOf(t Task) string {
	if p.Tag == nil {
		return ""
	}
	return p.Tag.Fill(t) + "\t"
}

// release prints what is held of a task.
func (p *Printer) release(state *printing) {
	if state.lines[0] == nil {
		for i, w := range []io.Writer{p.Stdout, p.Stderr} {
			state.lines[i] = &lineWriter{w: w, tag: p.tagOf(state.Task), whole: p.Buffering == Lines}
		}
		if p.Trace {
			text, _ := p.Command.Text(state.Task) // it has run
			_, _ = io.WriteString(p.Stderr, text+"\n")
		}
		if p.Echo {
			_ = p.Show(state.Task)
		}
	}
	for i := range state.held {
		if state.held[i].memory.Len() > 0 || state.held[i].file != nil {
			_, err := io.Copy(state.lines[i], state.held[i].reader())
			p.note(err)
			state.held[i].discard()
		}
	}
}

func (p *Printer) finish(place int) {
	state := p.tasks[place]
	delete(p.tasks, place)
	var command string
	if p.Joblog != nil || p.Results != nil {
		command, _ = p.Command.Text(state.Task)
	}
	if p.Results != nil && state.ended != nil {
		p.note(p.save(state, command))
	}
	p.release(state)
	for _, lines := range state.lines {
		lines.flush()
	}
	if state.ended == nil {
		return
	}
	// A task whose output is lost is not logged, so that it runs again.
	report := *state.ended
	if p.Joblog != nil && p.err == nil {
		p.note(p.Joblog.add(state.Number, report, command))
	}
	if p.Tag != nil {
		var tagged strings.Builder
		_, _ = io.WriteString(&lineWriter{w: &tagged, tag: p.tagOf(state.Task)}, report.Stderr)
		report.StderrBytes += int64(tagged.Len() - len(report.Stderr))
		report.Stderr = tagged.String()
	}
	p.Tell(report)
}

// save takes a task's output, which is then not printed. A failure is still shown.
func (p *Printer) save(state *printing, command string) (err error) {
	defer state.held[0].discard()
	defer state.held[1].discard()
	report := state.ended
	if report.StderrBytes > int64(len(report.Stderr)) {
		err = p.WholeStderr(*report, &state.held[1])
	} else {
		_, err = io.WriteString(&state.held[1], report.Stderr)
	}
	if report.State == jobs.Done {
		report.Stderr, report.StderrBytes = "", 0
	}
	return cmp.Or(err, p.Results.add(state.Task, *report, command, state.held[0].reader(), state.held[1].reader()))
}

// Flush prints what is held behind tasks that never ended.
func (p *Printer) Flush() {
	for _, place := range slices.Sorted(maps.Keys(p.tasks)) {
		p.done = max(p.done, place)
		p.finish(place)
	}
	p.unnamed.discard()
}

// Close closes the log and the results.
func (p *Printer) Close() error {
	errs := []error{p.err}
	if p.Joblog != nil {
		errs = append(errs, p.Joblog.file.Close())
	}
	if p.Results != nil && p.Results.file != nil {
		errs = append(errs, p.Results.file.Close())
	}
	return errors.Join(errs...)
}

// lineWriter starts each line with a tag. If whole, it holds a line back until it ends.
type lineWriter struct {
	w       io.Writer
	tag     string
	whole   bool
	midLine bool
	pending []byte
}

// Write leaves failures to the writer below, whose owner stops the job.
func (l *lineWriter) Write(data []byte) (int, error) {
	ready := 0
	for line := range bytes.Lines(data) {
		if !l.midLine {
			l.pending = append(l.pending, l.tag...)
		}
		if l.pending, l.midLine = append(l.pending, line...), line[len(line)-1] != '\n'; !l.midLine {
			ready = len(l.pending)
		}
	}
	if !l.whole || len(l.pending) > longestLine {
		ready = len(l.pending)
	}
	if ready > 0 {
		_, _ = l.w.Write(l.pending[:ready])
		l.pending = slices.Delete(l.pending, 0, ready)
	}
	return len(data), nil
}

func (l *lineWriter) flush() {
	l.whole = false
	_, _ = l.Write(nil)
}
