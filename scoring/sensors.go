// Package scoring lets a peer judge how well placed it is to take tasks. The
// readings stay on the peer; only the score leaves it.
package scoring

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/moyai-net/moyai/internal/machine/sensor"
)

const (
	// shortestSpan keeps a sample well above the system's clock tick.
	shortestSpan = 400 * time.Millisecond
	// Samples that are no longer recent are thinned to one in sampleEvery.
	sampleEvery = 5 * time.Second
	maxSamples  = 600
	// Below quietLoad it matters little whose the load is, and finding out is the dearest reading.
	quietLoad = 0.1
)

// Sensors keeps the recent history of this machine. It takes a sample when it
// is asked and the last one is old, so it costs nothing in between. It is safe
// for concurrent use.
type Sensors struct {
	read         func() (counters, error)
	readOwn      func() (time.Duration, error)
	latest       atomic.Pointer[summary]
	ownerPresent atomic.Bool

	sampling sync.Mutex
	previous counters
	// own is the CPU time of this process tree, and ownFresh says that the last sample read it.
	own      time.Duration
	ownFresh bool
	ownErr   error
}

// counters are raw readings. The sample has those that are not running totals.
type counters struct {
	cpu sensor.CPUTimes
	Sample
}

// summary is what callers get. It never changes.
type summary struct {
	Sample
	history    []Sample
	otherKnown bool
}

// NewSensors returns this machine's sensors, with the disk of a folder. It reads nothing until it is asked.
func NewSensors(dir string) *Sensors {
	var slow Sample
	return newSensors(func() (counters, error) {
		// Some firmware is slow to answer, and neither changes fast.
		if now := time.Now(); now.Sub(slow.At) >= recent {
			slow.At = now
			slow.OnBattery, _ = sensor.OnBattery() // a machine that does not tell has none
			if usage, err := disk.Usage(dir); err == nil {
				slow.FreeDisk = int64(usage.Free)
			}
		}
		return readCounters(slow)
	}, sensor.OwnCPU)
}

func newSensors(read func() (counters, error), readOwn func() (time.Duration, error)) *Sensors {
	s := &Sensors{read: read, readOwn: readOwn}
	s.latest.Store(&summary{})
	return s
}

func readCounters(slow Sample) (now counters, err error) {
	now.Sample = slow
	if memory, err := mem.VirtualMemory(); err == nil {
		now.Memory, now.FreeMemory = int64(memory.Total), int64(memory.Available)
	}
	now.cpu, err = sensor.CPU()
	return now, err
}

// NoteOwner says whether the machine's owner is at it, for the samples that follow.
func (s *Sensors) NoteOwner(present bool) { s.ownerPresent.Store(present) }

// Samples returns the history, which must not be changed. It reads no sensor unless the last sample is old.
func (s *Sensors) Samples() []Sample {
	if latest := s.latest.Load(); time.Since(latest.At) < 2*sampleEvery {
		return latest.history
	}
	return s.summary().history
}

// Load is the share of the machine's CPU time in use, from 0 to 1.
func (s *Sensors) Load() float64 { return s.summary().Load }

// OtherLoad is the part of [Sensors.Load] that is due neither to this process
// and its descendants nor to programs of low priority. The first sample after a
// quiet spell may count this process too.
func (s *Sensors) OtherLoad() (load float64, known bool) {
	latest := s.summary()
	return latest.OtherLoad, latest.otherKnown
}

// summary never waits for another caller's reading.
func (s *Sensors) summary() *summary {
	if s.sampling.TryLock() {
		defer s.sampling.Unlock()
		if now := time.Now(); now.Sub(s.latest.Load().At) >= shortestSpan {
			s.latest.Store(s.takeSample(now))
		}
	}
	return s.latest.Load()
}

func (s *Sensors) takeSample(at time.Time) *summary {
	now, err := s.read()
	if err != nil {
		return &summary{Sample: Sample{At: at}}
	}
	before := s.previous.cpu
	spent := sensor.CPUTimes{Total: now.cpu.Total - before.Total, Busy: now.cpu.Busy - before.Busy, Background: now.cpu.Background - before.Background}
	latest := now.Sample
	latest.At, latest.Load, latest.OtherLoad, latest.OwnerPresent = at, share(spent.Busy, spent.Total), s.otherLoad(spent), s.ownerPresent.Load()
	s.previous = now
	return &summary{Sample: latest, history: extend(s.latest.Load().history, latest), otherKnown: s.ownErr == nil}
}

// extend returns a new history, since scorers may still be reading the old.
func extend(history []Sample, latest Sample) []Sample {
	kept := make([]Sample, 0, len(history)+1)
	for _, old := range history {
		if n := len(kept); n == 0 || latest.At.Sub(old.At) <= recent || old.At.Sub(kept[n-1].At) >= sampleEvery {
			kept = append(kept, old)
		}
	}
	return append(kept[max(len(kept)+1-maxSamples, 0):], latest)
}

func (s *Sensors) otherLoad(spent sensor.CPUTimes) float64 {
	first, atMost := len(s.latest.Load().history) == 0, share(spent.Busy-spent.Background, spent.Total)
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

func share[N time.Duration | int64](part, whole N) float64 {
	if whole <= 0 {
		return 0
	}
	return min(max(float64(part)/float64(whole), 0), 1)
}
