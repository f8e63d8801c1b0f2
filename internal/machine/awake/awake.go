// Package awake keeps a machine from going to sleep because nobody uses it. The screen
// still blanks and locks, and the lid still works. Every hold ends with this process.
package awake

import (
	"sync"
	"sync/atomic"
	"time"
)

// checkEvery is how soon a hold is taken again, as when the desktop has restarted or the owner has logged in.
const checkEvery = 10 * time.Second

// State is what became of the wish to stay awake. The zero value means that there is none.
type State struct {
	// Through names the service that keeps the machine awake. If none does, Err says why.
	Through string
	Err     error
}

// Keeper takes and releases a hold in the background, so that a service that hangs holds up no caller.
type Keeper struct {
	wanted  atomic.Bool
	state   atomic.Pointer[State]
	changed chan struct{}
	begin   func()
	stop    func()
	running sync.WaitGroup
}

// New returns a keeper that holds nothing, and runs nothing, until it is asked.
func New() *Keeper { return keeperOf(newHold(), checkEvery) }

func keeperOf(h *hold, every time.Duration) *Keeper {
	stop := make(chan struct{})
	k := &Keeper{changed: make(chan struct{}, 1), stop: sync.OnceFunc(func() { close(stop) })}
	k.begin = sync.OnceFunc(func() { k.running.Go(func() { k.run(h, every, stop) }) })
	k.state.Store(&State{})
	return k
}

func (k *Keeper) run(h *hold, every time.Duration, stop <-chan struct{}) {
	defer h.release()
	var again <-chan time.Time
	for {
		select {
		case <-stop:
			return
		case <-k.changed:
		case <-again:
		}
		var state State
		if again = nil; k.wanted.Load() {
			state.Through, state.Err = h.renew()
			again = time.After(every)
		} else {
			h.release()
		}
		k.state.Store(&state)
	}
}

// Want says whether the machine should stay awake. It returns at once.
func (k *Keeper) Want(awake bool) {
	if k.wanted.Swap(awake) != awake {
		k.begin()
		select {
		case k.changed <- struct{}{}:
		default:
		}
	}
}

// State tells whether the machine is being kept awake.
func (k *Keeper) State() State { return *k.state.Load() }

// Close lets the machine sleep.
func (k *Keeper) Close() {
	k.stop()
	k.running.Wait()
}
