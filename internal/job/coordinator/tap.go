package coordinator

import (
	"hash/maphash"
	"io"
	"sync"
	"time"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

const (
	// liveWindow is for each of many tasks, and attachedWindow for the one of an attached job.
	liveWindow, attachedWindow = 256 << 10, 2 << 20
	// maxQueued bounds the pieces of many tasks. What does not fit is passed on when its task ends.
	maxQueued = 64 << 20
	// maxJoined is the size up to which a run's writes share a piece.
	maxJoined = 192 << 10
	// awaitWatcher is how long a tap holds tasks up for a watcher that has not come.
	awaitWatcher = 30 * time.Second
)

// Tap passes on to one watcher all that a job's tasks print, as they print it. It passes
// each byte once: a later run of a task adds to it only after it has repeated the rest.
// It is safe for concurrent use.
type Tap struct {
	// Ready holds a value when there may be pieces.
	Ready chan struct{}
	// Console is nil unless the job is attached.
	Console *Console

	mu                sync.Mutex
	claimed, released bool
	queue             []Piece
	queued            int
	passed            map[journal.Place]*[2]Passed
}

// Piece is the next that a task has written to its stdout or stderr.
type Piece struct {
	Source
	Stderr bool
	Data   []byte

	run    *tappedRun
	weight int
}

// Passed stands for as much of a task's stdout or stderr as has been passed on.
type Passed struct {
	// Whole says that this is all that the task's last run wrote there.
	Whole bool
	size  int64
	hash  maphash.Hash
}

// Starts reads as much as has been passed on, and reports whether it is the same.
func (p *Passed) Starts(content io.Reader) bool {
	var hash maphash.Hash
	hash.SetSeed(p.hash.Seed())
	_, err := io.CopyN(&hash, content, p.size)
	return err == nil && hash.Sum64() == p.hash.Sum64()
}

// tappedRun is a run with a window.
type tappedRun struct {
	Source
	window int
	send   func(task.Control)

	// The rest is guarded by Tap.mu.
	untaken int
	printed [2]repetition
}

// repetition follows a run's stdout or stderr through what earlier runs have passed on.
type repetition struct {
	size int64
	hash maphash.Hash
	// astray says that no more of it can be passed on as it comes.
	astray bool
}

// NewTap makes the tap of a job that is about to start.
func NewTap(attached bool) *Tap {
	t := &Tap{Ready: make(chan struct{}, 1), passed: map[journal.Place]*[2]Passed{}}
	if attached {
		t.Console = newConsole()
	}
	time.AfterFunc(awaitWatcher, func() {
		if t.Claim() {
			t.Release()
		}
	})
	return t
}

// Claim reports whether the caller is the tap's watcher, who must then release it.
func (t *Tap) Claim() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	first := !t.claimed
	t.claimed = true
	return first
}

// Release lets tasks go on with no watcher. An attached job ends.
func (t *Tap) Release() {
	t.mu.Lock()
	t.released, t.passed = true, nil
	t.mu.Unlock()
	t.Drain(func(Piece) {})
}

func (t *Tap) isReleased() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.released
}

// Drain gives use the pieces that there are. Their tasks may print more as it returns.
func (t *Tap) Drain(use func(Piece)) {
	t.mu.Lock()
	queue := t.queue
	t.queue = nil
	t.mu.Unlock()
	for i, piece := range queue {
		use(piece)
		queue[i] = Piece{}
		t.mu.Lock()
		t.queued -= piece.weight
		piece.run.acknowledge(piece.weight)
		t.mu.Unlock()
	}
}

func (r *tappedRun) acknowledge(weight int) {
	r.untaken -= weight
	r.send(task.Control{Taken: weight})
}

// Settle returns and forgets what has been passed on of a task that has ended: of its stdout, and of its stderr.
func (t *Tap) Settle(at journal.Place) *[2]Passed {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer delete(t.passed, at)
	return t.passedOf(at)
}

func (t *Tap) passedOf(at journal.Place) *[2]Passed {
	passed := t.passed[at]
	if passed == nil {
		if passed = new([2]Passed); !t.released {
			t.passed[at] = passed
		}
	}
	return passed
}

// take queues what a glimpse adds. It reports whether the run has kept to its window, and whether it agrees with earlier runs.
func (t *Tap) take(r *tappedRun, g task.Glimpse) (fits, agrees bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	stream, tail := 0, g.Stdout
	if len(tail.Data) == 0 {
		stream, tail = 1, g.Stderr
	}
	weight, own := g.Weight(), &r.printed[stream]
	if r.untaken >= r.window || len(tail.Data) > task.MaxPiece || len(g.Stdout.Data) > 0 && len(g.Stderr.Data) > 0 {
		return false, false
	}
	r.untaken += weight
	own.astray = own.astray || t.released || tail.End != own.size+int64(len(tail.Data)) || t.Console == nil && t.queued > maxQueued
	if fresh := own.advance(&t.passedOf(r.Place)[stream], tail.Data); len(fresh) > 0 {
		t.enqueue(Piece{Source: r.Source, Stderr: stream == 1, Data: fresh, run: r, weight: weight})
	} else {
		r.acknowledge(weight)
	}
	return true, !own.astray || t.released
}

// advance returns the part of a write that is to be passed on, and adds it to what has been.
func (r *repetition) advance(passed *Passed, data []byte) (fresh []byte) {
	if r.astray {
		return nil
	}
	old := min(max(passed.size-r.size, 0), int64(len(data)))
	if old > 0 {
		if r.size == 0 {
			r.hash.SetSeed(passed.hash.Seed())
		}
		_, _ = r.hash.Write(data[:old])
		r.astray = r.size+old == passed.size && r.hash.Sum64() != passed.hash.Sum64()
	}
	if r.size += int64(len(data)); r.astray || old == int64(len(data)) {
		return nil
	}
	_, _ = passed.hash.Write(data[old:])
	passed.size, passed.Whole = r.size, false
	return data[old:]
}

func (t *Tap) enqueue(p Piece) {
	t.queued += p.weight
	if n := len(t.queue) - 1; n >= 0 && t.queue[n].run == p.run && t.queue[n].Stderr == p.Stderr && len(t.queue[n].Data)+len(p.Data) <= maxJoined {
		t.queue[n].Data, t.queue[n].weight = append(t.queue[n].Data, p.Data...), t.queue[n].weight+p.weight
	} else {
		t.queue = append(t.queue, p)
	}
	select {
	case t.Ready <- struct{}{}:
	default:
	}
}

// conclude notes a receipt, whose run is nil if it had no window. It reports whether that run has repeated all that was passed on.
func (t *Tap) conclude(at journal.Place, r *tappedRun, receipt task.Receipt) (agrees bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	passed := t.passed[at]
	if agrees = true; passed == nil {
		return true
	}
	for i, size := range [2]int64{receipt.Stdout.Entry.Size, receipt.StderrBytes} {
		level := r != nil && !r.printed[i].astray && r.printed[i].size == passed[i].size
		passed[i].Whole, agrees = level && passed[i].size >= size, agrees && level
	}
	return agrees
}

// sizeOf returns how much has been passed on of a task's stdout, which is stream 0, or of its stderr.
func (t *Tap) sizeOf(at journal.Place, stream int) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.passedOf(at)[stream].size
}

// forget has a task's next run pass a stream on from its start.
func (t *Tap) forget(at journal.Place, stream int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.passedOf(at)[stream] = Passed{}
}
