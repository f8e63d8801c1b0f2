package terminal

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

// stallLimit is how long a write to a pipe may take once the command has been interrupted.
const stallLimit = time.Second

// ErrStalled is the error of every write to a pipe whose reader has kept an interrupted command waiting.
var ErrStalled = fmt.Errorf("the output is not being read: %w", context.Canceled)

// Interrupt says that the user wants the command to end.
func (t *Terminal) Interrupt() { t.interrupting.Do(func() { close(t.interrupted) }) }

// pipe writes on a goroutine of its own, since a write to a blocking file cannot be called off.
type pipe struct {
	file        *os.File
	interrupted <-chan struct{}

	mu      sync.Mutex
	data    chan []byte
	written chan written
	stalled bool
}

type written struct {
	n   int
	err error
}

func unlessStalled(f *os.File, interrupted <-chan struct{}) io.Writer {
	if !isPipe(f) {
		return f
	}
	return &pipe{file: f, interrupted: interrupted}
}

func (p *pipe) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stalled {
		return 0, ErrStalled
	}
	if p.data == nil {
		p.data, p.written = make(chan []byte), make(chan written, 1)
		go p.pump()
	}
	p.data <- data
	select {
	case w := <-p.written:
		return w.n, w.err
	case <-p.interrupted:
	}
	select {
	case w := <-p.written:
		return w.n, w.err
	case <-time.After(stallLimit):
		p.stalled = true
		return 0, ErrStalled
	}
}

func (p *pipe) pump() {
	for data := range p.data {
		n, err := p.file.Write(data)
		p.written <- written{n, err}
	}
}
