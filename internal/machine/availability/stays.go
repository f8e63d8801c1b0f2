package availability

import (
	"log/slog"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/home"
)

const (
	staysFile    = "stays"
	staysVersion = 1

	maxStays = 32
	// minStay leaves out restarts and flickers.
	minStay = time.Minute
	// noteEvery is how much of a spell a power cut can lose.
	noteEvery = 10 * time.Minute
	// A gap of sleepGap between looks means that the machine slept.
	sleepGap = time.Minute
)

// stays are the spells in which the peer has taken tasks.
type stays struct {
	past []time.Duration
	// began is zero between spells.
	began, seen, noted time.Time
}

func loadStays(dir string, logger *slog.Logger) (stays, error) {
	past, err := home.LoadHints[[]time.Duration](dir, staysFile, staysVersion, logger)
	return stays{past: past}, err
}

func (s *stays) length() time.Duration {
	if s.began.IsZero() {
		return 0
	}
	return s.seen.Sub(s.began)
}

// note says whether the peer takes tasks now, and stores what a crash would otherwise lose.
func (s *stays) note(dir string, now time.Time, taking bool) error {
	now = now.Round(0) // only the wall clock counts sleep
	ends := !taking || now.Sub(s.seen) > sleepGap
	var err error
	if length := s.length(); length >= minStay && (ends || now.Sub(s.noted) >= noteEvery) {
		all := slices.Concat(s.past[max(len(s.past)-maxStays+1, 0):], []time.Duration{length})
		if s.noted, err = now, home.Save(dir, staysFile, staysVersion, all); ends {
			s.past = all
		}
	}
	if s.seen = now; ends {
		s.began = time.Time{}
	}
	if taking && s.began.IsZero() {
		s.began, s.noted = now, now
	}
	return err
}
