package availability

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// desk is a machine that a test sits at, and the tasks on it.
type desk struct {
	*testing.T
	*Rules
	home string

	mu        sync.Mutex
	desktop   bool
	blind     bool
	lastKey   time.Time
	load      float64
	unplugged bool
	state     string
	changes   int

	worksUntil time.Time
	held       bool
	holdsTaken int
}

func locked[T any](d *desk, read func() T) T {
	d.mu.Lock()
	defer d.mu.Unlock()
	return read()
}

func set[T any](d *desk, field *T, value T) {
	d.mu.Lock()
	defer d.mu.Unlock()
	*field = value
}

func (d *desk) enter(state string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.state = state
	d.changes++
}

type tasks struct{ *desk }

func (t tasks) Suspend(reason string) { t.enter("suspended: " + reason) }
func (t tasks) Park(reason string)    { t.enter("parked: " + reason) }
func (t tasks) Evict(reason string)   { t.enter("given back: " + reason) }
func (t tasks) Resume()               { t.enter("running") }

func atDesk(t *testing.T, test func(*desk)) {
	synctest.Test(t, func(t *testing.T) { test(&desk{T: t, home: t.TempDir(), desktop: true}) })
}

// restart starts the rules, in the place of any that ran before.
func (d *desk) restart(when, hours string) {
	d.Helper()
	if d.Rules != nil {
		d.check(d.Close())
	}
	var missing error
	if d.blind {
		missing = errors.New("no such sensor")
	}
	d.state = "running"
	rules, err := start(Config{Home: d.home, When: when, Hours: hours, Tasks: tasks{d}, LastWorked: d.lastWorked}, &machine{
		desktop: d.desktop,
		keyboardIdle: func() (time.Duration, error) {
			return locked(d, func() time.Duration { return time.Since(d.lastKey) }), missing
		},
		onBattery: func() (bool, error) { return locked(d, func() bool { return d.unplugged }), missing },
		otherLoad: func() (float64, bool) { return locked(d, func() float64 { return d.load }), true },
		keeper:    holds{d},
		close:     func() { holds{d}.Want(false) },
	})
	d.check(err)
	d.Rules = rules
	d.Cleanup(func() { d.check(rules.Close()) })
}

func (d *desk) check(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

// after waits, and then requires a state of the tasks and a status that agrees.
func (d *desk) after(wait time.Duration, want string) {
	d.Helper()
	time.Sleep(wait)
	synctest.Wait()
	got := locked(d, func() string { return d.state })
	if _, reason, _ := strings.Cut(got, ": "); !strings.HasPrefix(got, want) || d.Status().Busy != reason {
		d.Fatalf("tasks are %q and the status is %+v; want %q", got, d.Status(), want)
	}
}

func TestANudgedMouseLosesNoWork(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.restart("", "")
		d.after(time.Minute, "running")
		set(d, &d.lastKey, time.Now())
		d.after(time.Second, "suspended: its owner is using it")
		d.after(awayAfter-2*time.Second, "suspended")
		d.after(2*time.Second, "running")
		if d.changes != 2 {
			d.Errorf("tasks were told %d things, want 2", d.changes)
		}
	})
}

func TestTasksAreGivenBackIfTheOwnerStays(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.lastKey = time.Now()
		d.restart("idle", "")
		d.after(0, "suspended")
		for range 3 {
			set(d, &d.lastKey, time.Now())
			d.after(12*time.Second, "suspended")
		}
		set(d, &d.lastKey, time.Now())
		d.after(time.Second, "parked: its owner is using it")
		d.check(d.Pause(time.Second))
		d.after(0, "given back")
		d.after(awayAfter, "running")
		set(d, &d.lastKey, time.Now())
		d.after(time.Second, "suspended")
	})
}

func TestOtherPrograms(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.load = 0.2
		d.restart("idle", "")
		d.after(time.Minute, "running")
		set(d, &d.load, 1)
		d.after(lookEvery, "running")
		set(d, &d.load, 0)
		d.after(time.Minute, "running")
		set(d, &d.load, 0.5)
		d.after(time.Second, "suspended: other programs")
		d.after(giveBackAfter, "parked: other programs")
		set(d, &d.load, 0)
		d.after(calmAfter/2, "parked")
		d.after(calmAfter, "running")
	})
}

