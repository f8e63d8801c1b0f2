package coordinator

import (
	"bufio"
	"errors"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	// MaxWorkers bounds a job's streams, since each costs a connection.
	MaxWorkers = 500
	// maxBystanders is how many streams may be open before peers that can run nothing are sent away.
	maxBystanders = 64
	maxSlots      = 4096
	// maxRemark bounds the words of a peer that are kept and shown.
	maxRemark = 1000
	// farewell is how long workers get to acknowledge the job's end.
	farewell = time.Second
)

// worker is a peer that has answered the call, or that a reused receipt names.
type worker struct {
	id     peer.ID
	number scheduler.PeerID
	name   string
	invite string

	// session is nil while the peer is away.
	session  *session
	slots    int
	busy     string
	leaving  bool
	verdicts []task.Verdict
	features task.Features
	runs     map[*taskState]*run
	// noted is the last reason for benching it that the user was told.
	noted scheduler.Cause
	// failedStep is the step of the last task that failed on it.
	failedStep int
}

// session is one stream from a worker.
type session struct {
	stream task.Stream
	outbox *wire.Outbox[task.Down]
	// closed is closed when the stream has nothing more to read.
	closed chan struct{}
	heard  time.Time
	// told has when the stream last carried each holder's addresses.
	told map[peer.ID]time.Time
}

type workers struct {
	byID      map[peer.ID]*worker
	byNumber  []*worker
	connected map[*worker]struct{}
}

func newWorkers() workers {
	return workers{byID: map[peer.ID]*worker{}, connected: map[*worker]struct{}{}}
}

func (ws *workers) get(id peer.ID) *worker {
	w := ws.byID[id]
	if w == nil {
		w = &worker{id: id, number: scheduler.PeerID(len(ws.byNumber)), name: id.ShortString(), runs: map[*taskState]*run{}}
		ws.byID[id], ws.byNumber = w, append(ws.byNumber, w)
	}
	return w
}

func (w *worker) send(message task.Down) {
	if w.session != nil {
		w.session.outbox.Send(message)
	}
}

// disconnect breaks the stream. Its reader then reports the worker gone.
func (w *worker) disconnect() {
	if w.session != nil {
		w.session.stream.Reset()
	}
}

func (w *worker) meets(need int) bool {
	return need < len(w.verdicts) && w.verdicts[need].Lacks == ""
}

// Serve reads a worker's stream, whose offer has been read, until it ends.
func (c *Coordinator) Serve(from peer.ID, offer task.Offer, stream task.Stream, reader *bufio.Reader) {
	s := &session{stream: stream, outbox: wire.NewOutbox[task.Down](stream, 4*task.MaxMessage),
		closed: make(chan struct{}), told: map[peer.ID]time.Time{}}
	defer func() {
		close(s.closed)
		stream.Reset()
		s.outbox.Close()
		<-s.outbox.Done()
	}()
	joined := make(chan *worker, 1)
	c.post(func() { joined <- c.join(from, offer, s) })
	var w *worker
	select {
	case w = <-joined:
	case <-c.ctx.Done():
		if len(joined) == 0 {
			return
		}
	}
	if w == nil {
		// Sent away, or the job has ended: give the last message time to arrive.
		s.outbox.Send(task.Down{End: true})
		defer time.AfterFunc(farewell, func() { stream.Reset() }).Stop()
	}
	for {
		message, err := wire.Read[task.Up](reader, task.MaxMessage)
		if err != nil {
			break
		}
		if w != nil {
			c.post(func() { c.hear(w, s, message) })
		}
	}
	if w != nil {
		c.post(func() { c.part(w, s) })
	}
}

// join takes a worker on, or returns nil if the job has no use for it.
func (c *Coordinator) join(id peer.ID, offer task.Offer, s *session) *worker {
	member, known := c.Network.Member(id)
	if !known || c.ending != nil || c.job.Finished != nil {
		return nil
	}
	w := c.workers.get(id)
	if w.session != nil {
		w.disconnect()
		c.part(w, w.session)
	}
	w.name, w.invite, w.features = member.Name, member.Invite, offer.Features
	w.slots, w.busy, w.leaving, w.verdicts = min(max(offer.Slots, 0), maxSlots), remark(offer.Busy), false, nil
	if len(offer.Verdicts) != len(c.call.Needs) {
		return nil
	}
	if crowd := len(c.workers.connected); crowd >= maxBystanders && !c.worthAStream(offer, crowd) {
		c.addVerdicts(w, offer.Verdicts)
		return nil
	}

	w.session, c.workers.connected[w] = s, struct{}{}
	c.scheduler.Join(w.number, c.offerOf(w, offer, member))
	c.scheduler.SetBusy(w.number, w.busy != "")
	if rest := c.plan.Needs()[len(c.call.Needs):]; len(rest) > 0 {
		w.send(task.Down{Ask: rest})
	}
	c.adopt(w, offer)
	c.takeVerdicts(w, offer.Verdicts)
	return w
}

// worthAStream decides on an offer when many workers are already connected.
func (c *Coordinator) worthAStream(offer task.Offer, crowd int) bool {
	for need, verdict := range offer.Verdicts {
		if verdict.Lacks == "" && (crowd < MaxWorkers || !c.served(need)) {
			return true
		}
	}
	return crowd < MaxWorkers && len(c.call.Needs) < len(c.plan.Needs())
}

