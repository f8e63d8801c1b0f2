package scoring

import (
	"math/rand/v2"
	"slices"
	"time"
)

// usualSort is how long the sort of [Speed] takes on a core of speed 1.
const usualSort = 500 * time.Microsecond

// Speed measures one core, in a few milliseconds. An ordinary desktop gives
// about 1. It is only a first guess, which a coordinator corrects from receipts.
func Speed() float64 {
	best, numbers := time.Hour, make([]uint32, 8192)
	// The best of several short tries is one that nothing interrupted.
	for range 10 {
		random := rand.New(rand.NewPCG(1, 1))
		for i := range numbers {
			numbers[i] = random.Uint32()
		}
		began := time.Now()
		slices.Sort(numbers)
		if took := time.Since(began); took > 0 { // some clocks tick more slowly than that
			best = min(best, took)
		}
	}
	if best == time.Hour {
		return 1
	}
	return float64(usualSort) / float64(best)
}
