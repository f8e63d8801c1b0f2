// Package failover decides which holder of a job coordinates it.
//
// A job's holders are ranked: its submitter, then the members that may keep it.
// Each copies the others' journals, and the first that is there and willing
// coordinates. If two do, in a partition, work is repeated and no more, since
// records are filed under what each task read.
//
// It is a pure state machine with no goroutine, clock, network or disk. A driver
// reports events, and after each does what [Machine.Duty] says.
package failover

import (
	"time"
)

const (
	// KeepersWanted is how many members hold a detached job beside its submitter.
	KeepersWanted = 2
	// handoverWithin is how long a lower-ranked coordinator gets to stop.
	handoverWithin = 5 * time.Second
	// lastRecordsWithin is how long a keeper of a cancelled job waits for its coordinator's last records.
	lastRecordsWithin = 2 * time.Second
	// restartEvery paces the restarts that take in another coordinator's records.
	restartEvery = 10 * time.Second
	// The tries to fetch a finished job's results slow down, since each replays the journal.
	collectEvery, collectAtLeastEvery = 10 * time.Second, 5 * time.Minute
	// replaceAfter is how long keepers may be missing before another is sought, and between tries.
	replaceAfter = time.Minute
	// fullFor is how long a keeper that ran out of disk stands back.
	fullFor = 10 * time.Minute
)

// Duty is what a holder should be doing.
type Duty uint8

const (
	// Standby does not coordinate.
	Standby Duty = iota
	Coordinate
	// Collect replays the journal of a job that has finished elsewhere, and fetches its results. It runs no task.
	Collect
	// Cancel ends the job on every peer.
	Cancel
	// Retire ends this holder's part.
	Retire
)

func (d Duty) String() string {
	return [...]string{"standby", "coordinate", "collect", "cancel", "retire"}[d]
}

// Standing is what a holder tells the others of itself.
type Standing struct {
	Willing, Leading bool
	// Full keepers have no room for the job.
	Full bool
	// Finished and Ended are as in [Facts]. With both, the holder has the results.
	Finished, Ended bool
}

func (s Standing) hasResults() bool { return s.Finished && s.Ended }

// Stop says why a coordinator stopped before the job ended.
type Stop uint8

const (
	// Told is a stop that the machine asked for.
	Told Stop = iota
	// NoRoom is a keeper's full disk.
	NoRoom
	// Incomplete means that Collect could not have all the results, or found tasks that have not run.
	Incomplete
)

// Round numbers the times that the other holders have been asked anew, from 1.
type Round int

// other is what is known of another holder.
type other struct {
	// answered is the last round in which its journal was read to the end, or could not be.
	answered Round
	// A member that has answered is either present, or a stranger that does not hold the job.
	present, stranger bool
	// last is zero unless it is present.
	last Standing
}

// Facts are what a holder knows without asking the others. All but Wanted must outlast a restart.
type Facts struct {
	// Wanted says that something on this peer wants the job to go on.
	Wanted bool
	// Detached jobs should have keepers.
	Detached bool
	// Cancelled is the submitter's wish.
	Cancelled bool
	// Finished is set once the job is known to have run to its end, on any holder and whether or not its tasks succeeded.
	Finished bool
	// Ended is set once this holder has an outcome, which may be a failure of its own.
	Ended bool
}

// Machine is one holder's view of a job.
type Machine struct {
	rank int
	// others is indexed by rank. This holder's own entry is not used.
	others []other
	round  Round
	now    time.Duration

	Facts
	// closed is the submitter's word to let go. lost is set once the results of a finished job have proved lost.
	closed, lost bool
	// running is the duty of this holder's coordinator. It is stale once another's records have come.
	running Duty
	stale   bool

	contested, understaffed, cancelled since
	full                               bool
	fullUntil, restartAt               time.Duration
	// The next collection is at collectAt, after a pause that is 0 until one has failed.
	collectAt, pause time.Duration
	// shortfalls counts the collections in a row that failed with nobody missing.
	shortfalls int
}

