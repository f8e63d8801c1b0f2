package web

import (
	"maps"
	"sync"
	"time"
)

// restFactor is how many times longer an answer is kept than it took to make.
const restFactor = 9

// cache keeps the work on any one answer to a tenth of the time, however large
// a job is and however many pages ask. A report holds up the job's coordinator.
type cache struct {
	mu      sync.Mutex
	answers map[string]*answer
}

type answer struct {
	get func() ([]byte, error)
	// stale is zero while the answer is being made.
	stale time.Time
}

// get returns the answer under a key, and keeps a new one for at least keep.
func (c *cache) get(key string, keep time.Duration, produce func() ([]byte, error)) ([]byte, error) {
	c.mu.Lock()
	maps.DeleteFunc(c.answers, func(_ string, a *answer) bool { return !a.stale.IsZero() && !time.Now().Before(a.stale) })
	a := c.answers[key]
	if a == nil {
		a = new(answer)
		a.get = sync.OnceValues(func() ([]byte, error) {
			began := time.Now()
			body, err := produce()
			c.mu.Lock()
			defer c.mu.Unlock()
			if a.stale = time.Now(); err == nil {
				a.stale = a.stale.Add(max(keep, min(restFactor*time.Since(began), requestTimeout)))
			}
			return body, err
		})
		if c.answers == nil {
			c.answers = map[string]*answer{}
		}
		c.answers[key] = a
	}
	c.mu.Unlock()
	return a.get()
}

func (c *cache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers = nil
}