func TestBattery(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.restart("idle", "")
		set(d, &d.unplugged, true)
		d.after(batteryEvery, "suspended: it is on battery")
		d.after(giveBackAfter, "parked")
		set(d, &d.unplugged, false)
		d.after(batteryEvery, "running")
	})
}

func TestWhatWhenMeans(t *testing.T) {
	for _, c := range []struct {
		desktop            bool
		when, means, state string
	}{{true, "", "idle", "suspended"}, {true, "always", "always", "running"}, {false, "", "always", "running"}, {false, "idle", "idle", "suspended"}} {
		atDesk(t, func(d *desk) {
			d.desktop, d.load = c.desktop, 1
			d.restart(c.when, "")
			d.after(10*time.Second, c.state)
			if got := d.Status().When; got != c.means {
				d.Errorf("%+v means %s", c, got)
			}
		})
	}
}

func TestMissingSensorsAreReportedAndStopNothing(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.blind, d.lastKey, d.unplugged = true, time.Now(), true
		d.restart("idle", "")
		d.after(time.Minute, "running")
		if got := d.Status().MissingSensors; !slices.Equal(got, []string{"battery", "keyboard and mouse"}) {
			d.Errorf("missing: %q", got)
		}
	})
}

func TestHoursOpenAndClose(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.restart("always", time.Now().Add(time.Hour).Format("15:04-")+time.Now().Add(2*time.Hour).Format("15:04"))
		d.after(0, "suspended: it is outside its owner's hours")
		d.after(time.Hour-time.Second, "given back")
		d.after(time.Second, "running")
		d.after(time.Hour, "suspended")
	})
}

func TestAPauseSurvivesARestart(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.restart("always", "")
		d.check(d.Pause(0))
		d.after(0, "suspended: paused by its owner")
		d.after(giveBackAfter, "given back: paused")
		d.restart("always", "")
		d.after(0, "suspended: paused")
		d.check(d.Resume())
		d.after(0, "running")
		d.restart("always", "")
		d.after(0, "running")

		d.check(d.Pause(time.Hour))
		d.after(40*time.Minute, "given back: paused by its owner until")
		d.restart("always", "")
		d.after(19*time.Minute, "given back")
		d.after(time.Minute, "running")
	})
}

func TestResumeLeavesTheOtherRules(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.lastKey = time.Now()
		d.restart("idle", "")
		d.check(d.Pause(0))
		d.after(0, "suspended: paused")
		d.check(d.Resume())
		d.after(0, "suspended: its owner is using it")
	})
}

func TestAPauseThatCannotBeStoredStillHolds(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.restart("always", "")
		d.check(os.Remove(d.home))
		if d.Pause(0) == nil {
			d.Error("no error")
		}
		d.after(0, "suspended: paused")
	})
}

func TestAPeerWithNoTasksStoresAPause(t *testing.T) {
	config := Config{Home: t.TempDir(), When: "idle"}
	for _, want := range []string{"", "paused by its owner"} {
		rules, err := Start(config)
		if err != nil {
			t.Fatal(err)
		}
		if got := rules.Status(); got.Busy != want || got.When != "always" {
			t.Errorf("got %+v, want %q", got, want)
		}
		if err := errors.Join(rules.Pause(0), rules.Close()); err != nil {
			t.Fatal(err)
		}
		if rules.Resume() == nil {
			t.Error("stopped rules take a request")
		}
	}
	if err := os.WriteFile(filepath.Join(config.Home, pauseFile), []byte("?"), 0o600); err != nil {
		t.Fatal(err)
	}
	for run, want := range []bool{true, true, false} {
		rules, err := Start(config)
		if err != nil {
			t.Fatal(err)
		}
		if busy := rules.Status().Busy; (busy != "") != want {
			t.Errorf("after a damaged pause the peer is busy with %q", busy)
		}
		if run == 1 {
			err = rules.Resume()
		}
		if err := errors.Join(err, rules.Close()); err != nil {
			t.Fatal(err)
		}
	}
}
