package availability

import (
	"fmt"
	"testing"
	"time"
)

func TestStaysEndWithTheOwnerSleepOrAPowerCut(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	var s stays
	pass := func(length time.Duration, taking bool) {
		for end := now.Add(length); !now.After(end); now = now.Add(sampleEvery) {
			if err := s.note(dir, now, taking); err != nil {
				t.Fatal(err)
			}
		}
	}
	pass(time.Hour, true)
	pass(time.Minute, false)
	pass(10*time.Second, true)
	pass(time.Minute, false)
	pass(3*time.Minute, true)
	now = now.Add(8 * time.Hour)
	pass(25*time.Minute, true)
	if got := fmt.Sprint(s.past, s.length()); got != "[1h0m0s 3m0s] 25m0s" {
		t.Errorf("the spells are %s", got)
	}
	s, err := loadStays(dir, nil)
	if got := fmt.Sprint(s.past); err != nil || got != "[1h0m0s 3m0s 19m55s]" {
		t.Errorf("after a power cut the spells are %s", got)
	}
}
