package scoring

import (
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

// machine has counters that a test moves on.
type machine struct {
	counters
	own          time.Duration
	reads, walks int
	sensors      *Sensors
}

func newMachine() *machine {
	m := &machine{counters: counters{freeMemory: 1}}
	m.sensors = newSensors(func() (counters, error) { m.reads++; return m.counters, nil },
		func() (time.Duration, error) { m.walks++; return m.own, nil })
	return m
}

// spend lets a second pass, of which each kind of program takes a percentage.
func (m *machine) spend(own, background, others time.Duration) {
	const percent = time.Second / 100
	time.Sleep(time.Second)
	m.own += own * percent
	m.cpu.Total += time.Second
	m.cpu.Busy += (own + background + others) * percent
	m.cpu.Background += background * percent
}

func TestOtherLoadLeavesOutTasksAndBackgroundWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine()
		for _, c := range []struct {
			name                    string
			own, background, others time.Duration
			load, other             float64
		}{
			{"since boot", 0, 0, 80, 0.8, 0},
			{"tasks", 90, 0, 0, 0.9, 0},
			{"tasks and the owner", 60, 0, 40, 1, 0.4},
			{"an indexer", 0, 70, 10, 0.8, 0.1},
			{"a missed process", -500, 0, 600, 1, 0},
			{"quiet", 0, 0, 5, 0.05, 0.05},
			{"the owner returns", 0, 0, 50, 0.5, 0.5},
			{"tasks again", 100, 0, 0, 1, 0},
		} {
			m.spend(c.own, c.background, c.others)
			other, known := m.sensors.OtherLoad()
			if load := m.sensors.Load(); math.Abs(load-c.load) > 1e-9 || math.Abs(other-c.other) > 1e-9 || !known {
				t.Errorf("%s: load %v, of others %v (%v); want %v and %v", c.name, load, other, known, c.load, c.other)
			}
		}
	})
}

func TestScoreFollowsWhatIsSpare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine()
		after := func(seconds int, own, others time.Duration) (score float32) {
			for range seconds {
				m.spend(own, 0, others)
				score = m.sensors.Score()
			}
			return score
		}
		empty, spike, tasks, owner := after(40, 0, 0), after(1, 0, 100), after(40, 100, 0), after(40, 0, 100)
		m.freeMemory = 0
		full := after(40, 0, 100)
		if empty != 1 || spike < 0.95 || tasks >= spike || owner >= tasks || owner <= 0 || full != 0 {
			t.Errorf("empty %v, a spike %v, tasks %v, the owner %v, no memory either %v", empty, spike, tasks, owner, full)
		}
	})
}

func TestSensorsAreReadOnlyWhenAskedAndStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine()
		m.spend(0, 0, 0)
		for range 100 {
			m.sensors.Score()
		}
		time.Sleep(time.Hour)
		if m.reads != 1 {
			t.Errorf("%d readings, want 1", m.reads)
		}
		for range 10 {
			m.spend(1, 0, 1)
			m.sensors.Score()
		}
		if m.walks != 1 {
			t.Errorf("%d walks of the process tree on a quiet machine, want only the first", m.walks)
		}
	})
}

func TestASlowOrBrokenSensorHoldsNobodyElseUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		s := newSensors(func() (counters, error) { <-release; return counters{}, errors.New("broken") }, nil)
		go s.Score()
		synctest.Wait()
		meanwhile := s.Score()
		close(release)
		synctest.Wait()
		if _, known := s.OtherLoad(); known || meanwhile != unknownScore || s.Score() != unknownScore {
			t.Errorf("scores %v and %v, known %v", meanwhile, s.Score(), known)
		}
	})
}

func TestThisMachine(t *testing.T) {
	s := NewSensors()
	if _, known := s.OtherLoad(); !known || s.Load() <= 0 || s.Score() <= 0 || s.Score() >= 1 {
		t.Errorf("load %v, score %v, known %v", s.Load(), s.Score(), known)
	}
}

// BenchmarkSample gives the share of a core that --when idle spends on a quiet machine, at two samples a second.
func BenchmarkSample(b *testing.B) {
	for b.Loop() {
		if _, err := readCounters(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(100*2*b.Elapsed().Seconds()/float64(b.N), "%core")
}
