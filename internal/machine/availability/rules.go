// Package availability applies the rules by which a machine's owner lends it: only
// when idle, only at certain hours, and not while paused.
package availability

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moyai-net/moyai/scoring"
)

const (
	whenIdle   = "idle"
	whenAlways = "always"

	// Two looks must fit well within the 2 s in which tasks make way.
	lookEvery = 500 * time.Millisecond
	// The wall clock is polled, since timers stand still while a laptop sleeps.
	clockEvery  = time.Second
	sampleEvery = 5 * time.Second
	// giveBackAfter is how long a cause must last before suspended tasks go elsewhere.
	giveBackAfter = 30 * time.Second
)

// Tasks are what the rules control. Suspend, Park and Evict are repeated when the reason changes.
type Tasks interface {
	Suspend(reason string)
	// Park is Evict for an owner who may soon leave again.
	Park(reason string)
	Evict(reason string)
	Resume()
}

// Config holds the owner's choices.
type Config struct {
	// Home is the folder in which a pause is stored.
	Home string
	// When is "idle" or "always". Empty is idle on a desktop, and always elsewhere.
	When string
	// Hours are like "mon-fri 19:00-07:00, sat-sun", in local time. Empty is any time.
	Hours string
	// Sensors is nil if nothing may be read from the machine. When is then always.
	Sensors *scoring.Sensors
	// Tasks is nil on a peer that takes none.
	Tasks Tasks
	// LastWorked tells when a task last ran. While tasks do, idle suspend is held off, unless AllowSleep is set.
	LastWorked func() time.Time
	AllowSleep bool
	// Private marks a peer that is in no network, and so works only for its owner.
	Private bool
	// Logger is nil for silence.
	Logger *slog.Logger
}

// Status is the latest verdict.
type Status struct {
	When string
	// Busy says why no tasks are taken. It is empty if they are.
	Busy           string
	MissingSensors []string

	stays    stays
	maySleep string
}

// Rules watches the machine and the clock, and tells the tasks when to make way.
type Rules struct {
	config Config
	hours  hours
	// machine is sensed, or nil while there are no tasks to rule.
	machine, sensed *machine
	status          atomic.Pointer[Status]
	allowSleep      atomic.Bool
	requests        chan request
	stop            func()
	stopped         chan struct{}

	// The rest belongs to the goroutine of run.
	idle                 *idleWatch
	sleep                sleepWatch
	pause                pause
	stays                stays
	heldSince, ownerRead time.Time
	givenBack            bool
}

type request struct {
	// change precedes a new verdict, and save follows it.
	change func()
	save   func() error
	done   chan error
}

// Check reports a mistake in the values of [Config.When] or [Config.Hours].
func Check(when, hours string) error {
	_, err := parse(when, hours)
	return err
}

func parse(when, hours string) (hours, error) {
	if when != "" && when != whenIdle && when != whenAlways {
		return nil, fmt.Errorf("when is %q: it must be %s or %s", when, whenIdle, whenAlways)
	}
	return parseHours(hours)
}

// Start applies the first verdict before it returns.
func Start(config Config) (*Rules, error) {
	if config.Sensors == nil {
		return start(config, nil)
	}
	return start(config, thisMachine(config.Sensors))
}

