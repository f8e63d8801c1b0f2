package terminal

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moyai-net/moyai/jobs"
)

const (
	// barsAfter keeps bars from flashing up for a quick job.
	barsAfter   = 300 * time.Millisecond
	barsRefresh = 100 * time.Millisecond
	// Plain lines come ever more rarely, so that a long job does not fill a log.
	firstLines  = 5 * time.Second
	rarestLines = 5 * time.Minute
)

// Progress shows how far a job's steps have come: as bars on a screen, and as
// an occasional line elsewhere.
type Progress struct {
	stop    chan struct{}
	showing sync.WaitGroup

	mu    sync.Mutex
	steps []jobs.StepProgress
}

// Progress starts showing progress on stderr.
func (t *Terminal) Progress() *Progress {
	p := &Progress{stop: make(chan struct{})}
	if t.canDraw {
		p.showing.Go(func() { p.showBars(t) })
	} else {
		p.showing.Go(func() { p.showLines(t) })
	}
	return p
}

// Update takes new counts, and keeps the slice.
func (p *Progress) Update(steps []jobs.StepProgress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.steps = steps
}

// Close takes the bars off the screen.
func (p *Progress) Close() {
	close(p.stop)
	p.showing.Wait()
}

// after returns the counts as they are after a while, or false once closed.
func (p *Progress) after(d time.Duration) ([]jobs.StepProgress, bool) {
	select {
	case <-p.stop:
		return nil, false
	case <-time.After(d):
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.steps, true
	}
}

func (p *Progress) showBars(t *Terminal) {
	steps, ok := p.after(barsAfter)
	if !ok {
		return
	}
	b := t.openBars()
	defer t.closeBars()
	for ; ok; steps, ok = p.after(barsRefresh) {
		b.show(steps)
	}
}

func (p *Progress) showLines(t *Terminal) {
	var shown []jobs.StepProgress
	for wait := firstLines; ; wait = min(2*wait, rarestLines) {
		steps, ok := p.after(wait)
		if !ok {
			return
		}
		for _, step := range steps {
			if step.Running+ended(step) > 0 && !slices.Contains(shown, step) {
				t.Say("%s: %s", Clean(step.Name), Counts(step))
			}
		}
		shown = steps
	}
}

func ended(step jobs.StepProgress) int { return step.Done + step.Failed + step.Skipped }

// Counts spells a step's progress: "3/8 done, 2 running, 1.2 MiB".
func Counts(step jobs.StepProgress) string {
	if !step.Planned && step.Total == 0 {
		return "waits for earlier steps"
	}
	parts := []string{fmt.Sprintf("%d/%d done", step.Done, step.Total)}
	add := func(n int, what string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, what))
		}
	}
	add(step.Cached, "cached")
	add(step.Running, "running")
	add(step.Failed, "failed")
	add(step.Skipped, "skipped")
	if step.Bytes > 0 {
		parts = append(parts, Bytes(step.Bytes))
	}
	if step.SecondsLeft > 0 {
		parts = append(parts, "about "+timeLeft(time.Duration(step.SecondsLeft)*time.Second)+" left")
	}
	return strings.Join(parts, ", ")
}

// timeLeft is no more exact than an estimate can be.
func timeLeft(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	}
	return fmt.Sprintf("%.1f h", d.Hours())
}
