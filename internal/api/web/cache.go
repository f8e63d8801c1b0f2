package web

import (
	"maps"
	"sync"
	"time"
)

// An answer is kept restFactor times as long as it took to make, up to longestRest.
const (
	restFactor  = 9
	longestRest = 30 * time.Second
)

// cache keeps the work on any one answer to a tenth of the time, however large
// a job is and however many pages ask.
type cache struct {
	mu      sync.Mutex
	answers map[string]*answer
}

type answer struct {
	made chan struct{}
	body []byte
	err  error
	// stale is zero while the answer is being made.
	stale time.Time
}

// get returns the answer under a key, and keeps a new one for at least keep.
func (c *cache) get(key string, keep time.Duration, produce func() ([]byte, error)) ([]byte, error) {
	a, found := c.find(key)
	if found {
		<-a.made
		return a.body, a.err
	}
	defer close(a.made)
	began := time.Now()
	a.body, a.err = produce()
	c.mu.Lock()
	defer c.mu.Unlock()
	if a.stale = time.Now(); a.err == nil {
		a.stale = a.stale.Add(max(keep, min(restFactor*time.Since(began), longestRest)))
	}
	return a.body, a.err
}

// find adds an answer for the caller to make, if there is none.
func (c *cache) find(key string) (a *answer, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.answers, func(_ string, a *answer) bool { return !a.stale.IsZero() && !time.Now().Before(a.stale) })
	if a, found = c.answers[key]; !found {
		a = &answer{made: make(chan struct{})}
		c.answers[key] = a
	}
	return a, found
}

func (c *cache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.answers)
}
