// Package scoring lets a peer judge how well placed it is to take tasks. The
// readings stay on the peer; only the score leaves it.
package scoring

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/moyai-net/moyai/internal/sensor"
)

const (
	// shortestSpan keeps a sample well above the system's clock tick.
	shortestSpan = 400 * time.Millisecond
	historySpan  = 30 * time.Second
)

// Sensors keeps the recent history of this machine. It takes a sample when it
// is asked and the last one is old, so it costs nothing in between. It is safe
// for concurrent use.
type Sensors struct {
	read   func() (counters, error)
	latest atomic.Pointer[summary]

	sampling sync.Mutex
	previous counters
	history  []sample
}

// counters are raw readings.
type counters struct {
	cpu        sensor.CPUTimes
	own        time.Duration
	ownKnown   bool
	freeMemory float64
}

// sample describes the time since the sample before it, in shares of the whole machine.
type sample struct {
	at         time.Time
	load       float64
	otherLoad  float64
	freeMemory float64
}

// summary is what callers get, worked out once for each sample.
type summary struct {
	sample
	score      float32
	otherKnown bool
}

// NewSensors returns this machine's sensors. It reads nothing until it is asked.
func NewSensors() *Sensors { return newSensors(readCounters) }

func newSensors(read func() (counters, error)) *Sensors {
	s := &Sensors{read: read}
	s.latest.Store(&summary{score: unknownScore})
	return s
}

func readCounters() (counters, error) {
	cpu, err := sensor.CPU()
	if err != nil {
		return counters{}, err
	}
	own, err := sensor.OwnCPU()
	now := counters{cpu: cpu, own: own, ownKnown: err == nil, freeMemory: unknownScore}
	if memory, err := mem.VirtualMemory(); err == nil {
		now.freeMemory = share(memory.Available, memory.Total)
	}
	return now, nil
}

// Score runs from 0, for a machine with nothing to spare, to 1 for an empty one.
func (s *Sensors) Score() float32 { return s.summary().score }

// Load is the share of the machine's CPU time in use, from 0 to 1.
func (s *Sensors) Load() float64 { return s.summary().load }

// OtherLoad is the part of [Sensors.Load] that is due neither to this process
// and its descendants nor to programs of low priority.
func (s *Sensors) OtherLoad() (load float64, known bool) {
	latest := s.summary()
	return latest.otherLoad, latest.otherKnown
}

// summary never waits for another caller's reading.
func (s *Sensors) summary() *summary {
	if s.sampling.TryLock() {
		defer s.sampling.Unlock()
		if now := time.Now(); now.Sub(s.latest.Load().at) >= shortestSpan {
			s.latest.Store(s.takeSample(now))
		}
	}
	return s.latest.Load()
}

func (s *Sensors) takeSample(at time.Time) *summary {
	now, err := s.read()
	if err != nil {
		return &summary{sample: sample{at: at}, score: unknownScore}
	}
	total, busy := now.cpu.Total-s.previous.cpu.Total, now.cpu.Busy-s.previous.cpu.Busy
	latest := sample{at: at, load: share(busy, total), freeMemory: now.freeMemory}
	// The first load is the average since boot, which says nothing of who is here
	// now. Own time falls when a process was missed as it ended.
	if own := now.own - s.previous.own; now.ownKnown && s.previous.ownKnown && own >= 0 {
		latest.otherLoad = share(busy-max(own, now.cpu.Background-s.previous.cpu.Background), total)
	}
	s.previous = now
	s.history = append(slices.DeleteFunc(s.history, func(old sample) bool { return at.Sub(old.at) > historySpan }), latest)
	return &summary{sample: latest, score: headroom(s.history), otherKnown: now.ownKnown}
}

func share[N time.Duration | uint64](part, whole N) float64 {
	if whole <= 0 {
		return 0
	}
	return min(max(float64(part)/float64(whole), 0), 1)
}
