// Package registry holds the jobs that a peer has submitted or keeps for others.
// It decides when this peer coordinates each, and hands results to the user.
//
// A detached job has up to three holders, ranked: its submitter and two
// keepers. Each copies the others' journals, and the first that is there and
// willing coordinates. If two do, after a partition, work is repeated and no
// more, since records are filed under what each task read.
package registry

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	p2p "github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

var (
	// ErrUnknownJob means that no job, or more than one, matches an ID or prefix.
	ErrUnknownJob = errors.New("no such job")
	// ErrClosed means that the peer stopped before the job ended.
	ErrClosed = errors.New("the peer has stopped")
)

// Config connects a docket to its peer.
type Config struct {
	coordinator.Services
	Key crypto.PrivKey
	// Home is the folder of the store.
	Home string
	// Visitor marks a short-lived peer. It keeps no job for others, and
	// coordinates only those that it submits or waits for.
	Visitor bool
}

// Docket is safe for concurrent use.
type Docket struct {
	Config
	self peer.ID

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*job
	// arriving counts, by submitter, the jobs that are being taken into keeping.
	arriving map[peer.ID]int
	// open are the jobs that take a program's calls, and taking is the one for the next.
	open   map[string]*openJob
	taking *openJob
}

// Open reads the journal and takes up the jobs that have not ended.
func Open(config Config) (*Docket, error) {
	headers, err := config.Journal.Headers()
	if err != nil {
		return nil, err
	}
	host := config.Network.Host()
	d := &Docket{Config: config, self: host.ID(), jobs: map[string]*job{}, arriving: map[peer.ID]int{}, open: map[string]*openJob{}}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	for _, header := range headers {
		d.jobs[header.Summary.ID] = d.newJob(header)
	}
	d.prune()
	for _, j := range d.all() {
		if !j.ended() || !j.own {
			d.spawn(j.tend)
		}
	}
	d.spawn(d.pruneHourly)
	host.SetStreamHandler(task.Protocol, func(s p2p.Stream) { d.ServeWorker(s.Conn().RemotePeer(), s) })
	host.SetStreamHandler(keepProtocol, d.serveHolder)
	config.Network.OnConnect(d.greet)
	config.Network.OnRemoved(d.dropJobsOf)
	return d, nil
}

// Close stops coordinating. Running tasks go on, for a keeper or this peer's next start to claim.
func (d *Docket) Close() error {
	d.Network.Host().RemoveStreamHandler(task.Protocol)
	d.Network.Host().RemoveStreamHandler(keepProtocol)
	d.mu.Lock()
	d.cancel()
	d.mu.Unlock()
	d.running.Wait()
	return d.Journal.Flush()
}

// enter makes Close wait until running.Done is called. It fails once Close has begun.
func (d *Docket) enter() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return false
	}
	d.running.Add(1)
	return true
}

func (d *Docket) spawn(work func()) bool {
	if !d.enter() {
		return false
	}
	go func() {
		defer d.running.Done()
		work()
	}()
	return true
}

// during returns a context that also ends with the docket, which stays open until done is called.
func (d *Docket) during(ctx context.Context) (_ context.Context, done func(), _ error) {
	if !d.enter() {
		return nil, nil, ErrClosed
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(d.ctx, func() { cancel(ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
		d.running.Done()
	}, nil
}

// ServeWorker gives a worker's stream to the coordinator of its job, and returns when the stream ends.
func (d *Docket) ServeWorker(from peer.ID, stream task.Stream) {
	defer stream.Reset()
	if !d.enter() {
		return
	}
	defer d.running.Done()
	offered, stop := context.WithTimeout(d.ctx, task.Lease)
	defer stop()
	disarm := context.AfterFunc(offered, func() { stream.Reset() })
	reader := bufio.NewReader(stream)
	offer, err := coordinator.ReadOffer(reader)
	if err != nil {
		return
	}
	j := d.get(offer.Job)
	if c := cmp.Or(j.leader(), d.openLeaders()[offer.Job]); c != nil && disarm() {
		c.Serve(from, offer, stream, reader)
	} else if j != nil && j.own && j.ended() && wire.Write(stream, task.Down{End: true}) == nil {
		// The worker hangs up once it has read that; a reset now could overtake it.
		_, _ = reader.Discard(task.MaxMessage)
	}
}

func (d *Docket) greet(id peer.ID) {
	d.spawn(func() {
		for _, j := range d.all() {
			j.poke(id)
			if c := j.leader(); c != nil {
				c.Greet(id)
			}
		}
		for _, c := range d.openLeaders() {
			c.Greet(id)
		}
	})
}

func (d *Docket) get(id string) *job {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.jobs[id]
}

func (d *Docket) all() []*job {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.jobs))
}

// submitted returns this peer's own jobs, oldest first.
func (d *Docket) submitted() []*job {
	own := slices.DeleteFunc(d.all(), func(j *job) bool { return !j.own })
	slices.SortFunc(own, func(a, b *job) int { return cmp.Or(a.submitted.Compare(b.submitted), cmp.Compare(a.id, b.id)) })
	return own
}

// nextSubmitted is now, or just after the last job if the clock has gone back, so that "last" stays true.
func (d *Docket) nextSubmitted() time.Time {
	now := time.Now().Round(0)
	for _, j := range d.all() {
		if j.own && !now.After(j.submitted) {
			now = j.submitted.Add(time.Microsecond)
		}
	}
	return now
}

// find returns the job that an ID, a prefix of one or "last" names.
func (d *Docket) find(name string) (*job, error) {
	if j := d.get(name); j != nil && j.own {
		return j, nil
	}
	own := d.submitted()
	switch {
	case len(own) == 0:
		return nil, fmt.Errorf("%w: this peer has submitted none", ErrUnknownJob)
	case name == "last":
		return own[len(own)-1], nil
	}
	own = slices.DeleteFunc(own, func(j *job) bool { return name == "" || !strings.HasPrefix(j.id, name) })
	switch len(own) {
	case 0:
		return nil, fmt.Errorf("%w: %q\n  list them with: submit jobs", ErrUnknownJob, name)
	case 1:
		return own[0], nil
	}
	return nil, fmt.Errorf("%w: %d jobs start with %q; give more of the ID", ErrUnknownJob, len(own), name)
}
