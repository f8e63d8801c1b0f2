package scheduler

import (
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// benchAfter failures in a row bench a peer, for firstBench and then twice as long each time.
	benchAfter = 3
	firstBench = 2 * time.Second
	maxBench   = 5 * time.Minute
	// maxExcused bounds the failures of one task that are put down to peers which are known to be broken.
	maxExcused = 8
	// maxDoubt is how long a task that is out of retries waits to learn whether its peers
	// were at fault, once every peer has had a task end.
	maxDoubt = 10 * time.Second

	// A task is deadly after minDeaths that chance explains with less than
	// deadlyOdds, or after maxDeaths.
	minDeaths  = 3
	maxDeaths  = 25
	deadlyOdds = 1e-7
	// usualStay is the longest that peers are expected to stay, even if none has vanished yet.
	usualStay = 2 * time.Hour
	// rest is how long a task waits after its peer vanished. Peers that are switched
	// off together vanish one by one, and it must not be handed from each to the next.
	rest = 150 * time.Millisecond
)

// trouble is what went wrong with a task. Most tasks have none.
type trouble struct {
	// failedOn has the peer of each run that failed, and diedOn of each whose peer vanished.
	failedOn, diedOn []*peer
	// shunned peers get the task only if there are no others.
	shunned       []*peer
	shuns, faults int
	// hindered says that the last failure was in a strict sandbox, and has not been excused for it.
	// excused are the places in failedOn of those that have. wantsFullSandbox holds until a run there has gone wrong.
	hindered, wantsFullSandbox bool
	excused                    []int
	// onTrial is set once it has been given its one run beyond its retries. spent is how long its failed runs took.
	onTrial bool
	// lastRuns is set while it is out of retries, and so gets no run beside those that are under way.
	lastRuns bool
	spent    time.Duration
	refusals []refusal
	// misses counts the failed fetches of each producer's outputs.
	misses map[TaskID]int
	// exposure is how long it had run on the peers that vanished.
	exposure, restUntil time.Duration
}

// record is how a peer has done in this job.
type record struct {
	successes, failures int
	// streak counts failures since its last success.
	streak int
	// bettered is set once a task of the streak succeeded elsewhere.
	bettered   bool
	benched    bool
	until      time.Duration
	distrusted bool
	// saves is set once a task has made a checkpoint there.
	saves bool
}

func (t *task) troubles() *trouble {
	if t.trouble == nil {
		t.trouble = &trouble{}
	}
	return t.trouble
}

func (t *task) shun(p *peer) {
	t.troubles().shunned = with(t.troubles().shunned, p)
	t.trouble.shuns++
}

func (t *task) shuns(p *peer) bool { return t.trouble != nil && slices.Contains(t.trouble.shunned, p) }

func (t *task) shunCount() int {
	if t.trouble == nil {
		return 0
	}
	return t.trouble.shuns
}

// suspect tasks never share a peer, so that a deadly one does not take an innocent one down with it.
func (t *task) suspect() bool { return t.trouble != nil && len(t.trouble.diedOn) >= minDeaths-1 }

func (t *task) resting(now time.Duration) bool { return t.trouble != nil && now < t.trouble.restUntil }

func (t *task) onLastRuns() bool { return t.trouble != nil && t.trouble.lastRuns && len(t.runs) > 0 }

func (t *task) picky() bool { return t.shunCount() > 0 || t.suspect() }

func (s *Scheduler) suits(t *task, p *peer) bool {
	if t.runOn(p) != nil || s.rulesOut(t, p) || t.suspect() && slices.ContainsFunc(p.runs, func(r *run) bool { return r.task.suspect() && !r.waiting }) {
		return false
	}
	if s.awaitsFullSandbox(t) {
		return p.FullSandbox && (!t.shuns(p) || !s.poolOf(t).has(func(other *peer) bool { return t.canMoveTo(other) && !t.shuns(other) }))
	}
	return !t.shuns(p) || !s.hasAlternative(t)
}

// rulesOut keeps a task from a peer that cannot hold it, and for its trial from one whose failure would prove nothing.
func (s *Scheduler) rulesOut(t *task, p *peer) bool {
	if t.trouble == nil {
		return false
	}
	return t.tooLargeFor(p) || t.trouble.onTrial && !p.proven() && !s.awaitsFullSandbox(t) && s.poolOf(t).has(func(other *peer) bool {
		return other.proven() && other.presence == present && !t.tooLargeFor(other) && (t.ballot == nil || !t.heardFrom(other.Invite))
	})
}

