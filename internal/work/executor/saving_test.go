package executor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// saving starts a job whose coordinator understands checkpoints.
func (r *rig) saving(submitter peer.ID, needs ...task.Need) *coordinator {
	r.t.Helper()
	announcement := r.newAnnouncement(submitter, "job", needs...)
	announcement.Features = task.Features{task.FeatureCheckpoint}
	return r.coordinate(submitter, announcement)
}

func isCheckpoint(m task.Up) bool { return m.Checkpoint != nil }

func (c *coordinator) checkpoint() task.Checkpoint {
	c.r.t.Helper()
	return *c.await("a checkpoint", isCheckpoint).Checkpoint
}

// earlierCheckpoint must have come before the message that was last waited for.
func (c *coordinator) earlierCheckpoint() task.Checkpoint {
	c.r.t.Helper()
	if !slices.ContainsFunc(c.ahead, isCheckpoint) {
		c.r.t.Fatal("no checkpoint came first")
	}
	return c.checkpoint()
}

func (c *coordinator) resume(spec task.Spec, from task.Checkpoint) task.Key {
	c.send(task.Down{Assign: &task.Assign{Key: from.Task, Attempt: 2, Spec: spec, Resume: &from, Sources: c.r.sources(slices.Concat(spec.Inputs, from.Files))}})
	return from.Task
}

func TestAGoFunctionSavesAndLoads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, tally, deaf := newGoRig(t, nil), jobs.Function{Name: "tally"}, make(chan struct{})
		// It adds a mark each second, and at the thirtieth ignores its context.
		r.register(tally, func(ctx context.Context, in *Invocation) error {
			marks, _, err := in.Load()
			for err == nil && len(marks) != 20 {
				select {
				case <-time.After(time.Second):
					marks = append(slices.Clone(marks), 'x')
				case <-ctx.Done():
					in.Save(append(slices.Clone(marks), '!'))
					return nil
				}
				if in.Save(marks); len(marks) == 30 {
					<-deaf
				}
			}
			return errors.New("twenty")
		})
		c, spec := r.saving(alice, needOf(tally)), task.Spec{Step: "tally"}
		key := c.assign(spec)
		time.Sleep(7500 * time.Millisecond)
		c.send(task.Down{Yield: []task.Key{key}})
		c.awaitReturn(key)
		equal(t, "when it first saved", c.earlierCheckpoint().Worked.Round(2*time.Second) <= functionEvery+time.Second, true)
		last := c.earlierCheckpoint()
		equal(t, "its last state", string(last.Files[0].Data), "xxxxxxx!")

		c.resume(spec, last)
		failed(t, c.receipt(), task.TaskFault, "twenty")
		for slices.ContainsFunc(c.ahead, isCheckpoint) {
			last = c.checkpoint()
		}
		equal(t, "its state when it failed", string(last.Files[0].Data), "xxxxxxx!"+strings.Repeat("x", 12))
		equal(t, "its work", last.Worked, 19500*time.Millisecond)

		last.Files[0] = inline(functionStatePath, strings.Repeat("y", 29))
		c.resume(spec, last)
		time.Sleep(2 * time.Second)
		asked := time.Now()
		r.Evict("busy")
		c.awaitReturn(key)
		equal(t, "the wait for a function that does not return", time.Since(asked), task.SaveWithin)
		equal(t, "its state", len(c.earlierCheckpoint().Files[0].Data), 30)
		close(deaf)
	})
}

func TestWhatAGoFunctionCannotSaveIsKnownToBeLeftOut(t *testing.T) {
	for want, do := range map[string]func(*Invocation){
		"":              func(*Invocation) {},
		"stdout":        func(in *Invocation) { _, _ = in.Stdout.Write([]byte("the first half\n")) },
		"spawned steps": func(in *Invocation) { in.Spawn([]jobs.Step{{Run: "true"}}) },
	} {
		synctest.Test(t, func(t *testing.T) {
			r, halves := newGoRig(t, nil), jobs.Function{Name: "halves"}
			r.register(halves, func(_ context.Context, in *Invocation) error {
				if _, resumed, err := in.Load(); resumed {
					return err
				}
				do(in)
				in.Save([]byte("half"))
				return errors.New("enough")
			})
			c, spec := r.saving(alice, needOf(halves)), task.Spec{Step: "halves"}
			failed(t, c.run(spec), task.TaskFault, "enough")
			equal(t, "what the result lacks", c.success(c.resume(spec, c.earlierCheckpoint())).LeftOut, want)
		})
	}
}

func TestWhatIsWorthParking(t *testing.T) {
	const gib, hour = 1 << 30, time.Hour
	for name, c := range map[string]struct {
		worked, waited         time.Duration
		held, limit, available int64
		want                   bool
	}{
		"hours of work in little memory":   {3 * hour, hour, gib, 0, 10 * gib, true},
		"a minute of work":                 {time.Minute, 0, gib, 0, 10 * gib, false},
		"ten minutes, for half an hour":    {10 * time.Minute, hour / 2, gib, 0, 10 * gib, true},
		"ten minutes, for an hour":         {10 * time.Minute, hour, 0, 0, 10 * gib, false},
		"half the memory, for an hour":     {3 * hour, hour, 10 * gib, 0, 8 * gib, true},
		"half the memory, for two":         {3 * hour, 2 * hour, 10 * gib, 0, 8 * gib, false},
		"days of work, through a day":      {48 * hour, 11 * hour, gib, 0, 10 * gib, true},
		"days of work, beyond the bound":   {48 * hour, 12 * hour, gib, 0, 10 * gib, false},
		"within the owner's cap":           {3 * hour, 0, 2 * gib, 2 * gib, 10 * gib, true},
		"past the owner's cap":             {3 * hour, 0, 3 * gib, 2 * gib, 10 * gib, false},
		"on a machine that is short of it": {3 * hour, 0, gib, 0, 3 * gib, false},
	} {
		p := parking{worked: c.worked, waited: c.waited, held: c.held, limit: c.limit, total: 20 * gib, available: c.available}
		equal(t, name, p.worthwhile(), c.want)
	}
}
