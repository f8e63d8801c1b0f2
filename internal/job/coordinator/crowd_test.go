package coordinator

import (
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
