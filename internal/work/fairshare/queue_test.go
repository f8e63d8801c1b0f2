package fairshare

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const gib = 1 << 30

type (
	testTask = Task[*work, string]
	testLine = Line[*work, string]
)

type work struct {
	takes, began time.Duration
	started      bool
}

// machine runs a queue's tasks in steps of a second.
type machine struct {
	*Queue[*work, string]
	t       *testing.T
	now     time.Duration
	running []*testTask
	// had is the slot time of each line, and invited lists the invitations.
	had     map[string]time.Duration
	invited []string
}

func newMachine(t *testing.T, capacity Size) *machine {
	m := &machine{Queue: New[*work, string](1), t: t, had: map[string]time.Duration{}}
	m.SetCapacity(capacity)
	return m
}

// line makes a job with one line. The peer's owner is "owner".
func (m *machine) line(submitter, name string, size Size) *testLine {
	return m.NewLine(m.Join(submitter, submitter == "owner"), size, name)
}

func (m *machine) send(line *testLine, count int, takes time.Duration) (last *testTask) {
	for range count {
		last = &testTask{Value: &work{takes: takes}}
		m.Add(last, line, m.now)
		m.Ready(last, m.now)
		m.dispatch()
	}
	return last
}

func (m *machine) dispatch() {
	for start, invite := m.Next(m.now); start != nil || invite != nil; start, invite = m.Next(m.now) {
		if invite != nil {
			m.invited = append(m.invited, invite.Value)
			continue
		}
		start.Value.began, start.Value.started, m.running = m.now, true, append(m.running, start)
		if !m.Used().within(m.capacity) {
			m.t.Fatalf("%+v is in use, of %+v", m.Used(), m.capacity)
		}
	}
}

func (m *machine) end(t *testTask) {
	m.running = without(m.running, t)
	m.Remove(t, m.now)
	m.dispatch()
}

func (m *machine) pass(d time.Duration) {
	for end := m.now + d; m.now < end; {
		m.now += time.Second
		for _, t := range slices.Clone(m.running) {
			if m.had[t.line.Value] += time.Duration(t.line.size.Slots) * time.Second; m.now >= t.Value.began+t.Value.takes {
				m.end(t)
			}
		}
		m.Expire(m.now)
		m.dispatch()
	}
}

func (m *machine) expectRunning(want string) {
	m.t.Helper()
	counts := map[string]int{}
	for _, t := range m.running {
		counts[t.line.Value]++
	}
	if got := fmt.Sprint(counts); got != "map["+want+"]" {
		m.t.Errorf("at %v these run: %s, not %s", m.now, got, want)
	}
}

func (m *machine) expectEqualTime(names ...string) {
	m.t.Helper()
	for _, name := range names {
		if ratio := float64(m.had[name]) / float64(m.had[names[0]]); !(math.Abs(ratio-1) < 0.05) {
			m.t.Errorf("the times differ: %v", m.had)
		}
	}
}

func (m *machine) expectStart(t *testTask, by time.Duration) {
	m.t.Helper()
	if m.pass(by - m.now); !t.Value.started {
		m.t.Errorf("the task of %s has not started at %v", t.line.Value, m.now)
	}
}

func (m *machine) expectInvited(want ...string) {
	m.t.Helper()
	if m.dispatch(); !slices.Equal(m.invited, want) {
		m.t.Errorf("at %v these were invited: %v, not %v", m.now, m.invited, want)
	}
	m.invited = nil
}

var one = Size{Slots: 1}

func TestTimeIsSharedWhateverTheShapeOfTasks(t *testing.T) {
	m := newMachine(t, Size{Slots: 4})
	m.send(m.line("alice", "long", one), 100, 10*time.Minute)
	m.send(m.line("bob", "short", one), 30_000, 3*time.Second)
	m.send(m.line("carol", "wide", Size{Slots: 4}), 500, time.Minute)
	m.pass(12 * time.Hour)
	m.expectEqualTime("long", "short", "wide")
	if all := m.had["long"] + m.had["short"] + m.had["wide"]; all < 47*time.Hour {
		t.Errorf("the slots were busy for %v of 48h", all)
	}
}

func TestGPUIsSharedByTime(t *testing.T) {
	m := newMachine(t, Size{Slots: 8, GPUs: 1})
	m.send(m.line("alice", "long", Size{Slots: 1, GPUs: 1}), 100, 10*time.Minute)
	m.send(m.line("bob", "short", Size{Slots: 1, GPUs: 1}), 1000, time.Minute)
	m.pass(10 * time.Hour)
	m.expectEqualTime("long", "short")
}

