package coordinator

import (
	"slices"
	"testing"
	"time"
)

func TestTimeThatACoordinatorDidNotRunIsNotSilence(t *testing.T) {
	var h hearing
	age := 22 * time.Second
	if h.note(age); h.listened >= time.Second {
		t.Errorf("it has listened for %v by its first tick", h.listened)
	}
	for range refusedBySilence / tickEvery {
		age += tickEvery
		h.note(age)
	}
	if h.listened < refusedBySilence {
		t.Errorf("it has listened for only %v", h.listened)
	}
}

func TestManyJobsTakeTurnsToRepeatTheirAnnouncements(t *testing.T) {
	began, repeats := time.Now(), NewRepeats()
	searches, sent := make([]search, 500), make([]int, 500)
	all := 0
	for age := time.Duration(0); age < refusedBySilence; age += tickEvery {
		now := began.Add(age)
		for i := range searches {
			if s := &searches[i]; s.hasTurn(repeats, now) {
				s.last, s.next = now, now.Add(tickEvery)
				sent[i]++
				all++
			} else if age == 0 {
				t.Fatalf("job %d had to wait for its first announcement", i)
			}
		}
	}
	if fewest := slices.Min(sent); fewest < 3 {
		t.Errorf("a job could be refused after only %d announcements", fewest)
	}
	if all > 4*len(searches) {
		t.Errorf("%d jobs sent %d announcements", len(searches), all)
	}
}
