package scoring

// unknownScore neither attracts tasks nor repels them.
const unknownScore = 0.5

// headroom scores a history by what the machine has had to spare. Other
// programs count twice, since tasks give way to them but share with each other.
func headroom(history []sample) float32 {
	var sum float64
	for _, s := range history {
		sum += 0.4*(1-s.load) + 0.4*(1-s.otherLoad) + 0.2*s.freeMemory
	}
	return float32(sum / float64(len(history)))
}
