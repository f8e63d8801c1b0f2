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
	m := &machine{counters: counters{Sample: Sample{Memory: 1, FreeMemory: 1}}}
	m.sensors = newSensors(func() (counters, error) { m.reads++; return m.counters, nil },
		func() (time.Duration, error) { m.walks++; return m.own, nil })
	return m
}

func scoreOf(s *Sensors) float64 { return Soonest(History{Samples: s.Samples()}) }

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
		after := func(seconds int, own, others time.Duration) (score float64) {
			for range seconds {
				m.spend(own, 0, others)
				m.sensors.Load()
				score = scoreOf(m.sensors)
			}
			return score
		}
		empty, spike, tasks, owner := after(40, 0, 0), after(1, 0, 100), after(40, 100, 0), after(40, 0, 100)
		m.FreeMemory = 0
		full := after(40, 0, 100)
		if empty < 0.999 || spike < 0.95 || tasks >= spike || owner >= tasks || owner <= 0 || full != 0 {
			t.Errorf("empty %v, a spike %v, tasks %v, the owner %v, no memory either %v", empty, spike, tasks, owner, full)
		}
	})
}

func TestSensorsAreReadOnlyWhenAskedAndStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine()
		m.spend(0, 0, 0)
		for range 100 {
			m.sensors.Load()
		}
		time.Sleep(time.Hour)
		if m.reads != 1 {
			t.Errorf("%d readings, want 1", m.reads)
		}
		for range 10 {
			m.spend(1, 0, 1)
			m.sensors.Load()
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
		go s.Load()
		synctest.Wait()
		meanwhile := scoreOf(s)
		close(release)
		synctest.Wait()
		if _, known := s.OtherLoad(); known || meanwhile != unknownScore || scoreOf(s) != unknownScore {
			t.Errorf("scores %v and %v, known %v", meanwhile, scoreOf(s), known)
		}
	})
}

func TestThisMachine(t *testing.T) {
	s := NewSensors(t.TempDir())
	if _, known := s.OtherLoad(); !known || s.Load() <= 0 || scoreOf(s) <= 0 || scoreOf(s) >= 1 {
		t.Errorf("load %v, score %v, known %v", s.Load(), scoreOf(s), known)
	}
}

// BenchmarkSample gives the share of a core that --when idle spends on a quiet machine, at two samples a second.
func BenchmarkSample(b *testing.B) {
	for b.Loop() {
		if _, err := readCounters(Sample{}); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(100*2*b.Elapsed().Seconds()/float64(b.N), "%core")
}

func TestHistoryIsThinnedAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine()
		for range 4000 {
			m.spend(0, 0, 0)
			m.sensors.Load()
		}
		samples := m.sensors.Samples()
		if span := time.Since(samples[0].At); len(samples) != maxSamples || span < 45*time.Minute {
			t.Errorf("%d samples over %v", len(samples), span)
		}
	})
}

func TestScorersRankMachines(t *testing.T) {
	const gib = 1 << 30
	hours := func(lengths ...time.Duration) (stays []time.Duration) {
		for _, length := range lengths {
			stays = append(stays, length*time.Hour)
		}
		return stays
	}
	for name, test := range map[string]struct {
		scorer        Scorer
		better, worse History
	}{
		"long stays":            {Steadiest, History{Stays: hours(9, 9, 9)}, History{Stays: hours(1, 1, 1)}},
		"early in its day":      {Steadiest, History{Stays: hours(9, 9, 9), Staying: time.Hour}, History{Stays: hours(9, 9, 9), Staying: 8 * time.Hour}},
		"up for weeks":          {Steadiest, History{Staying: 500 * time.Hour}, History{Stays: hours(9, 9, 9)}},
		"on the mains":          {Steadiest, History{Samples: []Sample{{}}}, History{Samples: []Sample{{OnBattery: true}}}},
		"its owner is away":     {Steadiest, History{Samples: []Sample{{}}}, History{Samples: []Sample{{OwnerPresent: true}}}},
		"never short of memory": {Roomiest, History{Samples: []Sample{{FreeMemory: 8 * gib, FreeDisk: gib}}}, History{Samples: []Sample{{FreeMemory: gib, FreeDisk: gib}, {FreeMemory: 64 * gib, FreeDisk: gib}}}},
		"more disk":             {Roomiest, History{Samples: []Sample{{FreeMemory: gib, FreeDisk: 99 * gib}}}, History{Samples: []Sample{{FreeMemory: gib, FreeDisk: gib}}}},
	} {
		if better, worse := test.scorer(test.better), test.scorer(test.worse); !(0 < worse && worse < better && better < 1) {
			t.Errorf("%s scores %v, and the other %v", name, better, worse)
		}
	}
	if got := StayOf(Steadiest(History{Stays: hours(10)})).Round(time.Second); got != 6*time.Hour {
		t.Errorf("one spell of ten hours, beside the usual two, gives %v", got)
	}
}
