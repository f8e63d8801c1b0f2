package fairshare

import (
	"cmp"
	"slices"
	"time"
)

const (
	// minAdvance is the least [moment.advance].
	minAdvance = 10 * time.Second
	// leastCharge, in slot-seconds, makes even a task that takes no time cost its job a turn.
	leastCharge = 1e-6
)

// share is what a submitter, or one of its jobs, has had of the peer.
type share struct {
	// had is in slot-seconds, as of at. It grows by rate a second.
	had, rate float64
	at        time.Duration
	// slots is the weight of its tasks that have started, lent ones too.
	slots float64
	// usual follows the lengths of its recent tasks, and is 0 until one has ended.
	usual time.Duration
	// waiting counts its lines that wait.
	waiting int
}

func (s *share) hadBy(now time.Duration) float64 { return s.had + s.rate*(now-s.at).Seconds() }

// moment is what standings are reckoned by.
type moment struct {
	now time.Duration
	// advance is how many seconds each running task counts for in advance. It makes submitters hold
	// equal slots, unless one has fallen behind, where they would otherwise take the whole peer in turn.
	// It is the same for all, or it would count against long tasks.
	advance float64
}

// moment takes its advance from the submitter with the shortest tasks, who can even things out the soonest.
func (q *Queue[T, L]) moment(now time.Duration) moment {
	var shortest time.Duration
	for _, a := range q.accounts {
		if a.waiting > 0 && a.usual > 0 {
			shortest = min(cmp.Or(shortest, a.usual), a.usual)
		}
	}
	return moment{now, max(shortest, minAdvance).Seconds()}
}

// standing is lowest for whoever is next.
func (s *share) standing(at moment) float64 { return s.hadBy(at.now) + s.slots*at.advance }

// raise is for a share that begins to wait: time spent asking for nothing earns no credit.
func (s *share) raise(floor float64, now time.Duration) {
	s.had, s.at = max(s.hadBy(now), floor), now
}

// account is one submitter's standing.
type account struct {
	share
	name string
	// own is set for the peer's owner, who goes first.
	own   bool
	tiers []*tier
}

// tier is the jobs of one submitter that have the same priority.
type tier struct {
	priority, jobs int
	// clock is the time that the last of them to be served had had.
	clock float64
}

// Job is one job's standing.
type Job struct {
	share
	account *account
	tier    *tier
	// used and asked are its part of the queue's.
	used, asked Size
	ready       int
}

// Join adds a job of priority 0. own says that its submitter is the peer itself.
func (q *Queue[T, L]) Join(submitter string, own bool) *Job {
	i := slices.IndexFunc(q.accounts, func(a *account) bool { return a.name == submitter })
	if i < 0 {
		i, q.accounts = len(q.accounts), append(q.accounts, &account{name: submitter, own: own})
	}
	j := &Job{account: q.accounts[i]}
	j.enterTier(0)
	return j
}

// Leave forgets a job. Its tasks may be removed later. A submitter who has no other is remembered
// while ahead of others who want the peer, or jobs submitted in a loop would never pay for their time.
func (q *Queue[T, L]) Leave(j *Job) {
	j.leaveTier()
	wanted := slices.ContainsFunc(q.accounts, func(a *account) bool { return a.hasJobs() && (a.waiting > 0 || a.rate > 0) })
	q.accounts = slices.DeleteFunc(q.accounts, func(a *account) bool {
		return !a.hasJobs() && (!wanted || a.own || a.rate == 0 && a.had <= q.clock)
	})
}

func (a *account) hasJobs() bool { return len(a.tiers) > 0 }

// SetPriority orders a job among its submitter's. Higher goes first.
func (j *Job) SetPriority(priority int, now time.Duration) {
	if priority != j.tier.priority {
		j.leaveTier()
		j.enterTier(priority)
		j.had, j.at = j.tier.clock, now
	}
}

// Ready counts the job's tasks that lack only their turn.
func (j *Job) Ready() int { return j.ready }

func (j *Job) enterTier(priority int) {
	a := j.account
	i := slices.IndexFunc(a.tiers, func(t *tier) bool { return t.priority == priority })
	if i < 0 {
		i, a.tiers = len(a.tiers), append(a.tiers, &tier{priority: priority})
	}
	j.tier = a.tiers[i]
	j.tier.jobs++
}

func (j *Job) leaveTier() {
	if j.tier.jobs--; j.tier.jobs == 0 {
		j.account.tiers = without(j.account.tiers, j.tier)
	}
}

// length guesses how long the job's tasks run, or is 0.
func (j *Job) length() time.Duration { return cmp.Or(j.usual, j.account.usual) }

func (j *Job) shares() [2]*share { return [2]*share{&j.share, &j.account.share} }

// charge changes the slots that the job pays for from now on.
func (j *Job) charge(slots float64, now time.Duration) {
	for _, s := range j.shares() {
		s.had, s.at, s.rate = s.hadBy(now)+leastCharge, now, s.rate+slots
	}
}

func (j *Job) count(slots float64) {
	for _, s := range j.shares() {
		s.slots += slots
	}
}

func (j *Job) learn(took time.Duration) {
	for _, s := range j.shares() {
		s.usual = max((3*cmp.Or(s.usual, took)+took)/4, 1)
	}
}

// compare puts first the job whose turn it is. Jobs of one submitter that have had nothing yet are equal.
func (j *Job) compare(other *Job, at moment) int {
	a, b := j.account, other.account
	switch {
	case a.own != b.own:
		return trueFirst(a.own)
	case a != b:
		return cmp.Or(cmp.Compare(a.standing(at), b.standing(at)), cmp.Compare(a.name, b.name))
	}
	return cmp.Or(cmp.Compare(other.tier.priority, j.tier.priority), cmp.Compare(j.standing(at), other.standing(at)))
}

// overrules reports whether a job goes before another however much either has had.
func (j *Job) overrules(other *Job) bool {
	return j.account.own && !other.account.own || j.account == other.account && j.tier.priority > other.tier.priority
}

func (q *Queue[T, L]) beginWait(j *Job, now time.Duration) {
	if j.waiting++; j.waiting == 1 {
		j.raise(j.tier.clock, now)
	}
	if j.account.waiting++; j.account.waiting == 1 {
		j.account.raise(q.floor(j.account, now), now)
	}
}

func (j *Job) endWait() {
	j.waiting--
	j.account.waiting--
}

// floor is where a submitter starts: level with the least served of those whose tasks run.
func (q *Queue[T, L]) floor(newcomer *account, now time.Duration) float64 {
	least, found := 0.0, false
	for _, a := range q.accounts {
		if a != newcomer && !a.own && a.rate > 0 && (!found || a.hadBy(now) < least) {
			least, found = a.hadBy(now), true
		}
	}
	return max(least, q.clock)
}

func (q *Queue[T, L]) advanceClocks(served *Job, now time.Duration) {
	served.tier.clock = max(served.tier.clock, served.hadBy(now))
	if !served.account.own {
		q.clock = max(q.clock, served.account.hadBy(now))
	}
}
