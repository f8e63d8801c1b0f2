package blocks

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestALowerLimitEvictsAtOnceAndRefusesLater(t *testing.T) {
	s, err := Open(t.TempDir(), Options{MaxBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	pin := s.NewPin()
	if _, err := s.PutBytes(pin, make([]byte, 64<<10)); err != nil {
		t.Fatal(err)
	}
	pin.Release()
	enforce := s.SetMaxBytes(1 << 10)
	if usage := s.Usage(); usage.Bytes != 0 || usage.Limit != 1<<10 {
		t.Errorf("usage is %+v", usage)
	}
	room, err := s.Reserve(512 << 10)
	if err != nil {
		t.Fatalf("within the earlier limit: %v", err)
	}
	if err := room.Grow(1 << 20); !errors.Is(err, ErrNoSpace) {
		t.Errorf("beyond the earlier limit: %v", err)
	}
	if enforce(); !errors.Is(room.Grow(1), ErrNoSpace) {
		t.Error("the new limit does not hold")
	}
}

func TestAPortionOutlivesTheCapThatItWasCutFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		if err := (throttle{NewCap(1 << 10)}).wait(t.Context(), 1<<20); err != nil || time.Since(began) > time.Second {
			t.Errorf("waited %v, and got %v", time.Since(began), err)
		}
	})
}
