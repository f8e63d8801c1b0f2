package runner

import (
	"errors"
	"os"
	"sync"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// tail is a writer that keeps the last [MaxStderr] bytes.
type tail struct{ data []byte }

func (t *tail) Write(p []byte) (int, error) {
	if len(t.data) > 2*MaxStderr {
		t.data = append(t.data[:0], t.bytes()...)
	}
	t.data = append(t.data, p...)
	return len(p), nil
}

func (t *tail) bytes() []byte { return t.data[max(0, len(t.data)-MaxStderr):] }

// Tail is the last, at most [MaxStderr], of the End bytes that a task has written to stdout or stderr.
type Tail struct {
	Data []byte
	End  int64
}

// output collects what a task prints.
type output struct {
	slot  *os.Root
	limit int64
	live  bool
	// full is called, once, when the limit is passed or the disk fails.
	full func()

	mu     sync.Mutex
	total  int64
	closed bool
	stdout []byte
	spill  *os.File
	stderr tail
	err    error
	// errTotal is stderr's part of total. peeked has the ends of the last tails.
	errTotal int64
	peeked   [2]int64
}

func (o *output) add(p []byte, stderr bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	o.total += int64(len(p))
	switch {
	case stderr:
		o.errTotal += int64(len(p))
		_, _ = o.stderr.Write(p)
	case o.live:
		if len(p) > 0 {
			o.err = wire.Write(os.Stdout, reply{Chunk: p})
		}
	case o.spill != nil:
		_, o.err = o.spill.Write(p)
	default:
		if o.stdout = append(o.stdout, p...); len(o.stdout) > MaxStdout {
			unconfined(func() { o.spill, o.err = o.slot.Create(stdoutFile) })
			if o.err == nil {
				_, o.err = o.spill.Write(o.stdout)
			}
			o.stdout = nil
		}
	}
	if o.closed = o.err != nil || o.limit > 0 && o.total > o.limit; o.closed {
		o.full()
	}
}

// printed is the length of stdout.
func (o *output) printed() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.total - o.errTotal
}

// remark adds to stderr, outside the limit.
func (o *output) remark(text string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true // so that no peek counts it
	_, _ = o.stderr.Write([]byte(text))
}

// peek sends the tails, less what the last ones held unless all is set. A live stdout has none.
func (o *output) peek(all bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if all {
		o.peeked = [2]int64{}
	}
	tails := [2]Tail{{o.stdout, o.total - o.errTotal}, {o.stderr.bytes(), o.errTotal}}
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
	_ = wire.Write(os.Stdout, reply{Tails: &tails}) // if the peer has gone, so have its orders
}

func (o *output) finish(result *Result) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true // so that no peek follows the task's answer
	result.Stdout, result.Stderr = o.stdout, o.stderr.bytes()
	if o.spill == nil {
		return o.err
	}
	result.StdoutFile = stdoutFile
	return errors.Join(o.err, o.spill.Close())
}
