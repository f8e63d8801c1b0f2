package runner

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// Tail is the last, at most [MaxStderr], of the End bytes that a task has written to stdout or stderr.
type Tail struct {
	Data []byte
	End  int64
}

// output collects what a task prints.
type output struct {
	slot   *os.Root
	limits Limits
	live   bool
	// A pushed output holds mu for as long as the peer does not read, which nothing that enforces a limit may wait for.
	pushed, attached bool
	// broken says that stdout or stderr is to lose its reader.
	broken [2]atomic.Bool
	// full is called, once, when a limit is passed or the disk fails.
	full func(Limit)

	mu     sync.Mutex
	closed bool
	stdout []byte
	spill  *os.File
	stderr Stderr
	err    error
	// total is the length of stdout. peeked has the ends of the last tails.
	total  int64
	peeked [2]int64
}

func (o *output) add(p []byte, stderr bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	if stderr {
		_, _ = o.stderr.Write(p)
		o.push(p, true)
		if o.closed = o.limits.Stderr > 0 && o.stderr.tail().End > o.limits.Stderr; o.closed {
			o.full(StderrLimit)
		}
		return
	}
	o.total += int64(len(p))
	switch o.push(p, false); {
	case o.attached:
	case o.live:
		if len(p) > 0 {
			o.err = wire.Write(os.Stdout, reply{Chunk: p})
		}
	case o.spill != nil:
		_, o.err = o.spill.Write(p)
	default:
		if o.stdout = append(o.stdout, p...); len(o.stdout) > MaxStdout {
			o.spill, o.err = o.create(stdoutFile)
			if o.err == nil {
				_, o.err = o.spill.Write(o.stdout)
			}
			o.stdout = nil
		}
	}
	if o.closed = o.err != nil || o.limits.Stdout > 0 && o.total > o.limits.Stdout; o.closed {
		o.full(StdoutLimit)
	}
}

// create makes a file in the slot's folder, where tasks cannot.
func (o *output) create(name string) (file *os.File, err error) {
	unconfined(func() { file, err = o.slot.Create(name) })
	return file, err
}

// saveStderr takes [Command.SaveStderr].
func (o *output) saveStderr(limit int64) {
	if limit > 0 {
		o.stderr.Create = func() (*os.File, int64, error) {
			file, err := o.create(stderrFile)
			return file, limit, err
		}
	}
}

// printed is the length of stdout. It is not known while a write is under way.
func (o *output) printed() (_ int64, known bool) {
	if !o.mu.TryLock() {
		return 0, false
	}
	defer o.mu.Unlock()
	return o.total, true
}

// remark adds to stderr, outside the limit.
func (o *output) remark(text string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true // so that no peek counts it
	_, _ = o.stderr.Write([]byte(text))
	o.push([]byte(text), true)
}

// peek sends the tails, less what the last ones held unless all is set. A live stdout has none.
func (o *output) peek(all bool, send func(stdout, stderr Tail)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if all {
		o.peeked = [2]int64{}
	}
	tails := [2]Tail{{o.stdout, o.total}, o.stderr.tail()}
	if o.live {
		tails[0].End = 0
	}
	if o.closed || o.peeked == [2]int64{tails[0].End, tails[1].End} {
		return
	}
	if o.spill != nil {
		tails[0].Data = make([]byte, MaxStderr)
		if _, err := o.spill.ReadAt(tails[0].Data, tails[0].End-MaxStderr); err != nil {
			return
		}
	}
	for i, t := range tails {
		tails[i].Data, o.peeked[i] = t.Data[len(t.Data)-int(min(t.End-o.peeked[i], MaxStderr)):], t.End
	}
	send(tails[0], tails[1])
}

func (o *output) finish(result *Result) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true // so that no peek follows the task's answer
	result.Stdout = o.stdout
	o.stderr.Finish(result)
	if o.spill == nil {
		return o.err
	}
	result.StdoutFile = stdoutFile
	return errors.Join(o.err, o.spill.Close())
}