// hasAlternative reports whether a peer that the task does not shun is worth waiting for.
func (s *Scheduler) hasAlternative(t *task) bool {
	// A busy peer is worth it only if the others cannot run the task at all, or it alone has proved itself.
	unproven := len(t.trouble.failedOn) > 0 &&
		!slices.ContainsFunc(t.trouble.failedOn, func(p *peer) bool { return p.record.successes > 0 })
	if !unproven && t.trouble.faults == 0 && len(t.trouble.failedOn) > 0 && s.stepOf(t).hurried() {
		return false
	}
	return s.expecting || s.poolOf(t).has(func(p *peer) bool {
		if t.ballot != nil && t.heardFrom(p.Invite) || s.rulesOut(t, p) {
			return false
		}
		return !t.shuns(p) && p.willing() && (!p.busy || t.trouble.faults > 0 || unproven && p.record.successes > 0)
	})
}

// Failed says that a task's command failed.
func (s *Scheduler) Failed(id PeerID, taskID TaskID) { s.failed(id, taskID, false) }

func (s *Scheduler) failed(id PeerID, taskID TaskID, hindered bool) {
	t, p := s.tasks[taskID], s.peer(id)
	r := t.runOn(p)
	if r == nil {
		return
	}
	if s.endRun(r); r.final {
		s.fail(t, Failing)
		return
	}
	if t.saved != nil && (!hindered || !s.poolOf(t).has(t.canMoveTo)) && s.blameCheckpoint(r) {
		s.requeue(t)
		return
	}
	t.shun(p)
	t.triedOn(p)
	s.strike(p)
	// If it fails where others succeed, or succeeds nowhere, the task is to blame and not the peers.
	if p.record.successes > 0 && p.record.streak < benchAfter || s.poolOf(t).runtime.samples == 0 {
		for _, other := range t.trouble.failedOn {
			if other != p && !other.record.bettered {
				s.clear(other)
			}
		}
	}
	t.trouble.failedOn, t.trouble.hindered = append(t.trouble.failedOn, p), hindered
	t.trouble.spent += s.now - r.since
	t.until = s.now + maxDoubt
	s.judge(t)
}

// Faulted says that a peer could not run a task for a reason of its own, such as a full disk.
func (s *Scheduler) Faulted(id PeerID, taskID TaskID) { s.divert(id, taskID, true) }

// Unfit says that a peer cannot run this one task, which is not held against it.
func (s *Scheduler) Unfit(id PeerID, taskID TaskID) { s.divert(id, taskID, false) }

// divert finds a task another peer, at no cost in retries.
func (s *Scheduler) divert(id PeerID, taskID TaskID, blame bool) {
	t, p := s.tasks[taskID], s.peer(id)
	r := t.runOn(p)
	if r == nil {
		return
	}
	s.endRun(r)
	again := t.shuns(p)
	t.shun(p)
	t.triedOn(p)
	if blame {
		s.strike(p)
	}
	t.trouble.faults++
	if len(t.runs) == 0 && (again || t.trouble.faults > maxExcused) && !s.hasAlternative(t) {
		s.fail(t, Failing)
		return
	}
	s.requeue(t)
}

// judge decides between another try, failure, and waiting to know more. Only a peer that is known
// to be broken has its failures forgiven. One that merely looks so gains the task a single trial on another.
func (s *Scheduler) judge(t *task) {
	s.excuseHindrance(t)
	pl, tr, hurried := s.poolOf(t), t.trouble, s.stepOf(t).hurried()
	charged, certain, suspect, unproven := 0, 0, false, false
	for i, p := range tr.failedOn {
		if p.broken() || slices.Contains(tr.excused, i) {
			continue
		}
		if charged++; p.proven() {
			certain++
		}
		suspect = suspect || p.looksBroken(pl)
		unproven = unproven || !p.proven() && p.presence == present
	}
	retries := s.stepOf(t).Retries
	if t.ballot != nil {
		retries += t.ballot.mostAlike() // each replica that succeeded speaks for the task
	}
	others := pl.queued + pl.running - pl.waiting // those that wait may be waiting for this one
	if t.state == running {
		others--
	}
	mayBePeers := certain <= retries && len(tr.failedOn)-len(tr.excused) <= retries+maxExcused
	switch tr.lastRuns = false; {
	case mayBePeers && charged <= retries:
		s.retry(t)
	case len(t.runs) > 0:
		tr.lastRuns = true
	case mayBePeers && !tr.onTrial && (suspect || hurried && tr.spent < cheapTry && t.failedOnlyOn() != nil && s.hasAlternative(t)):
		tr.onTrial, tr.lastRuns, pl.triesAgain = true, true, true
		s.retry(t)
	case tr.hindered && s.expecting,
		mayBePeers && unproven && !hurried && others > 0 && s.hasAlternative(t) && (s.now < t.until || pl.has((*peer).untried)):
		if t.state != doubted {
			s.setState(t, doubted)
			s.doubted = append(s.doubted, t)
		}
	default:
		s.fail(t, Failing)
	}
}

func (s *Scheduler) retry(t *task) {
	if t.state == doubted {
		s.enqueue(t)
	}
	if s.requeue(t); t.state == queued && s.stepOf(t).hurried() && t.ballot == nil && !s.paused {
		s.makeRoomFor(t)
	}
}

