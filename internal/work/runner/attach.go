package runner

import (
	"os"
	"slices"
	"sync"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// Nudge is something that happens to an attached task from outside. It travels as an order.
type Nudge byte

// These leave a pipe with no reader, so that the next write to it gives SIGPIPE.
const (
	BreakStdout Nudge = 0x80 + iota
	BreakStderr
	firstSignal
)

// signalNames are in the order of their nudges. A terminal sends the first few to a whole process group.
var signalNames = []string{"HUP", "INT", "QUIT", "TERM", "USR1", "USR2"}

const terminalSignals = 3

// maxEarlyNudges bounds those that wait for a task to start.
const maxEarlyNudges = 16

// Signal returns the nudge for a signal's name, such as "INT".
func Signal(name string) (_ Nudge, known bool) {
	at := slices.Index(signalNames, name)
	return firstSignal + Nudge(max(at, 0)), at >= 0
}

// sendNudges passes nudges to the helper, until stop is called.
func (h *helper) sendNudges(nudges <-chan Nudge) (stop func()) {
	var sending sync.WaitGroup
	stopped := make(chan struct{})
	sending.Go(func() {
		for {
			select {
			case n := <-nudges:
				h.order(byte(n))
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		sending.Wait()
	}
}

// nudge keeps a nudge that has overtaken its task's request, since the two come through different pipes.
func (s *server) nudge(n Nudge) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.nudge(n)
	} else if len(s.early) < maxEarlyNudges {
		s.early = append(s.early, n)
	}
}

// nudge needs [server.mu].
func (task *running) nudge(n Nudge) {
	switch at := int(n) - int(firstSignal); {
	case !task.output.attached:
	case at < 0:
		task.output.broken[n-BreakStdout].Store(true)
	default:
		task.process.send(signalNames[at], at < terminalSignals || task.leftovers != nil)
	}
}

// push sends a write that has just been counted. It needs o.mu, and blocks while the peer does not read.
func (o *output) push(p []byte, stderr bool) {
	if !o.pushed || len(p) == 0 {
		return
	}
	tails := [2]Tail{{p, o.total}}
	if stderr {
		tails = [2]Tail{1: {p, o.stderr.tail().End}}
	}
	_ = wire.Write(os.Stdout, reply{Tails: &tails}) // if the peer has gone, so have its orders
}