// adopt takes over the tasks that an executor still runs from an earlier stream, or cancels them.
func (c *Coordinator) adopt(w *worker, offer task.Offer) {
	var unwanted []task.Key
	tickets := append(offer.Tickets, make([]uint64, len(offer.Running))...)
	for i, key := range offer.Running {
		if t := c.keys.tasks[key]; t != nil && c.wasSent(t, w, tickets[i]) && c.scheduler.Adopt(w.number, t.id) {
			c.beginRun(t, w).started = time.Now()
		} else {
			unwanted = append(unwanted, key)
		}
	}
	if len(unwanted) > 0 {
		w.send(task.Down{Cancel: unwanted})
	}
}

// addVerdicts overrules an executor that would not notice what it misreads.
func (c *Coordinator) addVerdicts(w *worker, verdicts []task.Verdict) {
	for _, verdict := range verdicts {
		if feature := w.features.Lacks(c.plan.Needs()[len(w.verdicts)].Features); feature != "" {
			verdict.Lacks = fmt.Sprintf("must upgrade: its release of Moyai does not understand %q", feature)
		}
		verdict.Lacks = remark(verdict.Lacks)
		w.verdicts = append(w.verdicts, verdict)
	}
}

func (c *Coordinator) takeVerdicts(w *worker, verdicts []task.Verdict) {
	first := len(w.verdicts)
	c.addVerdicts(w, verdicts[:min(len(verdicts), len(c.plan.Needs())-first)])
	for need := first; need < len(w.verdicts); need++ {
		if w.meets(need) {
			c.scheduler.MeetsUpTo(w.number, need, w.verdicts[need].AtOnce)
			c.call.takers[need][w.invite] = struct{}{}
		}
	}
	c.reviewCall()
}

func (c *Coordinator) hear(w *worker, s *session, message task.Up) {
	if w.session != s || c.ending != nil {
		return
	}
	c.scheduler.Heard(w.number)
	if message.Busy != nil {
		w.busy = remark(*message.Busy)
		c.scheduler.SetBusy(w.number, w.busy != "")
	}
	if len(message.Verdicts) > 0 {
		c.takeVerdicts(w, message.Verdicts)
	}
	for _, key := range message.Started {
		if t := c.keys.tasks[key]; w.runs[t] != nil {
			w.runs[t].started = time.Now()
			c.scheduler.Started(w.number, t.id)
			c.connectStreams(t, w)
		}
	}
	c.forTasks(w, message.Waiting, c.scheduler.Waiting)
	c.forTasks(w, message.Resumed, c.scheduler.Resumed)
	c.forTasks(w, message.Final, c.scheduler.Final)
	if message.Glimpse != nil {
		c.glimpse(w, *message.Glimpse)
	}
	if message.Receipt != nil {
		if err := c.receive(w, message); err != nil {
			c.Logger.Warn("dropping a worker", "peer", w.name, "error", err)
			w.disconnect()
		}
	}
	c.forTasks(w, message.Returned, func(by scheduler.PeerID, id scheduler.TaskID) {
		c.endRun(c.tasks[id], w, journal.Returned)
		c.scheduler.Returned(by, id)
	})
	if message.Kept != nil {
		c.copied(w, *message.Kept)
	}
	if message.Leaving {
		w.leaving = true
		c.endRuns(w, journal.Returned)
		c.scheduler.Leaving(w.number)
	}
}

// forTasks gives the scheduler an event for each of the keys that is still a task's.
func (c *Coordinator) forTasks(w *worker, keys []task.Key, event func(scheduler.PeerID, scheduler.TaskID)) {
	for _, key := range keys {
		if t := c.keys.tasks[key]; t != nil {
			event(w.number, t.id)
		}
	}
}

func (c *Coordinator) part(w *worker, s *session) {
	if w.session != s {
		return
	}
	w.session = nil
	delete(c.workers.connected, w)
	c.endRuns(w, journal.Lost)
	c.scheduler.Gone(w.number)
	// If only the stream broke, the peer answers the next call.
	c.call.soon()
}

// renewLeases counts any byte from a worker as a sign of life, since a
// heartbeat can sit behind a large transfer on a slow link.
func (c *Coordinator) renewLeases() {
	if time.Since(c.heartbeat) < task.Heartbeat-tickEvery/2 {
		return
	}
	c.heartbeat = time.Now()
	for w := range c.workers.connected {
		w.send(task.Down{})
		if heard := c.Network.LastHeard(w.id); heard.After(w.session.heard) {
			w.session.heard = heard
			c.scheduler.Heard(w.number)
		}
	}
}

// hangUp ends every stream, after a moment for the job's end to be acknowledged.
func (c *Coordinator) hangUp() {
	patience := time.NewTimer(farewell)
	defer patience.Stop()
	for w := range c.workers.connected {
		if c.ending != nil {
			select {
			case <-w.session.closed:
			case <-patience.C:
				patience.Reset(0)
			}
		}
		w.disconnect()
	}
}

func remark(text string) string {
	if len(text) > maxRemark {
		return text[:maxRemark] + "…"
	}
	return text
}

// ReadOffer reads the message that opens a worker's stream.
func ReadOffer(reader *bufio.Reader) (task.Offer, error) {
	message, err := wire.Read[task.Up](reader, 16<<20)
	if err != nil {
		return task.Offer{}, fmt.Errorf("read an offer: %w", err)
	}
	if message.Offer == nil {
		return task.Offer{}, errors.New("the stream does not start with an offer")
	}
	return *message.Offer, nil
}
