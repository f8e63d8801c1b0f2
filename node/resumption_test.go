package node_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/job/registry"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

const countJob = `steps: [{name: s, call: count, with: {to: sum}, %s}]`

// marathon is a world whose peers offer a function that adds up the numbers to 200, one a second.
type marathon struct {
	*world
	lock sync.Mutex
	// began has the number that each run went on from, and seconds is the work of all runs.
	began   []int
	seconds int
	// torn makes so many runs fail that start from a checkpoint.
	torn int
	// forgetful runs save nothing.
	forgetful bool
	// bulk is the size of a state, if it is to be large.
	bulk int
}

type tallyState struct {
	N, Sum int
	// Bulk keeps it from riding in a message.
	Bulk string
}

func inMarathon(t *testing.T, test func(*testing.T, *marathon)) {
	inWorld(t, func(t *testing.T, w *world) { test(t, &marathon{world: w}) })
}

func (m *marathon) with(change func()) {
	m.lock.Lock()
	defer m.lock.Unlock()
	change()
}

func (m *marathon) runner(p *simPeer) *simPeer {
	params := []jobs.Param{{Name: "to", Mode: jobs.ModeOut, Type: jobs.TypeFile}}
	Must(m.t, p.Handle(jobs.Function{Name: "count", Params: params}, func(ctx context.Context, task *node.Task) error {
		state := tallyState{Bulk: strings.Repeat(".", max(m.bulk, 20_000))}
		resumed, err := node.LoadCheckpoint(ctx, &state)
		m.with(func() {
			if m.began = append(m.began, state.N); resumed && m.torn > 0 {
				m.torn, err = m.torn-1, errors.New("the state is torn")
			}
		})
		for m.note(m.started, "count", p.config.Name); state.N < 200 && err == nil; {
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return ctx.Err()
			}
			state.N, state.Sum = state.N+1, state.Sum+state.N+1
			if m.with(func() { m.seconds++ }); !m.forgetful {
				err = node.SaveCheckpoint(ctx, state)
			}
		}
		return errors.Join(err, os.WriteFile(task.Paths["to"], fmt.Append(nil, state.Sum), 0o644))
	}))
	return p
}

func (m *marathon) runners(names ...string) {
	for _, name := range names {
		m.runner(m.addWorker(name, 1))
	}
}

// after returns the peer of a run, once that has lasted for some seconds.
func (m *marathon) after(run, seconds int) *simPeer {
	p := m.awaitRun("count", run)
	time.Sleep(time.Duration(seconds)*time.Second + 500*time.Millisecond)
	return p
}

// ends checks the result, and that no more than so many seconds of work were repeated.
func (m *marathon) ends(me *simPeer, job *jobs.Job, repeated int) jobs.TaskReport {
	m.t.Helper()
	report, _ := me.wait()
	equal(m.t, "the sum", Read(m.t, job, "sum"), "20100")
	if m.seconds > 200+repeated {
		m.t.Errorf("the runs began at %v, and took %d s in all", m.began, m.seconds)
	}
	return report.Tasks[0]
}

func TestATaskOutlivesThreeOfItsMachines(t *testing.T) {
	inMarathon(t, func(t *testing.T, m *marathon) {
		me := m.add("me", 0)
		m.runners("a", "b", "c", "d", "e")
		job := me.submit(fmt.Sprintf(countJob, "retries: 0"), jobs.Options{})
		for run := 1; run <= 3; run++ {
			runner := m.after(run, 42)
			report, err := me.Report(t.Context(), "last")
			Must(t, err)
			if task := report.Tasks[0]; time.Since(task.Checkpointed) > 6*time.Second || task.CheckpointSeconds < float64(35*run) {
				t.Errorf("run %d is reported as %+v", run, task)
			}
			runner.crash()
		}
		task := m.ends(me, job, 3*5)
		var resumed []float64
		for _, a := range *task.EarlierAttempts {
			resumed = append(resumed, a.ResumedSeconds)
		}
		if resumed = append(resumed, task.ResumedSeconds); len(resumed) != 4 || resumed[0] != 0 || resumed[1] < 35 || !slices.IsSorted(resumed) {
			t.Errorf("the attempts went on from %v", resumed)
		}
	})
}

