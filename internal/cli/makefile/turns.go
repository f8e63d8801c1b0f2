package makefile

import (
	"context"
	"os"
	"sync"
	"syscall"
	"time"
)

// turns lets only so many processes of this machine work on one thing at a time.
type turns struct {
	width int

	mu      sync.Mutex
	holders map[string][]int
}

// take waits for a turn, which then lasts as long as the process.
func (t *turns) take(ctx context.Context, thing string, pid int) error {
	const lookEvery = 10 * time.Millisecond
	for !t.try(thing, pid) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lookEvery):
		}
	}
	return nil
}

func (t *turns) try(thing string, pid int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holders == nil {
		t.holders = map[string][]int{}
	}
	var alive []int
	for _, holder := range t.holders[thing] {
		if process, err := os.FindProcess(holder); err == nil {
			if process.Signal(syscall.Signal(0)) == nil {
				alive = append(alive, holder)
			}
			_ = process.Release()
		}
	}
	free := len(alive) < t.width
	if free {
		alive = append(alive, pid)
	}
	t.holders[thing] = alive
	return free
}
