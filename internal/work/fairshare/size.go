package fairshare

import "math"

// Size is what a task needs, or what a peer has.
type Size struct {
	Slots  int
	Memory int64
	GPUs   int
}

// Resource is one part of a [Size].
type Resource uint8

// Later resources are scarcer: a task that lacks several is said to lack the last.
const (
	Slots Resource = iota
	Memory
	GPUs
)

func (s Size) of(r Resource) int64 { return [...]int64{int64(s.Slots), s.Memory, int64(s.GPUs)}[r] }

func (s Size) plus(o Size) Size {
	return Size{s.Slots + o.Slots, s.Memory + o.Memory, s.GPUs + o.GPUs}
}

func (s Size) minus(o Size) Size { return s.plus(o.times(-1)) }
func (s Size) times(n int) Size  { return Size{s.Slots * n, s.Memory * int64(n), s.GPUs * n} }

// lacks returns the scarcest resource of which s needs some, and more than there is room for.
func (s Size) lacks(room Size) (Resource, bool) {
	for _, r := range [...]Resource{GPUs, Memory, Slots} {
		if s.of(r) > max(room.of(r), 0) {
			return r, true
		}
	}
	return 0, false
}

func (s Size) within(room Size) bool {
	_, lacks := s.lacks(room)
	return !lacks
}

// weight is the slots that a task is charged for: one that takes half of the memory or the GPUs takes half of the peer.
func (s Size) weight(capacity Size) float64 {
	weight := float64(s.Slots)
	for _, r := range [...]Resource{Memory, GPUs} {
		if capacity.of(r) > 0 {
			weight = max(weight, float64(s.of(r))/float64(capacity.of(r))*float64(capacity.Slots))
		}
	}
	// Sums of such numbers are exact, so they come back to 0.
	return math.Round(weight*16) / 16
}
