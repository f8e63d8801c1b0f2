package terminal

import (
	"bytes"
	"io"
	"sync/atomic"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/moyai-net/moyai/jobs"
)

const (
	barWidth = 30
	// maxHeldLine is how much of an unfinished line waits for its end while bars are drawn.
	maxHeldLine = 1 << 20
)

// bars draws a bar for each step at the bottom of the screen. Meanwhile all
// other output goes through its container, which prints it above them.
type bars struct {
	container *mpb.Progress
	byStep    map[string]*bar
	// line is the unfinished last line of stdout, which a redraw would erase.
	line []byte
}

type bar struct {
	*mpb.Bar
	step atomic.Pointer[jobs.StepProgress]
}

func (t *Terminal) openBars() *bars {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.midLine {
		_, _ = io.WriteString(t.stdout, "\n")
	}
	t.bars = &bars{
		container: mpb.New(mpb.WithOutput(t.stderr), mpb.WithRefreshRate(barsRefresh)),
		byStep:    map[string]*bar{},
	}
	t.cleanOut.w = t.bars
	return t.bars
}

func (t *Terminal) closeBars() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, bar := range t.bars.byStep {
		bar.Abort(true)
	}
	t.bars.container.Wait()
	if len(t.bars.line) > 0 {
		_, _ = t.stdout.Write(t.bars.line)
	}
	t.cleanOut.w, t.bars = t.stdout, nil
}

func (b *bars) Write(p []byte) (int, error) {
	b.line = append(b.line, p...)
	if len(b.line) > maxHeldLine {
		b.line = append(b.line, '\n')
	}
	whole := bytes.LastIndexByte(b.line, '\n') + 1
	_, err := b.container.Write(b.line[:whole])
	b.line = append(b.line[:0], b.line[whole:]...)
	return len(p), err
}

func (b *bars) show(steps []jobs.StepProgress) {
	for _, step := range steps {
		bar, ok := b.byStep[step.Name]
		if !ok {
			if bar = b.add(step); bar == nil {
				return
			}
		}
		bar.step.Store(&step)
		bar.SetTotal(int64(step.Total), false)
		bar.SetCurrent(int64(ended(step)))
	}
}

// add returns nil once the terminal has gone.
func (b *bars) add(step jobs.StepProgress) *bar {
	added := new(bar)
	added.step.Store(&step)
	drawn, err := b.container.Add(0, mpb.BarStyle().Build(), mpb.BarWidth(barWidth),
		mpb.PrependDecorators(decor.Name(Clean(step.Name), decor.WCSyncWidthR)),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return Counts(*added.step.Load()) })))
	if err != nil {
		return nil
	}
	added.Bar, b.byStep[step.Name] = drawn, added
	return added
}
