package failover

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var (
	onlySeed  = flag.Uint64("seed", 0, "run only this fault schedule, and print its trace")
	schedules = flag.Uint64("schedules", 1000, "how many fault schedules to run")
)

const (
	// Faults begin during the storm, and all but the lasting ones are over by calm.
	storm, calm = 100 * time.Second, 200 * time.Second
	forever     = 100 * time.Hour
	// News crosses the network within newsWithin, and the holders agree within agreeWithin.
	newsWithin, agreeWithin = 15 * time.Second, 30 * time.Second
	// By staffedBy, every keeper that was lost or is full has had its turn to be replaced.
	staffedBy = calm + agreeWithin + 3*replaceAfter
	deadline  = staffedBy + fullFor + 2*collectAtLeastEvery
)

// A fault strikes a peer, and lasts until a time if it ends.
var faults = []struct {
	name   string
	weight int
	strike func(p *peer, until time.Duration)
}{
	{"sleep", 6, func(p *peer, until time.Duration) { p.wakes = max(p.wakes, until) }},
	{"restart", 6, (*peer).powerOff},
	{"the submitter sleeps", 3, func(p *peer, until time.Duration) { p.peers[0].wakes = until }},
	{"partition", 3, func(p *peer, _ time.Duration) { p.side, p.peers[p.random.IntN(peers)].side = 1, 1 }},
	{"one link breaks", 2, func(p *peer, _ time.Duration) {
		other := (p.rank + 1 + p.random.IntN(2)) % peers
		p.severed[[2]int{p.rank, other}], p.severed[[2]int{other, p.rank}] = true, true
	}},
	{"heal", 2, func(p *peer, _ time.Duration) { p.heal() }},
	{"an executor loses its outputs", 2, func(p *peer, until time.Duration) {
		executor := p.peers[line+p.rank%(peers-line)]
		executor.outputs = [tasks]bool{}
		executor.powerOff(until)
	}},
	{"a keeper is lost", 1, func(p *peer, _ time.Duration) { p.peers[1+p.rank%2].powerOff(forever) }},
	{"a keeper is full", 2, func(p *peer, _ time.Duration) { p.peers[1+p.rank%2].noRoom = true }},
	{"a keeper's results rot", 1, func(p *peer, _ time.Duration) { p.peers[1+p.rank%2].outputs = [tasks]bool{} }},
	{"the user waits or stops waiting", 2, func(p *peer, _ time.Duration) { p.peers[0].visitor = !p.peers[0].visitor }},
	{"cancel", 1, func(p *peer, _ time.Duration) {
		if submitter := p.peers[0]; submitter.awake() && !submitter.facts.Ended {
			submitter.facts.Cancelled = true
		}
	}},
}

func TestRandomFaultSchedules(t *testing.T) {
	seen := map[string]int{}
	for seed := uint64(1); seed <= *schedules || seed <= *onlySeed; seed++ {
		if *onlySeed != 0 && seed != *onlySeed {
			continue
		}
		w := randomWorld(seed)
		if *onlySeed != 0 {
			w.log = t.Logf
		}
		if w.weather(seen); w.err != nil {
			t.Fatalf("seed %d: %v\nsee it with: go test ./internal/job/failover -run RandomFault -v -seed %[1]d", seed, w.err)
		}
	}
	t.Log(seen)
	for _, ending := range []string{"ended on the duty to cancel", "ended on the duty to collect", "ended on the duty to coordinate", "had a keeper replaced"} {
		if *onlySeed == 0 && seen[ending] < int(*schedules/50) {
			t.Errorf("only %d jobs %s", seen[ending], ending)
		}
	}
}

func randomWorld(seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	w := &world{random: random, severed: map[[2]int]bool{}, takes: time.Duration(2+random.IntN(25)) * beat, log: func(string, ...any) {}}
	if random.IntN(4) == 0 {
		w.idleUntil = staffedBy + agreeWithin
	}
	for rank := range peers {
		p := &peer{world: w, rank: rank, holds: rank <= KeepersWanted}
		if rank >= line || random.IntN(4) == 0 {
			p.slots = 1
		}
		w.peers = append(w.peers, p)
	}
	return w
}

func (w *world) heal() {
	clear(w.severed)
	for _, p := range w.peers {
		p.side = 0
	}
}

func (w *world) strike() {
	total := 0
	for _, f := range faults {
		total += f.weight
	}
	pick := w.random.IntN(total)
	for _, f := range faults {
		if pick -= f.weight; pick < 0 {
			p, until := w.peers[w.random.IntN(peers)], w.now+time.Duration(w.random.Int64N(int64(calm-storm)))
			w.log("%v fault: %s, peer %d, until %v", w.now, f.name, p.rank, until.Round(beat))
			f.strike(p, until)
			return
		}
	}
}

