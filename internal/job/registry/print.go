package registry

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/results"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// place is where a task stands in the order of steps and items.
type place struct {
	step, number int
	branch       uint64
}

func placeOf(t journal.Task) place { return place{t.Step, t.Number, t.Branch} }

// printer tells a watcher of each task once, though a task may end again
// after its outputs were lost or its coordinator changed.
type printer struct {
	store           *blocks.Store
	watcher         jobs.Watcher
	ordered, tagged bool

	steps []jobs.StepProgress
	told  map[place]jobs.State
	shown map[place]map[runID]shown
	// held are the tasks that ended before the one at next.
	held map[place]journal.Task
	next place
	err  error
}

func newPrinter(store *blocks.Store, watcher jobs.Watcher, ordered bool) *printer {
	return &printer{store: store, watcher: watcher, ordered: ordered,
		told: map[place]jobs.State{}, shown: map[place]map[runID]shown{}, held: map[place]journal.Task{}, next: place{number: 1}}
}

func (p *printer) notice(text string) {
	if p.watcher.Notice != nil {
		p.watcher.Notice(text)
	}
}

func (p *printer) progress(steps []jobs.StepProgress) {
	if slices.Equal(steps, p.steps) {
		return
	}
	p.steps = steps
	p.advance()
	if p.watcher.Progress != nil {
		p.watcher.Progress(slices.Clone(steps))
	}
}

func (p *printer) add(t journal.Task) {
	at := placeOf(t)
	if _, again := p.told[at]; again || !p.ordered || t.Number == 0 || t.Branch != 0 {
		p.tell(t)
		return
	}
	p.held[at] = t
	p.advance()
}

func (p *printer) advance() {
	for len(p.held) > 0 {
		if t, ok := p.held[p.next]; ok {
			delete(p.held, p.next)
			p.tell(t)
			p.next.number++
		} else if s := p.next.step; s < len(p.steps) && p.steps[s].Planned && p.next.number > p.steps[s].Total {
			p.next = place{step: s + 1, number: 1}
		} else {
			return
		}
	}
}

// finish tells of the tasks that are still held, and returns the first failure to print.
func (p *printer) finish() error {
	for _, at := range slices.SortedFunc(maps.Keys(p.held), func(a, b place) int {
		return cmp.Or(cmp.Compare(a.step, b.step), cmp.Compare(a.number, b.number))
	}) {
		p.tell(p.held[at])
	}
	return p.err
}

func (p *printer) tell(t journal.Task) {
	at := placeOf(t)
	before := p.told[at]
	if before == t.Report.State {
		return
	}
	p.told[at] = t.Report.State
	if before != jobs.Done {
		if err := p.print(&t); err != nil && p.err == nil {
			p.err = fmt.Errorf("cannot print the stdout of step %q: %w", t.Report.Step, results.ExplainLoss(err))
		}
	}
	if p.watcher.Task != nil {
		p.watcher.Task(t.Report)
	}
}

// print writes a task's stdout, and leaves its stderr as the watcher is to get it.
func (p *printer) print(t *journal.Task) error {
	if p.watcher.Output != nil {
		return p.tellRest(t)
	}
	stdout := p.watcher.Stdout
	if p.tagged {
		var stderr strings.Builder
		_, _ = io.WriteString(&tagger{w: &stderr, tag: t.Report.Item}, t.Report.Stderr)
		t.Report.Stderr, stdout = stderr.String(), &tagger{w: stdout, tag: t.Report.Item}
	}
	if p.watcher.Stdout == nil {
		return nil
	}
	return p.write(stdout, t.Stdout, 0)
}

func (p *printer) write(w io.Writer, stdout task.File, from int64) error {
	if stdout.Entry.Size <= from {
		return nil
	}
	if stdout.Inline() {
		_, err := w.Write(stdout.Data[from:])
		return err
	}
	content, err := p.store.Open(stdout.Entry.CID)
	if err != nil {
		return err
	}
	defer content.Close()
	if _, err = io.CopyN(io.Discard, content, from); err == nil {
		_, err = io.Copy(w, content)
	}
	return err
}

// tagger starts each line with a tag and a tab.
type tagger struct {
	w       io.Writer
	tag     string
	midLine bool
}

func (t *tagger) Write(p []byte) (int, error) {
	var tagged []byte
	for line := range bytes.Lines(p) {
		if !t.midLine {
			tagged = append(append(tagged, t.tag...), '\t')
		}
		tagged, t.midLine = append(tagged, line...), line[len(line)-1] != '\n'
	}
	_, err := t.w.Write(tagged)
	return len(p), err
}