func TestPriorityTakesNobodysShare(t *testing.T) {
	m := newMachine(t, Size{Slots: 4})
	bulk, urgent := m.line("alice", "bulk", one), m.line("alice", "urgent", one)
	m.send(bulk, 1000, time.Second)
	m.send(urgent, 1000, time.Second)
	m.send(m.line("bob", "other", one), 1000, time.Second)
	m.pass(time.Minute)
	m.expectRunning("bulk:1 other:2 urgent:1")
	urgent.job.SetPriority(10, m.now)
	m.pass(time.Minute)
	m.expectRunning("other:2 urgent:2")
	// Neither job has run up a debt meanwhile, and nor has a new one.
	urgent.job.SetPriority(0, m.now)
	m.pass(time.Second)
	m.expectRunning("bulk:1 other:2 urgent:1")
}

func TestOwnerGoesFirst(t *testing.T) {
	m := newMachine(t, Size{Slots: 2})
	m.send(m.line("alice", "guest", one), 100, time.Second)
	m.send(m.line("owner", "own", one), 200, time.Second)
	for range 100 {
		m.pass(time.Second)
		m.expectRunning("own:2")
	}
	m.send(m.line("bob", "late", one), 100, time.Second)
	m.pass(2 * time.Second)
	m.expectRunning("guest:1 late:1")
}

func TestTasksPassOneThatLacksMemoryAndDoNotStarveIt(t *testing.T) {
	m := newMachine(t, Size{Slots: 8, Memory: 8 * gib})
	large := Size{Slots: 1, Memory: 5 * gib}
	m.send(m.line("alice", "first", large), 1, 100*time.Second)
	second := m.send(m.line("alice", "second", large), 1, time.Second)
	m.send(m.line("bob", "small", Size{Slots: 1, Memory: gib / 4}), 1000, 7*time.Second)
	m.expectRunning("first:1 small:7")
	m.expectStart(second, 100*time.Second)

	m = newMachine(t, Size{Slots: 8, Memory: 8 * gib})
	small := m.line("bob", "small", Size{Slots: 1, Memory: gib})
	for i := range 8 {
		m.send(small, 1, time.Duration(i+10)*time.Second)
	}
	m.send(small, 1000, 20*time.Second)
	m.expectStart(m.send(m.line("alice", "large", Size{Slots: 1, Memory: 7 * gib}), 1, time.Second), 17*time.Second)
}

func TestStepsOfOneJobPassEachOther(t *testing.T) {
	m := newMachine(t, Size{Slots: 4, GPUs: 1})
	train := m.line("alice", "train", Size{Slots: 1, GPUs: 1})
	m.send(train, 3, time.Hour)
	m.send(m.NewLine(train.job, one, "plot"), 10, time.Minute)
	m.expectRunning("plot:3 train:1")
}

func TestShortTasksUseTheSlotsThatAWideOneWaitsBeside(t *testing.T) {
	m := newMachine(t, Size{Slots: 4})
	m.send(m.line("alice", "long", one), 1, time.Hour)
	wide := m.send(m.line("bob", "wide", Size{Slots: 4}), 1, time.Second)
	m.send(m.line("carol", "short", one), 10_000, 7*time.Second)
	m.expectRunning("long:1")
	m.pass(time.Minute)
	m.expectRunning("long:1 short:3")
	m.expectStart(wide, time.Hour+7*time.Second)
}

func TestLongTasksDoNotTakeTheWholePeerInTurn(t *testing.T) {
	m := newMachine(t, Size{Slots: 8})
	alice, bob := m.line("alice", "a", one), m.line("bob", "b", one)
	for i := range 400 {
		m.send(alice, 1, time.Duration(50+i*7%20)*time.Minute)
		m.send(bob, 1, time.Duration(50+i*11%20)*time.Minute)
	}
	m.pass(5 * time.Hour)
	for range 30 {
		m.pass(20 * time.Minute)
		if held := alice.job.used.Slots; held < 3 || held > 5 {
			t.Errorf("at %v one of two members holds %d of 8 slots", m.now, held)
		}
	}
}

