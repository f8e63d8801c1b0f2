package coordinator

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

func stateAt(key task.Key, path string, worked time.Duration) *task.Checkpoint {
	data := []byte(worked.String())
	return &task.Checkpoint{Task: key, Worked: worked,
		Files: []task.File{{Entry: blocks.Entry{Path: path, Kind: blocks.File, CID: blocks.Sum(data), Size: int64(len(data))}, Data: data}}}
}

func (p played) say(message task.Up) { must(p.T, wire.Write(p.conn, message)) }

func (p played) isRefused(state *task.Checkpoint) {
	p.Helper()
	p.say(task.Up{Checkpoint: state})
	p.until(func(message task.Down) bool { return slices.Contains(message.Release, state.Key()) })
}

func TestACheckpointCountsOnlyIfItsTaskWasSentAndItsPathsAreSound(t *testing.T) {
	r := newRig(t)
	c, key := r.start()
	executor := r.offer(c, task.Offer{Busy: "not yet", Features: task.Understood})
	executor.isRefused(stateAt(key, "state", time.Hour))
	executor.say(task.Up{Busy: new("")})
	if executor.until(isAssign).Assign.Resume != nil {
		t.Fatal("the task starts from what no run of it made")
	}
	executor.say(task.Up{Started: []task.Key{key}})
	executor.isRefused(stateAt(key, "../state", time.Hour))
	executor.say(task.Up{Checkpoint: stateAt(key, "state", time.Minute), Returned: []task.Key{key}})
	if from := executor.until(isAssign).Assign.Resume; from == nil || from.Worked != time.Minute {
		t.Errorf("the task goes on from %+v", from)
	}
	view, _ := c.Feed().View()
	if !slices.ContainsFunc(view.Notices, func(text string) bool { return strings.Contains(text, "could not be saved") }) {
		t.Errorf("the user was told %q", view.Notices)
	}
}

func TestASuspendedTaskIsQueuedUntilItsPeerIsFree(t *testing.T) {
	r := newRig(t)
	c, key := r.start()
	executor := r.offer(c, task.Offer{Features: task.Understood})
	executor.until(isAssign)
	runs := func(want int) {
		t.Helper()
		executor.isRefused(stateAt(task.Key{}, "state", 1)) // all before it has been heard
		status, err := c.Status(t.Context())
		if must(t, err); status.Steps[0].Running != want {
			t.Errorf("%d tasks run, want %d", status.Steps[0].Running, want)
		}
	}
	runs(0)
	executor.say(task.Up{Started: []task.Key{key}})
	executor.say(task.Up{Busy: new("it is drained")})
	runs(1)
	executor.say(task.Up{Busy: new("its owner is back"), Suspended: []task.Key{key}})
	runs(0)
	if holds, err := c.Why(t.Context()); err != nil || len(holds) != 1 || !strings.Contains(holds[0].Reason, "is suspended on ") {
		t.Errorf("it waits for %+v: %v", holds, err)
	}
	executor.say(task.Up{Busy: new("its owner is back"), Parked: []task.Key{key}})
	runs(0)
	executor.say(task.Up{Busy: new("")})
	runs(1)
}

func TestARunThatWasCountedAsReturnedIsCancelled(t *testing.T) {
	r := newRig(t)
	c, key := r.start()
	executor := r.offer(c, task.Offer{})
	executor.until(isAssign)
	executor.say(task.Up{Busy: new("no more"), Returned: []task.Key{key}})
	executor.say(task.Up{Started: []task.Key{key}})
	executor.until(func(message task.Down) bool { return slices.Contains(message.Cancel, key) })
}

func TestTheEndOfACancelledRunIsNotTakenForThatOfTheNext(t *testing.T) {
	for _, fails := range []bool{false, true} {
		r := newRig(t)
		c, key := r.start()
		executor := r.offer(c, task.Offer{Features: task.Understood})
		executor.until(isAssign)
		// A checkpoint that is far ahead has the task cancelled and sent again.
		executor.say(task.Up{Checkpoint: stateAt(key, "state", time.Hour)})
		executor.until(func(message task.Down) bool { return len(message.Cancel) == 1 })
		executor.until(isAssign)
		late := task.Up{Returned: []task.Key{key}}
		if fails {
			signed, err := wire.Sign(r.home.Key(), task.Receipt{Key: key, Failure: &task.Failure{Reason: "exit status 1"}})
			must(t, err)
			late = task.Up{Receipt: &signed}
		}
		executor.say(late)
		executor.say(task.Up{Started: []task.Key{key}})
		last := stateAt(task.Key{}, "state", 1)
		executor.say(task.Up{Checkpoint: last})
		executor.until(func(message task.Down) bool {
			if isAssign(message) || len(message.Cancel) > 0 {
				t.Fatalf("the new run was given up: %+v", message)
			}
			return slices.Contains(message.Release, last.Key())
		})
		executor.say(task.Up{Returned: []task.Key{key}})
		executor.until(isAssign)
	}
}
