package scoring

import (
	"math"
	"time"
)

const (
	// unknownScore neither attracts tasks nor repels them.
	unknownScore = 0.5
	// recent is how far back "just now" goes.
	recent = 30 * time.Second
	// usualStay is what a peer with no past expects.
	usualStay = 2 * time.Hour
)

// Sample describes the machine in the time since the sample before it.
type Sample struct {
	At time.Time
	// Load is the share of the CPU time in use, from 0 to 1. OtherLoad is the
	// part that is due neither to this peer nor to programs of low priority.
	Load, OtherLoad float64
	// These are in bytes. FreeDisk is that of the peer's home.
	Memory, FreeMemory, FreeDisk int64
	// OwnerPresent says that the keyboard or mouse has been used in the last minutes.
	OwnerPresent, OnBattery bool
}

// History is what a peer knows of its own machine. It never leaves the peer.
type History struct {
	// Samples are oldest first: up to 600, about 5 s apart. A simulated peer has none.
	Samples []Sample
	// Stays are the lengths of its last spells of taking tasks, and Staying that of the present one so far.
	Stays   []time.Duration
	Staying time.Duration
}

// Scorer says how well placed a peer is, from 0 to 1; higher is better. It
// is called for each job that names it, and must not keep or change the history.
type Scorer func(History) float64

// Soonest scores what the machine has had to spare just now. Other programs
// count twice, since tasks give way to them but share with each other.
func Soonest(h History) float64 {
	var sum, count float64
	for i := len(h.Samples) - 1; i >= 0 && h.Samples[len(h.Samples)-1].At.Sub(h.Samples[i].At) <= recent; i-- {
		s := h.Samples[i]
		sum += 0.4*(1-s.Load) + 0.4*(1-s.OtherLoad) + 0.2*share(s.FreeMemory, s.Memory)
		count++
	}
	if count == 0 {
		return unknownScore
	}
	return sum / count
}

// Steadiest scores how much longer the peer can expect to take tasks, going by
// its past spells. Two hours gives one half; [StayOf] is the inverse.
func Steadiest(h History) float64 {
	// Spells that were over by this age say nothing of one that is not. The usual stay weighs as one spell.
	rest, count := max(usualStay, h.Staying).Seconds(), 1.0
	for _, stay := range h.Stays {
		if stay > h.Staying {
			rest, count = rest+(stay-h.Staying).Seconds(), count+1
		}
	}
	rest /= count
	if n := len(h.Samples); n > 0 && (h.Samples[n-1].OnBattery || h.Samples[n-1].OwnerPresent) {
		rest /= 4
	}
	return rest / (rest + usualStay.Seconds())
}

// StayOf returns the time that a score of [Steadiest] stands for.
func StayOf(steadiness float64) time.Duration {
	return time.Duration(float64(usualStay) * steadiness / max(1-steadiness, 1e-4))
}

// Roomiest scores the least memory and disk that the machine has had free. 8 GiB and 64 GiB give one half.
func Roomiest(h History) float64 {
	if len(h.Samples) == 0 {
		return unknownScore
	}
	memory, disk := math.Inf(1), math.Inf(1)
	for _, s := range h.Samples {
		memory, disk = min(memory, float64(s.FreeMemory)), min(disk, float64(s.FreeDisk))
	}
	return math.Sqrt(memory / (memory + 8<<30) * disk / (disk + 64<<30))
}
