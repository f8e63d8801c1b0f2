package availability

import (
	"time"

	"github.com/moyai-net/moyai/internal/machine/awake"
)

const (
	// linger bridges the gaps between tasks and jobs. A desktop that has long been idle sleeps as soon as it may.
	linger = 30 * time.Second
	// presentFor is how long after a key the owner is taken to be at the machine. No desktop sleeps that soon.
	presentFor = 30 * time.Second
)

// keeper is an [awake.Keeper], or a test's record of one.
type keeper interface {
	Want(awake bool)
	State() awake.State
}

// sleepWatch decides whether the machine is kept awake.
type sleepWatch struct {
	wanted      bool
	batteryRead time.Time
	discharging bool
}

// keepAwake tells the keeper, and returns the reason if the machine may sleep though it has work.
func (r *Rules) keepAwake(now time.Time, busy bool) (whyNot string) {
	m, w := r.machine, &r.sleep
	if m == nil {
		return ""
	}
	working := !busy && r.config.LastWorked != nil && now.Sub(r.config.LastWorked()) < linger
	if working && now.Sub(w.batteryRead) >= batteryEvery {
		w.batteryRead = now
		w.discharging, _ = m.onBattery() // a machine that does not tell has none
	}
	switch {
	case !working:
	case r.allowSleep.Load():
		whyNot = "its owner allows sleep"
	case w.discharging:
		whyNot = "it is on battery"
	case m.desktop && r.idle == nil && m.ownerIsPresent():
		// GNOME passes a hold on to logind, which may then refuse a person's own request to suspend.
		whyNot = "its owner is using it"
	}
	w.wanted = working && whyNot == ""
	m.keeper.Want(w.wanted)
	return whyNot
}

func (m *machine) ownerIsPresent() bool {
	idle, err := m.keyboardIdle()
	return err == nil && idle < presentFor
}

// AllowSleep changes [Config.AllowSleep], from the next look on.
func (r *Rules) AllowSleep(allow bool) { r.allowSleep.Store(allow) }

// Awake reports whether idle suspend is held off. While tasks run, the note says through what, or why not.
func (r *Rules) Awake() (held bool, note string) {
	if r.sensed == nil {
		return false, ""
	}
	state := r.sensed.keeper.State()
	switch {
	case state.Through != "":
		return true, "through " + state.Through
	case state.Err != nil:
		return false, state.Err.Error()
	}
	return false, r.status.Load().maySleep
}
