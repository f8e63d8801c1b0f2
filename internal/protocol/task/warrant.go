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

// Warrants reports whether a peer may coordinate the announced job.
func (a Announcement) Warrants(coordinator peer.ID) bool {
	if coordinator == a.Submitter {
		return true
	}
	if a.Warrant == nil || a.Warrant.Signer != a.Submitter {
		return false
	}
	warrant, err := a.Warrant.Open()
	return err == nil && warrant == Warrant{Job: a.Job, Keeper: coordinator}
}
