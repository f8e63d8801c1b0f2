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
	askWithin = 3 * time.Second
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
	// Closure goes with Release, also to members that do not hold the job.
	Closure *wire.Signed[closure] `cbor:"6,keyasint,omitzero"`
	// Submitter asks for its closure of the job, if the peer has one.
	Submitter peer.ID `cbor:"7,keyasint,omitzero"`
	// Question narrows Inspect. The first release knows none, and gives all that it has.
	Question *question `cbor:"8,keyasint,omitzero"`
	// Line goes with Follow, for a keeper that was away when it was lengthened.
	Line []wire.Signed[task.Warrant] `cbor:"9,keyasint,omitempty"`
	// Order may go to any member, and come from any.
	Order *wire.Signed[order] `cbor:"10,keyasint,omitzero"`
	// Steering is from the submitter, when it has changed.
	Steering *journal.Steering `cbor:"11,keyasint,omitzero"`
	// Abandon asks any member to end the tasks that it runs for this job of the sender's.
	Abandon bool `cbor:"12,keyasint,omitzero"`
}

// entrust asks a member to keep a job. It comes again when the line changes.
type entrust struct {
	Charter blocks.Entry `cbor:"1,keyasint"`
	Bundle  blocks.Entry `cbor:"2,keyasint"`
	Keepers []peer.ID    `cbor:"3,keyasint"`
	// Warrant is for the member that is asked.
	Warrant *wire.Signed[task.Warrant] `cbor:"4,keyasint"`
	// Line is [journal.Header.Line]. Whoever is in it may entrust the job to another who is.
	Line     []wire.Signed[task.Warrant] `cbor:"5,keyasint,omitempty"`
	Steering journal.Steering            `cbor:"6,keyasint,omitzero"`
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
	// Next is the cursor after the outcome's tasks.
	Next    string                `cbor:"7,keyasint,omitzero"`
	Closure *wire.Signed[closure] `cbor:"8,keyasint,omitzero"`
	// Saved are the rows of checkpoints that have changed. A follower has them all when it has Standing.
	Saved []journal.Saved `cbor:"11,keyasint,omitempty"`
	// Order tells a follower why the job was cancelled.
	Order  *wire.Signed[order] `cbor:"9,keyasint,omitzero"`
	Obeyed *obeyed             `cbor:"10,keyasint,omitzero"`
}

// standing is where a holder stands with a job.
type standing struct {
	Willing bool       `cbor:"1,keyasint,omitzero"`
	Leading bool       `cbor:"2,keyasint,omitzero"`
	Ended   jobs.State `cbor:"3,keyasint,omitzero"`
	// These are as in [failover.Standing]. The first release sends neither.
	Finished bool             `cbor:"4,keyasint,omitzero"`
	Full     bool             `cbor:"5,keyasint,omitzero"`
	Steering journal.Steering `cbor:"6,keyasint,omitzero"`
	// Waiting says that it leads, and no task runs.
	Waiting bool `cbor:"7,keyasint,omitzero"`
}

var errNotHeld = errors.New("it does not hold the job")

// conversation is a stream whose request has been sent.
type conversation struct {
	reader *bufio.Reader
	close  func()
}

// converse sends a request. The stream is reset when ctx ends.
func (r *Registry) converse(ctx context.Context, to peer.ID, req request) (*conversation, error) {
	dialling, stop := context.WithTimeout(ctx, askWithin)
	defer stop()
	stream, err := r.Network.Host().NewStream(dialling, to, keepProtocol)
	if err != nil {
		return nil, err
	}
	disarm := context.AfterFunc(ctx, func() { stream.Reset() })
	c := &conversation{reader: bufio.NewReader(stream), close: func() {
		disarm()
		stream.Reset()
	}}
	if err := wire.Write(stream, req); err != nil {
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

func (r *Registry) ask(ctx context.Context, to peer.ID, req request) (reply, error) {
	c, err := r.converse(ctx, to, req)
	if err != nil {
		return reply{}, err
	}
	defer c.close()
	return c.next()
}

func (r *Registry) serveHolder(stream p2p.Stream) {
	if !r.enter() {
		stream.Reset()
		return
	}
	defer r.running.Done()
	defer stream.Close()
	defer context.AfterFunc(r.ctx, func() { stream.Reset() })()
	slow := time.AfterFunc(task.Lease, func() { stream.Reset() })
	req, err := wire.Read[request](bufio.NewReader(stream), maxRequest)
	if !slow.Stop() || err != nil {
		return
	}

	from, j := stream.Conn().RemotePeer(), r.get(req.Job)
	if req.Closure != nil && req.Closure.Signer == from {
		if err := r.witness(*req.Closure); err != nil {
			r.Logger.Debug("refusing a closure", "peer", from, "error", err)
		}
	}
	if j != nil && !j.own {
		j.learnLine(req.Line)
	}
	var answer reply
	switch {
	case req.Order != nil:
		answer.Obeyed = new(obeyed)
		*answer.Obeyed, err = r.obey(r.ctx, req.Job, *req.Order)
	case req.Entrust != nil:
		err = r.keep(from, req.Job, *req.Entrust)
	case req.Abandon:
		r.DropTasks(req.Job, from)
	case j == nil || !slices.Contains(holdersOf(j.snapshot()), from):
		if answer.Unknown = true; req.Submitter != "" {
			answer.Closure = r.closureOf(req.Submitter, req.Job)
		}
	case req.Steering != nil:
		j.learnSteering(*req.Steering)
		err = r.Journal.Flush()
	case req.Follow != nil:
		j.poke(from)
		j.serveFollower(stream, uint64(max(*req.Follow, 0)))
		return
	case req.Inspect && req.Question != nil:
		answer, err = j.answer(r.ctx, *req.Question)
	case req.Inspect:
		answer, err = j.answerWhole(r.ctx)
	case req.Release && from == j.submitter:
		j.close()
		err = j.await(r.ctx, func() bool { return j.retired })
	case req.Submitter != "":
		answer.Closure = r.closureOf(req.Submitter, req.Job)
	default:
		err = errors.New("this peer does not know the request; it may need a newer Moyai")
	}
	if err != nil {
		answer = reply{Refusal: err.Error()}
	}
	_ = wire.Write(stream, answer) // the asker sees the stream end
}