func TestALeavingPeerHandsItsLastCheckpointOver(t *testing.T) {
	inMarathon(t, func(t *testing.T, m *marathon) {
		me := m.add("me", 0)
		m.runners("a")
		job := me.submit(fmt.Sprintf(countJob, "checkpoint_every: 1h"), jobs.Options{})
		m.after(1, 100).stop()
		time.Sleep(time.Minute)
		m.runners("b")
		m.ends(me, job, 0)
	})
}

func TestAPeerThatEndsItsMembershipHandsItsLastCheckpointOver(t *testing.T) {
	inMarathon(t, func(t *testing.T, m *marathon) {
		me := m.add("me", 0)
		m.runners("a")
		job := me.submit(fmt.Sprintf(countJob, "checkpoint_every: 1h"), jobs.Options{})
		leaver := m.after(1, 100)
		Must(t, leaver.Leave(t.Context()))
		m.runners("b")
		m.ends(me, job, 0)

		// It still works for itself.
		leaver.submit(`steps: [{call: make, with: {word: x, takes: 1s, to: x}}]`, jobs.Options{})
		leaver.wait()
	})
}

func TestTornCheckpointsCostNoRetry(t *testing.T) {
	for torn, want := range map[int]string{1: "[0 40 30]", 2: "[0 40 30 0]"} {
		inMarathon(t, func(t *testing.T, m *marathon) {
			me := m.add("me", 0)
			m.runners("a")
			job := me.submit(fmt.Sprintf(countJob, "retries: 0, checkpoint_every: 10200ms"), jobs.Options{})
			m.after(1, 45).crash()
			m.with(func() { m.torn = torn })
			m.runners("b")
			m.ends(me, job, 45)
			equal(t, "the runs' starts", fmt.Sprint(m.began), want)
		})
	}
}

func TestCheckpointsOutliveTheirCoordinator(t *testing.T) {
	inMarathon(t, func(t *testing.T, m *marathon) {
		me := m.add("me", 0)
		m.runners("a", "b")
		job := me.submit(fmt.Sprintf(countJob, "retries: 0"), jobs.Options{})
		runner := m.after(1, 100)
		me.stop()
		runner.crash()
		time.Sleep(time.Hour)
		me.start()
		m.ends(me, job, 5)
	})
}

func TestANewCoordinatorLeavesASavingTaskWhereItRuns(t *testing.T) {
	inMarathon(t, func(t *testing.T, m *marathon) {
		me := m.add("me", 0)
		m.runners("a", "b", "c")
		job := me.submit(fmt.Sprintf(countJob, "retries: 0"), jobs.Options{})
		m.after(1, 100)
		me.stop()
		me.start()
		m.ends(me, job, 0)
	})
}

func TestAKeeperGoesOnFromACheckpoint(t *testing.T) {
	inMarathon(t, func(t *testing.T, m *marathon) {
		me := m.add("me", 0)
		first, _ := m.addKeeper("k1", 0), m.addKeeper("k2", 0)
		m.runners("a", "b", "c", "d")
		job := me.detach(fmt.Sprintf(countJob, "retries: 0"), "k1 k2")
		for run, coordinator := range []*simPeer{me, first} {
			runner := m.after(run+1, 62)
			coordinator.crash()
			runner.crash()
		}
		m.after(3, 20)
		me.start()
		m.ends(me, job, 2*6)
	})
}

func TestResumeGoesOnFromACheckpoint(t *testing.T) {
	for name, c := range map[string]struct {
		keys    string
		options registry.Options
		began   int
	}{
		"resume":      {"retries: 0", registry.Options{Options: jobs.Options{Resume: true}}, 100},
		"afresh":      {"retries: 0", registry.Options{}, 0},
		"redo":        {"retries: 0", registry.Options{Redo: []string{"s"}}, 0},
		"another key": {"env: {A: b}", registry.Options{Options: jobs.Options{Resume: true}}, 0},
		"verified":    {"verify: 2", registry.Options{Options: jobs.Options{Resume: true}}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inMarathon(t, func(t *testing.T, m *marathon) {
				me := m.add("me", 0)
				m.runners("a", "b")
				job := me.submit(fmt.Sprintf(countJob, "checkpoint_every: 10010ms"), jobs.Options{})
				m.after(1, 102)
				Must(t, me.Cancel(t.Context(), "last"))
				// Only the submitter is left to have it.
				m.peers[1].crash()
				m.peers[2].crash()
				m.runners("c", "d")
				job.Steps = Job(t, fmt.Sprintf(countJob, c.keys)).Steps
				_, err := registry.Of(me.Node).Submit(Context(t), job, c.options)
				Must(t, err)
				m.ends(me, job, 302)
				equal(t, "the new start", slices.Max(m.began), c.began)
			})
		})
	}
}

