package outcome

import (
	"math"
	"time"
)

// Sharing says how well a pool was used and shared. A task waits from when the tasks that it reads have ended until it starts.
type Sharing struct {
	// Offered is the slot-seconds of the peers that were on while any task waited, and Busy the part that ran tasks.
	Offered, Busy float64
	// Contested is how long every submitter had a task waiting, and Had is the slot-seconds that each got meanwhile.
	Contested time.Duration
	Had       []float64
}

// Use is the share of the slots that were busy while work waited.
func (s Sharing) Use() float64 { return s.Busy / s.Offered }

// Shares returns each submitter's time, where 1 is an equal share.
func (s Sharing) Shares() (shares []float64) {
	var all float64
	for _, had := range s.Had {
		all += had
	}
	for _, had := range s.Had {
		shares = append(shares, had/all*float64(len(s.Had)))
	}
	return shares
}

// Unfairness is how far the furthest submitter is from an equal share, as a part of that.
func (s Sharing) Unfairness() (most float64) {
	for _, share := range s.Shares() {
		most = max(most, math.Abs(share-1))
	}
	return most
}