// since is when a condition began to hold, plus one so that zero is never.
type since time.Duration

func (s *since) track(holds bool, now time.Duration) {
	if !holds {
		*s = 0
	} else if *s == 0 {
		*s = since(now + 1)
	}
}

func (s since) lasted(span, now time.Duration) bool { return s != 0 && now+1-time.Duration(s) >= span }

// New returns the machine of the holder with a rank. The submitter's is 0.
func New(rank, holders int) *Machine {
	return &Machine{rank: rank, others: make([]other, holders), round: 1}
}

// Line says that the holders have changed. was gives, for each by its new rank, its old one or -1.
func (m *Machine) Line(rank int, was []int) {
	old := m.others
	m.rank, m.others = rank, make([]other, len(was))
	for at, before := range was {
		if before >= 0 {
			m.others[at] = old[before]
		}
	}
}

// Advance sets the time for the events that follow. Call it at least once a second.
func (m *Machine) Advance(now time.Duration) {
	m.now = now
	leading := m.any(func(_ int, o other) bool { return o.last.Leading })
	m.contested.track(leading, now)
	m.full = m.full && (now < m.fullUntil || leading)
	// If all that are there are full, nobody coordinates, and each looks for one that has room.
	stalled := m.full && !m.Finished && !m.any(func(_ int, o other) bool { return o.last.Willing })
	m.understaffed.track(m.Detached && (m.running == Coordinate || stalled) && m.keepers() < KeepersWanted, now)
}

// Set tells the machine what this holder knows without asking the others.
func (m *Machine) Set(facts Facts) {
	m.Facts = facts
	m.cancelled.track(facts.Cancelled, m.now)
}

// Close says that the submitter has collected, cancelled or forgotten the job.
func (m *Machine) Close() { m.closed = true }

// Heard says that a holder's journal has been read to the end, on a stream that was opened in a round.
func (m *Machine) Heard(rank int, round Round, standing Standing) {
	o := &m.others[rank]
	if standing.hasResults() && !o.last.hasResults() {
		m.collectAt, m.pause, m.shortfalls, m.lost = 0, 0, 0, false
	}
	m.closed = m.closed || rank == 0 && standing.Ended
	*o = other{answered: round, present: true, last: standing}
	m.Advance(m.now)
}

// Missed says that a holder did not answer in a round, or has fallen silent.
func (m *Machine) Missed(rank int, round Round) {
	m.others[rank] = other{answered: round}
	m.Advance(m.now)
}

// Stranger says that a member does not hold the job.
func (m *Machine) Stranger(rank int, round Round) {
	m.others[rank] = other{answered: round, stranger: true}
	m.closed = m.closed || rank == 0
	m.Advance(m.now)
}

// Learned says that records of another coordinator have been merged.
func (m *Machine) Learned() { m.stale, m.collectAt, m.pause = true, 0, 0 }

// Started says that a coordinator is about to read the journal, for a duty.
func (m *Machine) Started(duty Duty) { m.running, m.stale = duty, false }

// Stopped says that no coordinator runs here any longer.
func (m *Machine) Stopped(why Stop) {
	if m.running == Coordinate && m.stale {
		m.restartAt = m.now + restartEvery
	}
	m.running = Standby
	switch why {
	case NoRoom:
		m.Full()
	case Incomplete:
		m.pause = min(max(2*m.pause, collectEvery), collectAtLeastEvery)
		m.collectAt = m.now + m.pause
		if m.shortfalls++; m.resultsAway() {
			m.shortfalls = 0
		}
		// Every holder that could have the results has been asked twice. What is lost has to be made again.
		if m.shortfalls >= 2 && m.rank == 0 {
			m.lost = true
		}
	}
}

// Full says that this keeper has no room for the job.
func (m *Machine) Full() { m.full, m.fullUntil = true, m.now+fullFor }

