package outcome

import (
	"time"

	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

// Work is in core-seconds at speed 1.
type Work struct {
	// Useful took a task further than any of its runs had been, and Repeated is the rest.
	Useful, Repeated float64
}

// Spent is all of it.
func (w Work) Spent() float64 { return w.Useful + w.Repeated }

// Account tells useful from repeated work for one task. Times are at speed 1.
type Account struct {
	furthest, spent time.Duration
}

// Book adds to total that a run of the task got from one point in it to another.
func (a *Account) Book(total *Work, step *scenario.Step, from, to time.Duration) {
	before := a.useful(step)
	a.furthest, a.spent = max(a.furthest, to), a.spent+to-from
	gained := a.useful(step) - before
	total.Useful += gained.Seconds() * float64(step.CPUs)
	total.Repeated += (to - from - gained).Seconds() * float64(step.CPUs)
}

// useful allows for the replicas that verify asks for.
func (a *Account) useful(step *scenario.Step) time.Duration {
	return min(a.spent, a.furthest*time.Duration(step.Verify))
}
