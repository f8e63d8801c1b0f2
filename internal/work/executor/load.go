package executor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/work/fairshare"
)

// maxWeighedNeeds is how many of a job's needs are looked at for shortages.
const maxWeighedNeeds = 64

// toldLoad is what a coordinator knows of this peer's load.
type toldLoad struct {
	task.Load
	// next is the earliest time for another heartbeat to carry it.
	next time.Duration
}

// lineUp gives each of the session's needs from first on its line in the queue, in place of any earlier one.
func (e *Executor) lineUp(s *session, first int) {
	s.lines = append(s.lines, make([]*line, len(s.needs)-len(s.lines))...)
	for i := first; i < len(s.needs); i++ {
		n, old := s.needs[i], s.lines[i]
		wanted := old != nil && old.Wants()
		if s.lines[i] = nil; wanted {
			e.queue.Want(old, false, e.now())
		}
		if isMet(n.verdict) {
			s.lines[i] = e.queue.NewLine(s.job.share, n.size(), asker{s, i})
			e.queue.Want(s.lines[i], wanted, e.now())
		}
	}
}

// want takes a coordinator's wish for turns. Its error means that the coordinator broke the protocol.
func (e *Executor) want(s *session, want task.Want) error {
	if want.Need < 0 || want.Need >= len(s.needs) {
		return fmt.Errorf("it wants turns for need %d, and has told of %d", want.Need, len(s.needs))
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if line := s.lines[want.Need]; line != nil && !s.over {
		e.queue.Want(line, want.More, e.now())
		e.dispatch()
	}
	return nil
}

func (e *Executor) wantNoMore(s *session) {
	for _, line := range s.lines {
		if line != nil {
			e.queue.Want(line, false, e.now())
		}
	}
}

func (e *Executor) setPriority(s *session, priority int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !s.over {
		s.job.share.SetPriority(priority, e.now())
		e.dispatch()
	}
}

// invite tells of all starts first: the coordinator takes any task that has not started to be on its way.
func (a asker) invite() {
	a.session.reportStarted()
	a.session.send(task.Up{Invited: []int{a.need}})
}

func (e *Executor) loadFor(s *session) task.Load {
	load, scarce := task.Load{Slots: e.queue.Others(s.job.share)}, fairshare.Slots
	for i, line := range s.lines[:min(len(s.lines), maxWeighedNeeds)] {
		if line == nil || len(load.Short) == task.MaxShortages {
			continue
		}
		if of, room, short := e.queue.Shortage(line); short {
			load.Short, scarce = append(load.Short, task.Shortage{Need: i, Room: room, GPUs: of == fairshare.GPUs}), max(scarce, of)
		}
	}
	if holder := e.queue.Holder(s.job.share, scarce); holder != nil {
		j := holder.Value.job
		load.Holder = task.Holder{Job: brief(j.id), Name: brief(j.name), Submitter: brief(j.submitterName)}
	}
	return load
}

func brief(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), task.MaxHolderName)], "")
}

// newLoad returns the load for an offer or a heartbeat, or nil if that has nothing to say or must wait.
func (e *Executor) newLoad(s *session) *task.Load {
	if !s.features.Has(task.FeatureLoad) || e.now() < s.told.next {
		return nil
	}
	// How long the queue of a full peer is matters only for where a job's first tasks go.
	load, slots := e.loadFor(s), e.config.Slots
	if min(load.Slots, slots) == min(s.told.Slots, slots) && slices.Equal(load.Short, s.told.Short) && load.Holder == s.told.Holder {
		return nil
	}
	return e.spendOn(s, load)
}

func (e *Executor) spendOn(s *session, load task.Load) *task.Load {
	bytes := len(wire.Marshal(task.Up{Load: &load})) * len(e.jobs)
	s.told = toldLoad{load, max(s.told.next, e.now()) + time.Duration(bytes)*time.Second/task.LoadRate}
	return &load
}

// correctLoad follows a task's arrival. If it is behind other jobs' work that its
// coordinator cannot know of, that learns at once, and can move it to a free peer.
func (e *Executor) correctLoad(s *session) {
	if e.queue.Others(s.job.share) == 0 || s.told.Slots >= e.config.Slots || !s.features.Has(task.FeatureLoad) {
		return
	}
	load := e.loadFor(s)
	tighter := slices.ContainsFunc(load.Short, func(now task.Shortage) bool {
		return !slices.ContainsFunc(s.told.Short, func(told task.Shortage) bool { return told.Need == now.Need && told.Room <= now.Room })
	})
	if tighter || e.queue.Misleads(s.told.Slots, s.job.share) {
		s.send(task.Up{Load: e.spendOn(s, load)})
	}
}
