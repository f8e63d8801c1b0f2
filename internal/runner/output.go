package runner

import (
	"errors"
	"os"
	"sync"

	"github.com/moyai-net/moyai/internal/wire"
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

func (o *output) finish(result *Result) error {
	result.Stdout, result.Stderr = o.stdout, o.stderr.bytes()
	if o.spill == nil {
		return o.err
	}
	result.StdoutFile = stdoutFile
	return errors.Join(o.err, o.spill.Close())
}
