package coordinator

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// maxOthers bounds what a peer may claim that other jobs ask of it.
const maxOthers = 1 << 20

// takeLoad follows the executor's verdicts too, since the scheduler drops what it hears of a need that is not yet met.
func (c *Coordinator) takeLoad(e *executor, load task.Load) {
	load.Slots, load.Short = min(max(load.Slots, 0), maxOthers), slices.Clone(load.Short[:min(len(load.Short), task.MaxShortages)])
	for _, text := range []*string{&load.Holder.Job, &load.Holder.Name, &load.Holder.Submitter} {
		*text = remark(*text)
	}
	var rooms []scheduler.Room
	for _, short := range load.Short {
		rooms = append(rooms, scheduler.Room{Need: short.Need, Tasks: min(max(short.Room, 0), maxSlots)})
	}
	e.load = load
	c.scheduler.SetLoad(e.number, load.Slots, rooms)
}

func (c *Coordinator) takeInvitations(e *executor, needs []int) {
	for _, need := range needs[:min(len(needs), maxSlots)] {
		if need >= 0 && need < len(e.verdicts) {
			c.scheduler.Invited(e.number, need)
		}
	}
}

// lackOf says what keeps an executor from starting one more task of a need, and who holds that. It is empty if nothing does.
func (c *Coordinator) lackOf(e *executor, need int) string {
	asked := c.plan.Needs()[need]
	running, slots := 0, e.load.Slots
	for t, r := range e.runs {
		if its := c.plan.NeedOf(t.step); !r.started.IsZero() {
			if slots += max(c.plan.Needs()[its].CPUs, 1); its == need {
				running++
			}
		}
	}
	var lack string
	switch i := slices.IndexFunc(e.load.Short, func(s task.Shortage) bool { return s.Need == need && running >= s.Room }); {
	case i >= 0 && e.load.Short[i].GPUs:
		lack = "has no free GPU"
	case i >= 0:
		lack = "has too little free memory"
	case slots+max(asked.CPUs, 1) <= e.slots:
		return ""
	case asked.CPUs > 1:
		lack = fmt.Sprintf("has fewer than %d free slots (it has %d)", asked.CPUs, e.slots)
	default:
		lack = fmt.Sprintf("has no free slot (it has %d)", e.slots)
	}
	if holder := e.load.Holder; holder.Job != "" {
		lack += fmt.Sprintf(": it runs job %s (%q) for %s", holder.Job, holder.Name, cmp.Or(holder.Submitter, "another member"))
	}
	return lack
}

// waitOnPeer says why a task that was sent has not started, and whether another job is in its way.
func (c *Coordinator) waitOnPeer(t *taskState) (reason string, behindOthers bool) {
	runners := c.scheduler.Runners(t.id)
	if len(runners) == 0 {
		return "waits for a peer", false
	}
	e := c.executors.byNumber[runners[0]]
	if lack := c.lackOf(e, c.plan.NeedOf(t.step)); lack != "" {
		return fmt.Sprintf("waits on %s, which %s", e.name, lack), e.load.Slots > 0 || len(e.load.Short) > 0
	}
	return fmt.Sprintf("is on %s, fetching its inputs or about to start", e.name), false
}