// Ask starts a round, in which every other holder is to be asked anew.
func (m *Machine) Ask() Round {
	m.round++
	return m.round
}

// Round is the one that a stream counts for if it is opened now.
func (m *Machine) Round() Round { return m.round }

// Answered reports whether every other holder has been tried in a round, or a later one.
func (m *Machine) Answered(round Round) bool {
	return !m.any(func(_ int, o other) bool { return o.answered < round })
}

// Admits reports whether an executor whose offer began a round may be given tasks. A holder that
// has slept or been cut off learns in that round what the others have done meanwhile.
func (m *Machine) Admits(round Round) bool {
	return m.Answered(round) && m.running == Coordinate && !m.stale && m.Duty() == Coordinate
}

// Standing returns what to tell the others.
func (m *Machine) Standing() Standing {
	return Standing{Willing: m.Wanted && !m.Ended && !m.finished() && !m.full && !m.closed, Leading: m.running == Coordinate,
		Full: m.full, Finished: m.finished(), Ended: m.Ended}
}

// Duty says what to do now. A coordinator that runs for another duty is to stop.
func (m *Machine) Duty() Duty {
	switch {
	case m.closed, m.Ended && m.rank == 0:
		return Retire
	case m.Ended, m.running == Standby && !m.Answered(1):
		return Standby
	case m.Cancelled && m.awaitsLastRecords():
		return Standby
	case m.Cancelled:
		return Cancel
	case !m.Wanted, m.full:
		return Standby
	case m.finished() && m.running != Collect && m.now < m.collectAt:
		return Standby
	case m.finished():
		return Collect
	case m.any(func(rank int, o other) bool { return rank < m.rank && o.last.Willing }):
		return Standby
	case m.running != Coordinate && m.contested != 0 && !m.contested.lasted(handoverWithin, m.now):
		return Standby
	case m.running == Coordinate && m.stale && m.now >= m.restartAt && (m.contested == 0 || m.contested.lasted(handoverWithin, m.now)):
		return Standby // and then Coordinate, from the merged journal
	}
	return Coordinate
}

// awaitsLastRecords keeps a keeper from ending a job without the results that its coordinator has just recorded.
func (m *Machine) awaitsLastRecords() bool {
	return m.rank > 0 && m.running == Standby && !m.cancelled.lasted(lastRecordsWithin, m.now) &&
		m.any(func(rank int, o other) bool { return o.last.Leading || rank < m.rank && o.last.Willing })
}

// Recruit reports whether to look for another keeper now. It says so once in a while.
func (m *Machine) Recruit() bool {
	due := m.understaffed.lasted(replaceAfter, m.now)
	if due {
		m.understaffed = since(m.now + 1)
	}
	return due
}

// Holds reports whether a member is known to hold the job just now.
func (m *Machine) Holds(rank int) bool { return rank == m.rank || rank >= 0 && m.others[rank].present }

// Awaited reports whether the job has finished, and its results have to wait for a holder that is away.
func (m *Machine) Awaited() bool { return m.finished() && m.collectAt > 0 && m.resultsAway() }

// resultsAway counts any member of the line that is away, since it may have been recruited meanwhile.
func (m *Machine) resultsAway() bool {
	return m.any(func(_ int, o other) bool { return !o.present && !o.stranger })
}

// keepers counts those that are there and could coordinate.
func (m *Machine) keepers() (count int) {
	for rank, o := range m.others {
		if rank == m.rank {
			o = other{present: true, last: m.Standing()}
		}
		if rank > 0 && o.present && !o.last.Full && !o.last.Ended {
			count++
		}
	}
	return count
}

func (m *Machine) any(holds func(rank int, o other) bool) bool {
	for rank, o := range m.others {
		if rank != m.rank && holds(rank, o) {
			return true
		}
	}
	return false
}

func (m *Machine) finished() bool { return m.Finished && !m.lost }
