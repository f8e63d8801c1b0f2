package registry

import (
	"bufio"
	"context"
	"errors"
	"slices"
	"time"

	p2p "github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// keepProtocol names the streams between the holders of a detached job. Each
// carries one request, and then one reply or, to a follower, many.
const keepProtocol = "/moyai/keep/1"

const (
	maxRequest = 4 << 10
	// askWithin bounds a request that moves no files.
	askWithin = 4 * time.Second
)

// request asks for exactly one thing.
type request struct {
	Job     string   `cbor:"1,keyasint"`
	Entrust *entrust `cbor:"2,keyasint,omitzero"`
	// Follow asks for the journal after this many records, and all that is added to it.
	Follow  *int `cbor:"3,keyasint,omitzero"`
	Inspect bool `cbor:"4,keyasint,omitzero"`
	// Release is the submitter's word to cancel what still runs and to forget the job.
	Release bool `cbor:"5,keyasint,omitzero"`
}

// entrust asks a member to keep a job. It comes again when Keepers change.
type entrust struct {
	Charter blocks.Entry `cbor:"1,keyasint"`
	Bundle  blocks.Entry `cbor:"2,keyasint"`
	Keepers []peer.ID    `cbor:"3,keyasint"`
	// Warrant is for the member that is asked.
	Warrant *wire.Signed[task.Warrant] `cbor:"4,keyasint"`
}

type reply struct {
	Refusal string `cbor:"1,keyasint,omitzero"`
	// Unknown means that the two peers do not hold such a job together.
	Unknown bool             `cbor:"2,keyasint,omitzero"`
	Records []journal.Record `cbor:"3,keyasint,omitempty"`
	// Standing is set when the follower has every record.
	Standing *standing        `cbor:"4,keyasint,omitzero"`
	Outcome  *journal.Outcome `cbor:"5,keyasint,omitzero"`
	Holds    []jobs.Hold      `cbor:"6,keyasint,omitempty"`
}

// standing is where a holder stands with a job.
type standing struct {
	Willing bool       `cbor:"1,keyasint,omitzero"`
	Leading bool       `cbor:"2,keyasint,omitzero"`
	Ended   jobs.State `cbor:"3,keyasint,omitzero"`
}

var errNotHeld = errors.New("it does not hold the job")

// conversation is a stream whose request has been sent.
type conversation struct {
	reader *bufio.Reader
	close  func()
}

// converse sends a request. The stream is reset when ctx ends.
func (d *Docket) converse(ctx context.Context, to peer.ID, r request) (*conversation, error) {
	dialling, stop := context.WithTimeout(ctx, askWithin)
	defer stop()
	stream, err := d.Network.Host().NewStream(dialling, to, keepProtocol)
	if err != nil {
		return nil, err
	}
	disarm := context.AfterFunc(ctx, func() { stream.Reset() })
	c := &conversation{reader: bufio.NewReader(stream), close: func() {
		disarm()
		stream.Reset()
	}}
	if err := wire.Write(stream, r); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conversation) next() (reply, error) {
	r, err := wire.Read[reply](c.reader, task.MaxMessage)
	switch {
	case err != nil:
		return r, err
	case r.Unknown:
		return r, errNotHeld
	case r.Refusal != "":
		return r, errors.New(r.Refusal)
	}
	return r, nil
}

func (d *Docket) ask(ctx context.Context, to peer.ID, r request) (reply, error) {
	c, err := d.converse(ctx, to, r)
	if err != nil {
		return reply{}, err
	}
	defer c.close()
	return c.next()
}

func (d *Docket) serveHolder(stream p2p.Stream) {
	if !d.enter() {
		stream.Reset()
		return
	}
	defer d.running.Done()
	defer stream.Close()
	defer context.AfterFunc(d.ctx, func() { stream.Reset() })()
	slow := time.AfterFunc(task.Lease, func() { stream.Reset() })
	r, err := wire.Read[request](bufio.NewReader(stream), maxRequest)
	if !slow.Stop() || err != nil {
		return
	}

	from, j := stream.Conn().RemotePeer(), d.get(r.Job)
	var answer reply
	switch {
	case r.Entrust != nil:
		err = d.keep(from, r.Job, *r.Entrust)
	case j == nil || !slices.Contains(holders(j.snapshot()), from):
		answer.Unknown = true
	case r.Follow != nil:
		j.poke(from)
		j.serveFollower(stream, max(*r.Follow, 0))
		return
	case r.Inspect:
		answer.Outcome, answer.Holds, err = j.inspectHere(d.ctx)
	case r.Release && from == j.submitter:
		j.release()
		err = j.await(d.ctx, func() bool { return j.finished })
	default:
		err = errors.New("this peer does not know the request; it may need a newer Moyai")
	}
	if err != nil {
		answer = reply{Refusal: err.Error()}
	}
	_ = wire.Write(stream, answer) // the asker sees the stream end
}