func start(config Config, m *machine) (*Rules, error) {
	stop := make(chan struct{})
	r := &Rules{sensed: m, requests: make(chan request), stop: sync.OnceFunc(func() { close(stop) }), stopped: make(chan struct{})}
	var err error
	if r.hours, err = parse(config.When, config.Hours); err != nil {
		return nil, err
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if r.pause, err = loadPause(config); err != nil {
		return nil, err
	}
	if r.stays, err = loadStays(config.Home, config.Logger); err != nil {
		return nil, err
	}
	r.config = config
	r.AllowSleep(config.AllowSleep)
	if config.Private {
		r.ownerRead = time.Now() // A command that has just been typed does not wait for the desktop.
	}
	r.watchFor(config.When)
	r.status.Store(&Status{})
	r.judge(time.Now())
	go r.run(stop)
	return r, nil
}

func (r *Rules) run(stop <-chan struct{}) {
	defer close(r.stopped)
	defer func() {
		if r.machine != nil {
			r.machine.close()
		}
	}()
	for {
		select {
		case <-stop:
			r.noteStay(time.Now(), false)
			return
		case <-r.nextLook():
			r.judge(time.Now())
		case asked := <-r.requests:
			// The owner gets the machine back even if the disk is full.
			asked.change()
			r.judge(time.Now())
			asked.done <- asked.save()
		}
	}
}

func (r *Rules) nextLook() <-chan time.Time {
	switch {
	case r.idle != nil || r.sleep.wanted && r.machine.desktop:
		return time.After(lookEvery)
	case len(r.hours) > 0 || !r.heldSince.IsZero():
		return time.After(clockEvery)
	case r.machine != nil:
		return time.After(sampleEvery)
	}
	return nil
}

func (r *Rules) judge(now time.Time) {
	var (
		found   objection
		missing []string
	)
	if r.machine != nil && r.machine.desktop && r.config.Sensors != nil && now.Sub(r.ownerRead) >= sampleEvery {
		idle, err := r.machine.keyboardIdle()
		r.config.Sensors.NoteOwner(err == nil && idle < awayAfter)
		r.ownerRead = now
	}
	if r.idle != nil {
		found, missing = r.idle.look(now)
	} else if r.machine != nil {
		r.machine.otherLoad() // This keeps the history behind the score fresh.
	}
	if reason := r.pause.reason(now); reason != "" {
		found = objection{reason: reason, seen: now, chosen: true}
	} else if !r.hours.allow(now) {
		found = objection{reason: "it is outside its owner's hours", seen: now, chosen: true}
	}
	before := r.status.Load()
	if len(missing) > 0 && !slices.Equal(missing, before.MissingSensors) {
		r.config.Logger.Warn("--when idle goes by the remaining sensors", "missing", missing)
	}
	r.apply(found, before.Busy, now)
	r.noteStay(now, found.reason == "")
	maySleep := r.keepAwake(now, found.reason != "")
	r.status.Store(&Status{When: r.config.When, Busy: found.reason, MissingSensors: missing, stays: r.stays, maySleep: maySleep})
}

func (r *Rules) noteStay(now time.Time, taking bool) {
	if err := r.stays.note(r.config.Home, now, taking && r.machine != nil); err != nil {
		r.config.Logger.Debug("cannot store how long the peer has stayed", "error", err)
	}
}

// Stays returns the lengths of the last spells in which the peer took tasks, and of the present one.
func (r *Rules) Stays() (past []time.Duration, present time.Duration) {
	s := &r.status.Load().stays
	return s.past, s.length()
}

func (r *Rules) apply(found objection, before string, now time.Time) {
	if found.reason == "" {
		r.heldSince, r.givenBack = time.Time{}, false
	} else if r.heldSince.IsZero() {
		r.heldSince = now
	}
	// A nudged mouse suspends tasks for minutes, but only lasting use throws their work away.
	giveBack := found.reason != "" && !r.givenBack && found.seen.Sub(r.heldSince) >= giveBackAfter
	r.givenBack = r.givenBack || giveBack
	tasks, log := r.config.Tasks, r.config.Logger
	switch {
	case tasks == nil || found.reason == before && !giveBack:
	case found.reason == "":
		log.Info("taking tasks again")
		tasks.Resume()
	case r.givenBack && !found.chosen:
		log.Debug("giving back any tasks but long ones", "reason", found.reason)
		tasks.Park(found.reason)
	case r.givenBack:
		log.Debug("giving back any tasks", "reason", found.reason)
		tasks.Evict(found.reason)
	default:
		log.Info("taking no tasks", "reason", found.reason)
		tasks.Suspend(found.reason)
	}
}

// Pause stops tasks for a time, or until Resume if that is zero. It survives a restart.
func (r *Rules) Pause(length time.Duration) error {
	if length < 0 {
		return fmt.Errorf("cannot pause for %s: give a positive time", length)
	}
	p := pause{On: true}
	if length > 0 {
		p.Until = time.Now().Add(length).UnixMilli()
	}
	return r.setPause(p)
}

// Resume ends a pause. The other rules still hold.
func (r *Rules) Resume() error { return r.setPause(pause{}) }

func (r *Rules) setPause(p pause) error {
	return r.ask(func() { r.pause = p }, func() error { return p.save(r.config.Home) })
}

func (r *Rules) ask(change func(), save func() error) error {
	asked := request{change, save, make(chan error, 1)}
	select {
	case r.requests <- asked:
		return <-asked.done
	case <-r.stopped:
		return errors.New("the peer has stopped")
	}
}

// Status returns the latest verdict.
func (r *Rules) Status() Status { return *r.status.Load() }

// Close stops watching, and leaves the tasks as they are.
func (r *Rules) Close() error {
	r.stop()
	<-r.stopped
	return nil
}
