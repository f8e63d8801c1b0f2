package registry

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/jobs"
)

// Steered is a job after a change of its priority or hold.
type Steered struct {
	jobs.Summary
	// Untold are the keepers that are off, or of a release that cannot be steered. The former learn it from any other holder.
	Untold []string `json:"untold,omitempty"`
}

// SetPriority orders a job among its submitter's others. Higher goes first.
func (r *Registry) SetPriority(ctx context.Context, name string, priority int) (Steered, error) {
	return r.steer(ctx, name, func(s *journal.Steering) { s.Priority = priority })
}

// SetHeld holds a job, so that it starts no more tasks, or releases it.
func (r *Registry) SetHeld(ctx context.Context, name string, held bool) (Steered, error) {
	return r.steer(ctx, name, func(s *journal.Steering) { s.Held = held })
}

func (r *Registry) steer(ctx context.Context, name string, change func(*journal.Steering)) (steered Steered, err error) {
	err = r.with(ctx, name, func(ctx context.Context, j *job) error {
		if _, state, err := j.locate(ctx); err != nil {
			return err
		} else if state != jobs.Waiting && state != jobs.Running {
			return fmt.Errorf("job %s has already ended (%s)", j.id, state)
		}
		j.amend(func(h *journal.Header) {
			s := h.Steering()
			s.Version++
			change(&s)
			h.Steer(s)
		})
		if err := r.Journal.Flush(); err != nil {
			return err
		}
		j.steerLeader()
		steered = Steered{Untold: j.steerKeepers(ctx), Summary: j.snapshot().Summary}
		return nil
	})
	return steered, err
}

// steerKeepers does not wait for them to ask, since with no daemon this peer is about to go.
func (j *job) steerKeepers(ctx context.Context) (untold []string) {
	ctx, stop := context.WithTimeout(ctx, askWithin)
	defer stop()
	header := j.snapshot()
	var asking sync.WaitGroup
	var mu sync.Mutex
	for _, id := range holdersOf(header)[1:] {
		asking.Go(func() {
			_, err := j.r.ask(ctx, id, request{Job: j.id, Steering: new(header.Steering())})
			if member, known := j.r.Network.Member(id); err != nil && known && slices.Contains(header.Summary.Keepers, member.Name) {
				mu.Lock()
				defer mu.Unlock()
				untold = append(untold, member.Name)
			}
		})
	}
	asking.Wait()
	slices.Sort(untold)
	return untold
}

// learnSteering takes what another holder has, if that is later. The submitter's own is always the latest.
func (j *job) learnSteering(s journal.Steering) {
	if !j.own && s.Version > j.snapshot().Steered {
		j.amend(func(h *journal.Header) { h.Steer(s) })
		j.steerLeader()
	}
}

func (j *job) steerLeader() {
	if c := j.leader(); c != nil {
		_ = c.Steer(j.r.ctx, j.snapshot().Steering()) // if it has stopped, the next one reads the header
	}
}
