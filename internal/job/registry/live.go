package registry

import (
	"bytes"
	"context"
	"io"
	"strings"

	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/results"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// followLogs passes on what a job's tasks print, until it ends.
func (d *Docket) followLogs(ctx context.Context, name string, watcher jobs.Watcher) error {
	ctx, done, err := d.during(ctx)
	if err != nil {
		return err
	}
	defer done()
	j, err := d.find(name)
	if err != nil {
		return err
	}
	defer j.watch()()
	out := newPrinter(d.Store, watcher, false)
	if _, err := j.relay(ctx, out, func([]results.Result) {}); err != nil {
		return err
	}
	return out.finish()
}

// runID tells the runs of one task apart.
type runID struct {
	peer    string
	attempt int
}

// shown is the last that a watcher has had of a run's output.
type shown struct{ stdout, stderr task.Tail }

func (p *printer) glimpse(g coordinator.Glimpse) {
	at, run := placeOf(g.Task), runID{g.Report.Peer, g.Report.Attempts}
	if _, ended := p.told[at]; ended {
		return
	}
	if p.shown[at] == nil {
		p.shown[at] = map[runID]shown{}
	}
	before := p.shown[at][run]
	p.shown[at][run] = shown{
		stdout: p.outputOf(g.Report, false).extend(before.stdout, g.Stdout),
		stderr: p.outputOf(g.Report, true).extend(before.stderr, g.Stderr),
	}
}

// tellRest passes on what an ended task printed after the last glimpse of it.
func (p *printer) tellRest(t *journal.Task) error {
	before := p.shown[placeOf(*t)][runID{t.Report.Peer, t.Report.Attempts}]
	delete(p.shown, placeOf(*t))
	err := p.write(p.outputOf(t.Report, false), t.Stdout, before.stdout.End)
	stderr := t.Report.Stderr
	if len(stderr) < task.MaxStderr {
		stderr = stderr[min(int64(len(stderr)), before.stderr.End):]
	} else if _, rest, found := strings.Cut(stderr, string(before.stderr.Data)); found {
		stderr = rest // a receipt does not say how much came before its stderr
	}
	_, _ = io.WriteString(p.outputOf(t.Report, true), stderr)
	t.Report.Stderr = ""
	return err
}

// output is one task's stdout or stderr on its way to a watcher.
type output struct {
	jobs.Output
	send func(jobs.Output)
}

func (p *printer) outputOf(t jobs.TaskReport, stderr bool) output {
	return output{jobs.Output{Step: t.Step, Item: t.Item, Peer: t.Peer, Stderr: stderr}, p.watcher.Output}
}

func (o output) Write(data []byte) (int, error) {
	if len(data) > 0 {
		o.Data = bytes.Clone(data)
		o.send(o.Output)
	}
	return len(data), nil
}

// extend sends what a tail adds to an earlier one, and returns the later of the two.
func (o output) extend(before, now task.Tail) task.Tail {
	added := now.End - before.End
	if added <= 0 || len(now.Data) == 0 {
		return before
	}
	o.Skipped = max(added-int64(len(now.Data)), 0)
	_, _ = o.Write(now.Data[max(int64(len(now.Data))-added, 0):])
	return now
}
