package availability

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/moyai-net/moyai/internal/machine/awake"
)

type holds struct{ *desk }

func (h holds) Want(held bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if held && !h.held {
		h.holdsTaken++
	}
	h.held = held
}

func (h holds) State() (state awake.State) {
	if locked(h.desk, func() bool { return h.held }) {
		state.Through = "the desk"
	}
	return state
}

const (
	kept     = "through the desk"
	unneeded = ""
)

func (d *desk) awakeAfter(wait time.Duration, want string) {
	d.Helper()
	time.Sleep(wait)
	synctest.Wait()
	if held, note := d.Awake(); held != (want == kept) || note != want {
		d.Fatalf("got %t, %q; want %q", held, note, want)
	}
}

func (d *desk) lastWorked() time.Time { return locked(d, func() time.Time { return d.worksUntil }) }

func (d *desk) work(length time.Duration) { set(d, &d.worksUntil, time.Now().Add(length)) }

func TestSmallTasksShareOneHold(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.restart("always", "")
		d.awakeAfter(time.Minute, unneeded)
		for range 20 {
			d.work(time.Millisecond)
			d.awakeAfter(10*time.Second, kept)
		}
		d.awakeAfter(linger, unneeded)
		if taken := locked(d, func() int { return d.holdsTaken }); taken != 1 {
			t.Errorf("%d holds were taken", taken)
		}
	})
}

func TestTheMachineMaySleepThoughItHasTasks(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.restart("always", "")
		d.work(time.Hour)
		d.awakeAfter(sampleEvery, kept)

		set(d, &d.lastKey, time.Now())
		d.awakeAfter(lookEvery, "its owner is using it")
		d.awakeAfter(presentFor+sampleEvery, kept)

		set(d, &d.unplugged, true)
		d.awakeAfter(batteryEvery, "it is on battery")
		set(d, &d.unplugged, false)
		d.awakeAfter(2*batteryEvery, kept)

		d.AllowSleep(true)
		d.awakeAfter(lookEvery, "its owner allows sleep")
		d.AllowSleep(false)
		d.awakeAfter(sampleEvery, kept)

		d.check(d.Pause(time.Minute))
		d.awakeAfter(0, unneeded)
		d.awakeAfter(time.Minute+clockEvery, kept)
		d.check(d.Close())
		d.awakeAfter(0, unneeded)
	})
}

func TestSuspendedTasksKeepNothingAwake(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.restart("idle", "")
		d.work(time.Hour)
		d.awakeAfter(lookEvery, kept)
		set(d, &d.lastKey, time.Now())
		d.awakeAfter(lookEvery, unneeded)
		d.awakeAfter(awayAfter, kept)
	})
}
