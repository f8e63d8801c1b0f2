package registry

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// maxBundle bounds a job's encoded steps, items and list of inputs.
const maxBundle = 512 << 20

var jobID = lazy.Regexp(`^[0-9a-f]{16}$`)

func newID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

// charter is the signed job. Its CID is announced to every member, so it names
// the bundle by a digest from which the bundle cannot be fetched.
type charter struct {
	ID      string   `cbor:"1,keyasint"`
	Seal    [32]byte `cbor:"2,keyasint"`
	KeepAll bool     `cbor:"3,keyasint,omitzero"`
}

// Domain implements wire.Statement.
func (charter) Domain() string { return "moyai job 1" }

func seal(bundle cid.Cid) [32]byte { return sha256.Sum256(bundle.Bytes()) }

// definition is all that it takes to coordinate a job, but for its journal.
type definition struct {
	charter charter
	bundle  *planner.Bundle
	// added are the additions to an open job, which packer gathers.
	added  []*planner.Bundle
	packer *planner.Packer
	// packed is the software that its errands have named.
	packed map[string]planner.Software
	// entries are the charter, the bundle and the inputs.
	entries []blocks.Entry
}

// signAndStore signs a job and stores it.
func (r *Registry) signAndStore(pin *blocks.Pin, c charter, bundle *planner.Bundle) (*definition, error) {
	data := wire.Marshal(bundle)
	if len(data) > maxBundle {
		return nil, fmt.Errorf("the job's steps and items take more than %d MiB; split it", maxBundle>>20)
	}
	stored, err := r.Store.PutBytes(pin, data)
	if err != nil {
		return nil, err
	}
	c.Seal = seal(stored.CID)
	signed, err := wire.Sign(r.Key, c)
	if err != nil {
		return nil, err
	}
	head, err := r.Store.PutBytes(pin, wire.Marshal(signed))
	if err != nil {
		return nil, err
	}
	return &definition{charter: c, bundle: bundle, entries: append([]blocks.Entry{head, stored}, bulkOf(bundle.Files())...)}, nil
}

func (r *Registry) readCharter(header journal.Header) (charter, error) {
	signed, err := readBlock[wire.Signed[charter]](r.Store, header.Job)
	if err != nil {
		return charter{}, err
	}
	c, err := signed.Open()
	if err == nil && (signed.Signer != header.Submitter || c.ID != header.Summary.ID || c.Seal != seal(header.Bundle)) {
		err = errors.New("it is not the job that its submitter signed")
	}
	return c, err
}

// readDefinition loads a stored job, and checks that it is as it was signed.
func (r *Registry) readDefinition(header journal.Header) (p *definition, err error) {
	p = &definition{}
	if p.charter, err = r.readCharter(header); err != nil {
		return nil, err
	}
	if p.bundle, err = readBlock[*planner.Bundle](r.Store, header.Bundle); err != nil {
		return nil, err
	}
	if p.bundle == nil {
		return nil, errors.New("it has no steps")
	}
	if p.entries, err = r.headEntries(header); err != nil {
		return nil, err
	}
	if p.bundle.Open && header.Submitter != r.self {
		return nil, errors.New("an open job cannot be kept")
	} else if p.bundle.Open {
		err = r.additions(header.Summary.ID).Scan("", func(_ string, b *planner.Bundle) { p.added = append(p.added, b) })
	}
	for _, b := range append([]*planner.Bundle{p.bundle}, p.added...) {
		p.entries = append(p.entries, bulkOf(b.Files())...)
	}
	return p, err
}

// headEntries returns the entries of a job's charter and bundle.
func (r *Registry) headEntries(header journal.Header) ([]blocks.Entry, error) {
	head, headErr := r.Store.Stat(header.Job)
	bundle, err := r.Store.Stat(header.Bundle)
	return []blocks.Entry{head, bundle}, errors.Join(headErr, err)
}

// plan plans the job with all its additions.
func (p *definition) plan(open bool) (*planner.Plan, []planner.Node, error) {
	plan, nodes, err := planner.New(p.bundle)
	for i := 0; i < len(p.added) && err == nil; i++ {
		var more []planner.Node
		more, err = plan.Add(planner.Addition{Steps: p.added[i]})
		nodes = append(nodes, more...)
	}
	if err == nil && !open {
		plan.Close()
	}
	return plan, nodes, err
}

func readBlock[T any](store *blocks.Store, id cid.Cid) (value T, err error) {
	data, err := store.ReadFile(id)
	if err != nil {
		return value, err
	}
	return wire.Unmarshal[T](data)
}