func TestATimeoutKeepsTheWorkSoFar(t *testing.T) {
	inMarathon(t, func(t *testing.T, m *marathon) {
		me := m.add("me", 0)
		m.runners("a")
		job := me.submit(fmt.Sprintf(countJob, "timeout: 60500ms, retries: 1, checkpoint_every: 1h"), jobs.Options{})
		_, err := me.Wait(t.Context(), "last", jobs.Watcher{})
		failsWith(t, err, jobs.ErrTaskFailed)
		m.peers[1].crash()
		m.runners("b")
		_, err = me.Submit(Context(t), job, jobs.Options{Resume: true})
		Must(t, err)
		m.ends(me, job, 0)
		equal(t, "the runs' starts", fmt.Sprint(m.began), "[0 60 120 180]")
	})
}

func TestCheckpointsAreFreedWhenTheirTaskEnds(t *testing.T) {
	inMarathon(t, func(t *testing.T, m *marathon) {
		me := m.add("me", 0)
		m.runners("a", "b")
		m.settle()
		// The second step keeps the job going.
		me.submit(`steps: [{call: count, with: {to: sum}}, {call: use, with: {word: x, takes: 1h, from: sum, to: x}}]`, jobs.Options{})
		m.after(1, 101)
		for _, p := range m.peers[1:] {
			if pinned := p.Pinned(); pinned < 2*20_000 || pinned > 3*25_000 {
				t.Errorf("%s has %d bytes pinned, for two checkpoints", p.config.Name, pinned)
			}
			if cached := p.Stored() - p.Pinned(); cached > 25_000 {
				t.Errorf("%s has %d bytes of old checkpoints in its cache", p.config.Name, cached)
			}
		}
		time.Sleep(100 * time.Second)
		m.awaitRun("x", 1)
		m.settle()
		for _, p := range m.peers[1:] {
			equal(t, "pinned on "+p.config.Name, p.Pinned(), 0)
			equal(t, "cached on "+p.config.Name, p.Stored(), 0)
		}
	})
}

func TestLostWorkIsToldOfOnce(t *testing.T) {
	inMarathon(t, func(t *testing.T, m *marathon) {
		m.forgetful = true
		me := m.add("me", 0)
		m.runners("a", "b", "c", "d")
		me.submit(fmt.Sprintf(countJob, "retries: 0"), jobs.Options{})
		for run := 1; run <= 3; run++ {
			m.after(run, 90).stop()
		}
		var told []string
		_, err := me.Wait(t.Context(), "last", jobs.Watcher{Notice: func(text string) {
			if strings.Contains(text, "has lost") {
				told = append(told, text)
			}
		}})
		if Must(t, err); len(told) != 1 || !strings.Contains(told[0], `step "s" has lost 3m`) {
			t.Errorf("the user was told %q", told)
		}
	})
}

func TestCheckpointsLeaveTheSubmitterRoomForResults(t *testing.T) {
	inMarathon(t, func(t *testing.T, m *marathon) {
		m.bulk = 400_000
		me := m.add("me", 0, maxDisk(1<<20))
		m.runners("a")
		job := me.submit(fmt.Sprintf(countJob, "checkpoint_every: 30s"), jobs.Options{})
		runner := m.after(1, 100)
		if pinned := me.Pinned(); pinned < 400_000 || pinned > 3<<18 {
			t.Errorf("the submitter has %d bytes pinned", pinned)
		}
		// Only one fits, and that must be the newest.
		runner.crash()
		m.runners("b")
		m.ends(me, job, 12)
	})
}