func (s *Scheduler) settleDoubts() {
	pending := s.doubted
	s.doubted = nil
	for _, t := range pending {
		if t.state == doubted {
			s.judge(t)
		}
		if t.state == doubted {
			s.doubted = append(s.doubted, t)
		}
	}
}

// untried reports whether the peer is still at work on its first tasks.
func (p *peer) untried() bool { return p.load > 0 && p.record.successes+p.record.failures == 0 }

// broken reports whether the peer has been seen to fail what others can do.
func (p *peer) broken() bool {
	return p.record.distrusted || p.record.streak >= benchAfter && p.record.bettered
}

// looksBroken reports whether the peer has only failed, though others have not. Its tasks may yet be to blame.
func (p *peer) looksBroken(pl *pool) bool {
	return p.record.failures >= benchAfter && p.record.successes == 0 && pl.runtime.samples > 0
}

func (p *peer) proven() bool { return p.record.successes > 0 && !p.broken() }

// credit notes a success, which counts against the peers where the task failed.
func (s *Scheduler) credit(t *task, p *peer) {
	p.record.successes++
	s.clear(p)
	if t.trouble == nil {
		return
	}
	t.pardon(p)
	maps.DeleteFunc(t.trouble.misses, func(producer TaskID, _ int) bool { return producer != t.id })
	for _, other := range t.trouble.failedOn {
		other.record.bettered = other.record.streak > 0
	}
}

func (s *Scheduler) clear(p *peer) {
	p.record.streak, p.record.bettered = 0, false
	s.unbench(p)
}

// strike counts a failure against a peer, and benches it unless the job cannot do without.
func (s *Scheduler) strike(p *peer) {
	r := &p.record
	r.failures++
	r.streak++
	if r.streak < benchAfter || r.benched || !s.dispensable(p) {
		return
	}
	r.benched = true
	r.until = s.now + min(firstBench<<min(r.streak-benchAfter, 16), maxBench)
	s.emit(Bench, nil, p, Failing)
	for _, run := range p.runs {
		if run.recallable() {
			s.recall(run)
		}
	}
}

func (s *Scheduler) dispensable(p *peer) bool {
	return s.expecting || !slices.ContainsFunc(p.seats, func(st *seat) bool {
		return st.pool.queued > 0 && !st.pool.has(func(other *peer) bool {
			return other != p && other.willing() && (other.proven() || !p.proven() || !st.pool.triesAgain)
		})
	})
}

func (s *Scheduler) unbench(p *peer) {
	if p.record.benched && !p.record.distrusted {
		p.record.benched = false
		s.touchPeer(p)
	}
}

func (s *Scheduler) endBenches() {
	for _, p := range s.live {
		if p.record.benched && (s.now >= p.record.until || !s.dispensable(p)) {
			s.unbench(p)
		}
	}
}

// blameDeath counts a peer's death against the tasks that it may have been running.
func (s *Scheduler) blameDeath(p *peer) {
	s.deaths++
	var deadly []*task
	slots := p.Slots
	for _, r := range p.runs {
		// A task can kill its peer before the news of its start is out, but not before it was sent.
		slots -= s.slotsOf(r)
		if !r.started && (slots < 0 || r.since > p.heard+s.lease/4) {
			r.task.attempts--
			continue
		}
		if r.task.resting(s.now) { // its replicas vanished together
			continue
		}
		trouble := r.task.troubles()
		trouble.diedOn = append(trouble.diedOn, p)
		trouble.exposure += s.now - r.since
		trouble.restUntil = s.now + rest
		if (len(r.task.runs) == 1 || r.replica) && !r.task.survived() && s.deadly(trouble) {
			deadly = append(deadly, r.task)
		}
	}
	for _, t := range deadly {
		if t.state == running {
			s.fail(t, Deadly)
		}
	}
}

// survived reports whether some peer has run the task to its end.
func (t *task) survived() bool { return t.result != nil || t.ballot != nil && len(t.ballot.votes) > 0 }

func (s *Scheduler) endRests() {
	resting := s.resting
	s.resting = nil
	for _, e := range resting {
		if !e.stale() {
			s.enqueue(e.task)
		}
	}
}

// deadly compares a task's deaths with the rate at which peers vanish anyway,
// so that a long task on desktops that come and go is not taken for a killer.
func (s *Scheduler) deadly(t *trouble) bool {
	deaths := len(t.diedOn)
	if deaths < minDeaths {
		return false
	}
	rate := max(float64(s.deaths-deaths)/max(s.uptime, 1), 1/usualStay.Seconds())
	expected := rate * t.exposure.Seconds()
	odds := math.Pow(expected, float64(deaths)) / math.Gamma(float64(deaths+1))
	return odds < deadlyOdds || deaths >= maxDeaths
}

// pardon takes back a death: the peer was only out of reach, and kept the task.
func (t *task) pardon(p *peer) {
	if t.trouble != nil {
		t.trouble.diedOn = without(t.trouble.diedOn, p)
	}
}
