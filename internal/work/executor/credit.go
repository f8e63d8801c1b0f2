package executor

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/work/runner"
)

const (
	ledgerName    = "given"
	ledgerVersion = 1
	// maxGifts bounds the submitters that have a total of their own.
	maxGifts = 1000
	// creditEvery bounds the credit that a crash loses.
	creditEvery = 20 * time.Second
)

// Gift is all that this peer has done for one submitter.
type Gift struct {
	// ID is empty for a name in an old log that is not just one member's.
	// With no Name either, the gift is the sum of all that has no other.
	ID    peer.ID       `cbor:"1,keyasint,omitzero"`
	Name  string        `cbor:"2,keyasint,omitzero"`
	Tasks int           `cbor:"3,keyasint,omitzero"`
	CPU   time.Duration `cbor:"4,keyasint,omitzero"`
}

// giftKey has a name only if it has no ID.
type giftKey struct {
	id   peer.ID
	name string
}

func (g Gift) key() giftKey {
	if g.ID != "" {
		return giftKey{id: g.ID}
	}
	return giftKey{name: g.Name}
}

func largestFirst(a, b *Gift) int {
	return cmp.Or(cmp.Compare(b.CPU, a.CPU), cmp.Compare(b.Tasks, a.Tasks), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
}

// ledger has the lasting totals of what was given to others.
type ledger struct {
	mu      sync.Mutex
	gifts   map[giftKey]*Gift
	unsaved bool
}

// credit is how a run stands in the ledger, whose mutex guards it.
type credit struct {
	cpu     time.Duration
	settled bool
}

// openLedger starts from the log of tasks in a home that has no ledger.
func (e *Executor) openLedger() error {
	stored, err := home.LoadHints[[]Gift](e.config.Home, ledgerName, ledgerVersion, e.config.Logger)
	if err != nil {
		return err
	}
	l, logged := &e.ledger, e.log.cpuGiven()
	l.gifts = map[giftKey]*Gift{}
	if len(stored) == 0 && e.config.Members != nil {
		stored = e.giftsInLog()
		l.unsaved = len(stored) > 0
	}
	for _, g := range stored {
		l.add(g)
		logged -= g.CPU
	}
	if logged > 0 { // its entries are gone, or a crash came before the ledger was saved
		l.add(Gift{CPU: logged})
	}
	return nil
}

// giftsInLog has only names to go by.
func (e *Executor) giftsInLog() []Gift {
	entries, err := e.Log(0)
	if err != nil {
		e.config.Logger.Warn("the totals for each submitter start from nothing", "error", err)
	}
	if len(entries) == 0 {
		return nil
	}
	named := map[string][]peer.ID{}
	for id, name := range e.config.Members() {
		named[name] = append(named[name], id)
	}
	var gifts []Gift
	for _, entry := range entries {
		g := Gift{Name: entry.Submitter, Tasks: 1, CPU: entry.CPU}
		if ids := named[g.Name]; len(ids) == 1 {
			g.ID = ids[0]
		}
		if g.Name != e.config.Name {
			gifts = append(gifts, g)
		}
	}
	return gifts
}

// add needs l.mu. At the limit, the smallest gift joins the sum of the rest.
func (l *ledger) add(more Gift) {
	g := l.gifts[more.key()]
	if g == nil {
		for more.key() != (giftKey{}) && len(l.gifts) >= maxGifts {
			own := slices.DeleteFunc(slices.Collect(maps.Values(l.gifts)), func(g *Gift) bool { return g.key() == giftKey{} })
			smallest := slices.MaxFunc(own, largestFirst)
			delete(l.gifts, smallest.key())
			l.add(Gift{Tasks: smallest.Tasks, CPU: smallest.CPU})
		}
		g = &Gift{ID: more.ID}
		l.gifts[more.key()] = g
	}
	g.Name, g.Tasks, g.CPU = more.Name, g.Tasks+more.Tasks, g.CPU+more.CPU
}

// credit notes that a run has used at least so much, and returns the most that it is known to have.
func (e *Executor) credit(r *run, cpu time.Duration, ended bool) time.Duration {
	l := &e.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.credit.settled { // its slot may be another task's by now
		return r.credit.cpu
	}
	more := Gift{ID: r.job.submitter, Name: r.job.submitterName, CPU: max(cpu-r.credit.cpu, 0)}
	if r.credit = (credit{r.credit.cpu + more.CPU, ended}); ended {
		more.Tasks = 1
	}
	if r.job.submitter != e.self && (ended || more.CPU > 0) {
		l.add(more)
		l.unsaved = true
	}
	return r.credit.cpu
}

func (e *Executor) creditRunning() {
	slots := map[*run]*runner.Slot{}
	e.mu.Lock()
	for _, r := range e.running {
		if r.slot != nil && r.slot.commands != nil {
			slots[r] = r.slot.commands
		}
	}
	e.mu.Unlock()
	for r, slot := range slots {
		e.credit(r, slot.CPU(), false)
	}
}

// list needs l.mu.
func (l *ledger) list() (gifts []Gift) {
	for _, g := range slices.SortedFunc(maps.Values(l.gifts), largestFirst) {
		gifts = append(gifts, *g)
	}
	return gifts
}

// given includes the running tasks. The largest gift is first.
func (e *Executor) given() (gifts []Gift, total time.Duration) {
	e.creditRunning()
	e.ledger.mu.Lock()
	defer e.ledger.mu.Unlock()
	gifts = e.ledger.list()
	for _, g := range gifts {
		total += g.CPU
	}
	return gifts, total
}

// keepLedger saves the ledger now and then, until the executor closes.
func (e *Executor) keepLedger() {
	ticker := time.NewTicker(creditEvery)
	defer ticker.Stop()
	for {
		select {
		case <-e.closing:
			return
		case <-ticker.C:
			e.creditRunning()
			e.ledger.save(e.config.Home, e.config.Logger)
		}
	}
}

func (l *ledger) save(dir string, logger *slog.Logger) {
	l.mu.Lock()
	if !l.unsaved {
		l.mu.Unlock()
		return
	}
	gifts := l.list()
	l.unsaved = false
	l.mu.Unlock()
	if err := home.Save(dir, ledgerName, ledgerVersion, gifts); err != nil {
		logger.Warn("cannot store what this peer has given", "error", err)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.unsaved = true
	}
}