// weather runs the job to its end. In half the schedules the submitter sleeps or only looks on, while keepers can do the work.
func (w *world) weather(seen map[string]int) {
	submitter, odds, staysAway := w.peers[0], 3+w.random.IntN(15), w.random.IntN(2) == 0
	var leaderless time.Duration
	for ; w.err == nil; w.now += beat {
		if w.now < storm && w.random.IntN(odds) == 0 {
			w.strike()
		}
		if w.now == calm {
			w.heal()
		}
		keeping := w.count(func(p *peer) bool { return p.rank > 0 && p.holds && p.starts < forever })
		if w.now >= calm {
			staysAway = staysAway && keeping > 0 && !w.any(func(p *peer) bool { return p.facts.Finished || p.facts.Cancelled })
			if submitter.visitor = submitter.visitor && staysAway; staysAway && !submitter.visitor {
				submitter.wakes = w.now + beat
			}
		}
		ended := submitter.facts.Ended
		for _, rank := range w.random.Perm(peers) {
			if p := w.peers[rank]; p.holds && p.awake() {
				p.checkNews()
				p.step()
			}
		}
		if submitter.facts.Ended && !ended {
			seen["ended on the duty to "+submitter.duty.String()]++
		}
		switch {
		case submitter.facts.Ended && keeping == 0:
			return
		case w.now < calm+agreeWithin:
		case submitter.machine != nil && submitter.machine.Awaited() && w.now >= staffedBy:
			w.checkAwaited()
			seen["wait for a lost keeper"]++
			return
		case w.now > deadline:
			w.fail("the job has not ended")
		case !w.any(func(p *peer) bool { return p.facts.Finished || p.facts.Cancelled }):
			w.checkLeaders(&leaderless)
			if w.now == staffedBy && w.idleUntil > 0 && w.checkKeepers() {
				seen["had a keeper replaced"]++
			}
		}
	}
}

func (w *world) count(holds func(*peer) bool) (count int) {
	for _, p := range w.peers {
		if holds(p) {
			count++
		}
	}
	return count
}

func (w *world) any(holds func(*peer) bool) bool { return slices.ContainsFunc(w.peers, holds) }

// informers are the peers in reach that know the job to have finished or to be closed.
func (p *peer) informers() (found []*peer) {
	for _, q := range p.peers {
		if q != p && p.reaches(q) && (q.closure || q.machine != nil && (q.facts.Ended || q.facts.Finished && !q.machine.lost)) {
			found = append(found, q)
		}
	}
	return found
}

// checkNews holds a keeper to letting go, once it can learn that the job is closed.
func (p *peer) checkNews() {
	if p.rank > 0 && p.any(func(q *peer) bool { return p.reaches(q) && (q.closure || q.rank == 0 && q.facts.Ended) }) {
		if p.couldKnow += beat; p.couldKnow > newsWithin {
			p.fail("%d still keeps a job that is closed", p.rank)
		}
	} else {
		p.couldKnow = 0
	}
}

func (c *coordinator) checkAssign(task int) {
	switch {
	case c.duty != Coordinate, c.facts.Cancelled, c.closure:
		c.fail("%d runs task %d of a job that it knows to be over", c.rank, task)
	case c.facts.Finished:
		c.runsAgain("assigns a task")
	}
}

// runsAgain allows only the submitter to make again what no keeper has, nor will bring back.
func (c *coordinator) runsAgain(what string) {
	if c.rank > 0 || !c.machine.lost {
		c.fail("%d %s, though the job is over", c.rank, what)
	}
}

func (p *peer) checkLoss() {
	if p.machine.lost && p.any(func(q *peer) bool { return q.facts.Ended && q.hasResults() }) {
		p.fail("results are given up that a keeper has")
	}
}

func (p *peer) hasResults() bool { return !slices.Contains(p.outputs[width:], false) }

func (w *world) checkAwaited() {
	if !w.any(func(p *peer) bool { return p.starts >= forever }) {
		w.fail("the submitter waits for a keeper, and all are there")
	}
	if w.any(func(p *peer) bool { return p.awake() && p.facts.Ended && p.hasResults() }) {
		w.fail("the submitter waits for results that are to be had")
	}
}

// checkLeaders allows a pause while one holder hands over to another.
func (w *world) checkLeaders(leaderless *time.Duration) {
	leaders := w.count(func(p *peer) bool { return p.lead != nil && p.awake() })
	able := w.any(func(p *peer) bool { return p.holds && p.awake() && !p.noRoom && !p.visitor })
	if *leaderless += beat; leaders > 0 || !able {
		*leaderless = 0
	}
	if leaders > 1 || *leaderless > newsWithin {
		w.fail("%d holders coordinate", leaders)
	}
}

// checkKeepers reports whether any had to be replaced.
func (w *world) checkKeepers() bool {
	fit := w.count(func(p *peer) bool { return p.rank > 0 && p.machine != nil && !p.machine.Standing().Full })
	if fit < KeepersWanted && w.any(func(p *peer) bool { return p.machine != nil && p.awake() }) {
		w.fail("the job has %d keepers", fit)
	}
	return w.peers[KeepersWanted+1].holds
}
