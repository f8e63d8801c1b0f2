package task

import "github.com/libp2p/go-libp2p/core/peer"

// Warrant is a submitter's word that a keeper may coordinate one job. Every
// member hears a job's ID, and executors hand its receipts to whoever coordinates it.
type Warrant struct {
	Job    string  `cbor:"1,keyasint"`
	Keeper peer.ID `cbor:"2,keyasint"`
}

// Domain implements wire.Statement.
func (Warrant) Domain() string { return "moyai warrant 1" }

// Warrants reports whether a peer may coordinate the call's job.
func (c Call) Warrants(coordinator peer.ID) bool {
	if coordinator == c.Submitter {
		return true
	}
	if c.Warrant == nil || c.Warrant.Signer != c.Submitter {
		return false
	}
	warrant, err := c.Warrant.Open()
	return err == nil && warrant == Warrant{Job: c.Job, Keeper: coordinator}
}
