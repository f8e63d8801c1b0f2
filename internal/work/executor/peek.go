package executor

import (
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
)

// minPeekGap bounds the work that a coordinator's peeks cause.
const minPeekGap = 100 * time.Millisecond

// peek asks the helpers of a session's tasks what those have printed.
func (e *Executor) peek(s *session, peek task.Peek) {
	if s.peek = max(s.peek, peek); time.Since(s.peeked) < minPeekGap {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, r := range s.runs {
		if r.state == running && r.slot.commands != nil {
			r.slot.commands.Peek(s.peek >= task.PeekAll)
		}
	}
	s.peek, s.peeked = 0, time.Now()
}

func (e *Executor) sendGlimpse(r *run, stdout, stderr runner.Tail) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range r.claims {
		s.send(task.Up{Glimpse: &task.Glimpse{Key: r.key, Attempt: r.attempt, Stdout: task.Tail(stdout), Stderr: task.Tail(stderr)}})
	}
}
