package executor

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

const (
	// maxJobs bounds the jobs that a peer serves or waits for.
	maxJobs = 1024
	// maxCoordinators bounds the streams of one job.
	maxCoordinators = 8
	// maxJobID bounds a job's ID, in bytes.
	maxJobID = 128
	// maxSpread bounds the delay of an offer.
	maxSpread = 5 * time.Second
	// dialWithin bounds the opening of a stream. The next announcement tries again.
	dialWithin = 30 * time.Second
	// maxOver is how many ended runs are remembered.
	maxOver = 4096
)

// sessionKey names one start of one coordinator, which gets at most one session at a time.
type sessionKey struct {
	from peer.ID
	run  uint64
	job  string
}

// overRuns remembers the latest runs that ended, since their announcements may still be on the way.
type overRuns struct {
	set   map[sessionKey]bool
	order []sessionKey
}

func (o *overRuns) add(key sessionKey) {
	if len(o.order) == maxOver {
		delete(o.set, o.order[0])
		o.order = o.order[1:]
	}
	o.set[key], o.order = true, append(o.order, key)
}

// Hear takes an announcement, and offers in the background if this peer can
// help. It does not block.
func (e *Executor) Hear(from peer.ID, announcement task.Announcement) {
	if announcement.Submitter == "" {
		announcement.Submitter = from
	}
	if announcement.Job == "" || len(announcement.Job) > maxJobID || len(announcement.Needs) > task.MaxNeeds || !e.mayServe(from, announcement.Submitter) || !announcement.Warrants(from) {
		e.config.Logger.Debug("ignoring an announcement that is malformed, or from a peer that may not coordinate the job", "peer", from)
		return
	}
	key, id := sessionKey{from, announcement.Run, announcement.Job}, jobKey{announcement.Submitter, announcement.Job}
	submitterName := e.config.NameOf(announcement.Submitter)

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.leaving || e.over.set[key] {
		return
	}
	if j := e.jobs[id]; j != nil {
		if s := j.sessionFrom(from); s != nil && s.run == announcement.Run {
			s.unwanted = announcement.Enough
			return
		} else if s != nil { // its coordinator has started again
			e.over.add(s.sessionKey)
			e.lose(s)
		}
	}
	_, known := e.jobs[id]
	if announcement.Enough && !known || from != e.self && e.sessionsOf[from] >= task.MaxSessions {
		return
	}
	j := e.jobFor(id, clip(announcement.Name), submitterName)
	if j == nil || len(j.sessions) >= maxCoordinators {
		return
	}
	s := e.newSession(j, key)
	if known { // its running tasks and its outputs are wanted back
		announcement.Spread, announcement.Everyone = 0, true
	}
	e.work.Go(func() { e.answer(s, announcement) })
}

func (e *Executor) mayServe(coordinator, submitter peer.ID) bool {
	return e.config.MaySubmit(coordinator) && e.config.MaySubmit(submitter)
}

func (j *job) sessionFrom(id peer.ID) *session {
	for _, s := range j.sessions {
		if s.from == id {
			return s
		}
	}
	return nil
}

// answer is the whole life of a session.
func (e *Executor) answer(s *session, announcement task.Announcement) {
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.lose(s)
	}()
	s.features, s.announcement = announcement.Features, announcement
	offer := e.draftOffer(s)
	var err error
	offer.Verdicts, err = e.judgeAll(s, announcement.Needs)
	if err != nil || !slices.ContainsFunc(offer.Verdicts, isMet) && !announcement.Everyone {
		return
	}
	if announcement.Spread > 0 && !e.waitTurn(s, min(announcement.Spread, maxSpread), offer.Score) {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, dialWithin)
	stream, err := e.config.Dial(ctx, s.from)
	cancel()
	if err != nil {
		e.config.Logger.Debug("cannot reach a coordinator", "peer", s.from, "error", err)
		return
	}
	outbox := wire.NewOutbox[task.Up](stream, 2*task.MaxMessage)
	defer func() {
		e.overlap(s)
		stream.Reset()
		outbox.Close()
		<-outbox.Done()
	}()
	if e.offer(s, outbox, offer) {
		e.work.Go(func() { e.watch(s, stream) })
		e.read(s, stream)
	}
}

// draftOffer takes up the present limits, and leaves the verdicts out.
func (e *Executor) draftOffer(s *session) task.Offer {
	s.limits, s.lacks = e.limits.Load(), ""
	offer := task.Offer{Job: s.job.id, Slots: s.limits.slots, Features: task.Understood, FullSandbox: e.sandboxIs(sandbox.Namespaces)}
	if scorer := s.announcement.Scorer; offer.Slots > 0 && !e.config.Score(scorer, &offer) {
		s.lacks = clip(fmt.Sprintf("has no scorer %q", scorer))
	}
	return offer
}

// waitTurn lets better peers go first, and reports whether the job still wants this one.
func (e *Executor) waitTurn(s *session, spread time.Duration, score float32) bool {
	const chance = 0.2 // separates peers with equal scores
	part := (1-chance)*float64(1-score) + chance*rand.Float64()
	select {
	case <-time.After(time.Duration(float64(spread) * part)):
	case <-s.ctx.Done():
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return !s.unwanted
}

// offer opens the session, and hands it whatever earlier ones left behind.
func (e *Executor) offer(s *session, outbox *wire.Outbox[task.Up], offer task.Offer) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s.over {
		return false
	}
	j := s.job
	s.outbox, offer.Busy = outbox, e.refusal()
	offer.Load = e.newLoad(s)
	s.noteRead()
	j.stopWaiting()
	j.held.moveTo(s.held)
	var waiting, parked []task.Key
	for _, r := range e.running {
		if r.job == j && !r.aborted && r.mayPassTo(s) && s.runs[r.key] == nil && !r.hungry() {
			s.claim(r)
			offer.Running, offer.Tickets = append(offer.Running, r.key), append(offer.Tickets, r.ticket)
			if r.lent {
				waiting = append(waiting, r.key)
			}
			if r.isParked() {
				parked = append(parked, r.key)
			}
		}
	}
	s.pending = append(s.pending, task.Up{Offer: &offer})
	if len(waiting)+len(parked) > 0 {
		s.pending = append(s.pending, task.Up{Waiting: waiting, Parked: parked})
	}
	for _, v := range j.saved {
		v.sendTo(s)
	}
	for _, res := range j.results {
		if res.receipt != nil && res.mayPassTo(s) {
			s.deliver(res)
		}
	}
	s.flush()
	return true
}
