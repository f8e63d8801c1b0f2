package journal

// Steering is what a job's submitter may change while it runs. Holders pass it on, and the higher version stands.
type Steering struct {
	Version  uint64 `cbor:"1,keyasint,omitzero"`
	Priority int    `cbor:"2,keyasint,omitzero"`
	Held     bool   `cbor:"3,keyasint,omitzero"`
}

// Steering returns how the job is steered.
func (h Header) Steering() Steering { return Steering{h.Steered, h.Summary.Priority, h.Summary.Held} }

// Steer takes s, unless the header has a later one.
func (h *Header) Steer(s Steering) {
	if s.Version >= h.Steered {
		h.Steered, h.Summary.Priority, h.Summary.Held = s.Version, s.Priority, s.Held && h.Summary.Ended.IsZero()
	}
}