func TestInvitations(t *testing.T) {
	m := newMachine(t, one)
	bulk, small := m.line("alice", "bulk", one), m.line("bob", "small", one)
	m.send(bulk, 100, 20*time.Second)
	m.Want(small, true, m.now)
	m.expectInvited()
	m.pass(20 * time.Second)
	m.expectInvited("small")

	// The slot is kept while the task fetches, but not for ever.
	slow := &testTask{Value: &work{takes: time.Second}}
	m.Add(slow, small, m.now)
	m.pass(fetchWithin - time.Second)
	m.expectRunning("")
	m.pass(time.Second)
	m.expectRunning("bulk:1")
	m.Ready(slow, m.now)
	m.pass(21 * time.Second)
	m.expectInvited("small")
	m.send(small, 1, time.Second)
	m.expectRunning("small:1")

	// A job that does not answer is not asked again until it speaks.
	m.pass(time.Second + answerWithin)
	m.expectInvited("small")
	m.expectRunning("bulk:1")
	m.pass(time.Minute)
	m.expectInvited()
	m.Want(small, true, m.now)
	m.pass(40 * time.Second)
	m.expectInvited("small")
}

func TestOneSlotInvitesOneJobAndTasksThatAreHereGoFirst(t *testing.T) {
	m := newMachine(t, one)
	m.send(m.line("alice", "first", one), 1, time.Second)
	lines := map[string]*testLine{}
	for i := range 500 {
		line := m.line("alice", fmt.Sprint(i), one)
		lines[line.Value] = line
		m.Want(line, true, m.now)
	}
	m.send(m.line("alice", "here", one), 1, time.Second)
	m.pass(time.Second)
	m.expectRunning("here:1")
	m.pass(time.Second)
	if len(m.invited) != 1 {
		t.Fatalf("invited: %v", m.invited)
	}
	m.Want(lines[m.invited[0]], false, m.now)
	if m.dispatch(); len(m.invited) != 2 || m.invited[0] == m.invited[1] {
		t.Errorf("invited after a refusal: %v", m.invited)
	}
}

func TestYieldingEvensSharesOutAndThenStops(t *testing.T) {
	m := newMachine(t, Size{Slots: 4})
	sendLong := func(line *testLine) { m.send(line, 1, 1000*time.Hour) }
	alice, bob := m.line("alice", "a", one), m.line("bob", "b", one)
	for range 8 {
		sendLong(alice)
	}
	yields, saving := 0, true
	pass := func(minutes int) {
		for range minutes * 6 {
			m.pass(10 * time.Second)
			for _, t := range m.running {
				if saving && m.now%(5*time.Minute) == 0 {
					t.Saved = m.now
				}
			}
			if t := m.Yielder(m.now); t != nil {
				yields++
				m.end(t)
				sendLong(t.line)
			}
		}
	}
	pass(60)
	for range 8 {
		sendLong(bob)
	}
	saving = false
	if pass(6); yields != 0 {
		t.Errorf("%d tasks yielded at once, to their own submitter, or long after a checkpoint", yields)
	}
	saving = true
	pass(10)
	m.expectRunning("a:2 b:2")
	if pass(24 * 60); yields != 2 {
		t.Errorf("%d tasks yielded in a day, and two suffice", yields)
	}
}

// Whatever comes and goes, nothing is overcommitted, every task starts, and nothing is left behind.
func TestRandomTasksAllStart(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := newMachine(t, Size{Slots: 6, Memory: 12 * gib, GPUs: 2})
		var lines []*testLine
		for range 6 {
			size := Size{Slots: cmp.Or(random.IntN(2)*random.IntN(7), 1), Memory: random.Int64N(2) * random.Int64N(13) * gib, GPUs: random.IntN(2) * random.IntN(3)}
			lines = append(lines, m.line([]string{"alice", "bob", "owner"}[random.IntN(3)], "", size))
		}
		var tasks []*testTask
		var serial time.Duration
		for range 100 {
			switch line := lines[random.IntN(len(lines))]; random.IntN(8) {
			case 0:
				m.Want(line, random.IntN(2) == 0, m.now)
			case 1:
				line.job.SetPriority(random.IntN(3), m.now)
			case 2:
				if len(tasks) > 0 {
					gone := tasks[random.IntN(len(tasks))]
					tasks = without(tasks, gone)
					m.end(gone)
				}
			default:
				takes := time.Duration(1+random.IntN(20)) * time.Second
				tasks, serial = append(tasks, m.send(line, 1, takes)), serial+takes+answerWithin
			}
			m.pass(time.Duration(random.IntN(3)) * time.Second)
		}
		for _, task := range tasks {
			m.expectStart(task, max(m.now, 200*time.Second+serial))
		}
		for _, line := range lines {
			m.Want(line, false, m.now)
			m.Leave(line.job)
		}
		if !m.Empty() {
			t.Fatalf("seed %d leaves %+v", seed, m.Queue)
		}
	}
}
