package executor

import (
	"cmp"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

// A task with no checkpoint loses all its work when it is given back. One that has
// run for long is parked instead: it stays suspended while a copy races it.

const (
	// leastParked is the work that is cheap enough to do again.
	leastParked = 5 * time.Minute
	// A task waits for as long as it has worked, times parkFactor, if parked tasks hold at most
	// smallShare of the machine's memory. If they hold more, it waits that much less.
	parkFactor, smallShare = 4, 0.05
	// longestParked lets a task see out its owner's working day.
	longestParked = 12 * time.Hour
	// leastAvailable is the share of the machine's memory that must be free.
	leastAvailable = 0.2
)

// parking is what decides whether a task stays parked.
type parking struct {
	worked, waited time.Duration
	// held is the memory of this task and of the parked ones that have worked longer.
	held int64
	// limit is the owner's cap or 0, and total and available are the machine's.
	limit, total, available int64
}

func (p parking) worthwhile() bool {
	if p.worked < leastParked || p.total <= 0 || p.limit > 0 && p.held > p.limit || float64(p.available) < leastAvailable*float64(p.total) {
		return false
	}
	share := max(float64(p.held)/float64(p.total), smallShare)
	return p.waited < min(time.Duration(float64(p.worked)*parkFactor*smallShare/share), longestParked)
}

func readMachineMemory() (total, available int64) {
	machine, err := mem.VirtualMemory()
	if err != nil {
		return 0, 0
	}
	return int64(machine.Total), int64(machine.Available)
}

// suspension is how a task stood when it was last suspended. Executor.mu guards it.
type suspension struct {
	worked time.Duration
	memory int64
	// parked is since when, or zero.
	parked time.Time
}

// noteSuspension is nil for a task that cannot be parked: a card's memory is
// its owner's to have back, and neither a stream's other end nor a watcher can wait.
func (e *Executor) noteSuspension(r *run) func(time.Duration, int64) {
	if r.spec.Checkpoint != nil || len(r.gpus) > 0 || r.merge != nil || r.link != nil || r.flow != (task.Flow{}) {
		return nil
	}
	return func(wall time.Duration, memory int64) {
		e.mu.Lock()
		defer e.mu.Unlock()
		r.suspension.worked, r.suspension.memory = wall, memory
	}
}

func (r *run) isParked() bool { return !r.suspension.parked.IsZero() && !r.aborted }

// Park is [Executor.Evict] for an owner who may soon leave again.
func (e *Executor) Park(reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.setBusy(cmp.Or(reason, "paused"))
	var parked []*run
	for _, r := range e.running {
		if !r.isParked() && r.suspension.worked > 0 {
			r.suspension.parked, parked = time.Now().Round(0), append(parked, r) // only the wall clock counts sleep
		}
	}
	e.reviewParked()
	e.dismiss(errOwner, func(r *run) bool { return !r.isParked() })
	for _, r := range parked {
		r.tell(task.Up{Parked: []task.Key{r.key}})
	}
}

// reviewParked gives back the parked tasks that are no longer worth their memory, or that no copy would race.
func (e *Executor) reviewParked() {
	var parked []*run
	for _, r := range e.running {
		if r.isParked() {
			parked = append(parked, r)
		}
	}
	if len(parked) == 0 {
		return
	}
	slices.SortStableFunc(parked, func(a, b *run) int { return cmp.Compare(b.suspension.worked, a.suspension.worked) })
	p := parking{limit: e.config.MaxMemory}
	p.total, p.available = e.machineMemory()
	for _, r := range parked {
		with := p
		with.worked, with.waited, with.held = r.suspension.worked, time.Since(r.suspension.parked), p.held+r.suspension.memory
		if with.worthwhile() && !slices.ContainsFunc(r.claims, func(s *session) bool { return !s.features.Has(task.FeatureCheckpoint) }) {
			p.held = with.held
		} else {
			e.giveBack(errOwner, func(other *run) bool { return other == r })
		}
	}
}
