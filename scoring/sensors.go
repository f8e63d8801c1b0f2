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
	// Below quietLoad it matters little whose the load is, and finding out is the dearest reading.
	quietLoad = 0.1
)

// Sensors keeps the recent history of this machine. It takes a sample when it
// is asked and the last one is old, so it costs nothing in between. It is safe
// for concurrent use.
type Sensors struct {
	read    func() (counters, error)
	readOwn func() (time.Duration, error)
	latest  atomic.Pointer[summary]

	sampling sync.Mutex
	previous counters
	history  []sample
	// own is the CPU time of this process tree, and ownFresh says that the last sample read it.
	own      time.Duration
	ownFresh bool
	ownErr   error
}

// counters are raw readings.
type counters struct {
	cpu        sensor.CPUTimes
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
func NewSensors() *Sensors { return newSensors(readCounters, sensor.OwnCPU) }

func newSensors(read func() (counters, error), readOwn func() (time.Duration, error)) *Sensors {
	s := &Sensors{read: read, readOwn: readOwn}
	s.latest.Store(&summary{score: unknownScore})
	return s
}

func readCounters() (counters, error) {
	cpu, err := sensor.CPU()
	if err != nil {
		return counters{}, err
	}
	now := counters{cpu: cpu, freeMemory: unknownScore}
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
// and its descendants nor to programs of low priority. The first sample after a
// quiet spell may count this process too.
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
	before := s.previous.cpu
	spent := sensor.CPUTimes{Total: now.cpu.Total - before.Total, Busy: now.cpu.Busy - before.Busy, Background: now.cpu.Background - before.Background}
	latest := sample{at: at, load: share(spent.Busy, spent.Total), otherLoad: s.otherLoad(spent), freeMemory: now.freeMemory}
	s.previous = now
	s.history = append(slices.DeleteFunc(s.history, func(old sample) bool { return at.Sub(old.at) > historySpan }), latest)
	return &summary{sample: latest, score: headroom(s.history), otherKnown: s.ownErr == nil}
}

func (s *Sensors) otherLoad(spent sensor.CPUTimes) float64 {
	first, atMost := len(s.history) == 0, share(spent.Busy-spent.Background, spent.Total)
	if atMost < quietLoad && !first {
		s.ownFresh = false
		return atMost
	}
	before, wasFresh := s.own, s.ownFresh
	s.own, s.ownErr = s.readOwn()
	s.ownFresh = s.ownErr == nil
	switch {
	case first: // This is the average since boot, which says nothing of who is here now.
		return 0
	case s.ownErr != nil, s.own < before: // It falls when a process was missed as it ended.
		return 0
	case !wasFresh:
		return atMost
	}
	return min(atMost, share(spent.Busy-(s.own-before), spent.Total))
}

func share[N time.Duration | uint64](part, whole N) float64 {
	if whole <= 0 {
		return 0
	}
	return min(max(float64(part)/float64(whole), 0), 1)
}
