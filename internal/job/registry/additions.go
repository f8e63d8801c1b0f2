package registry

import (
	"cmp"
	"context"
	"fmt"

	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/job/results"
	"github.com/moyai-net/moyai/jobs"
)

// additions is keyed by numbers of one width, so that they are read in order.
func (r *Registry) additions(job string) journal.Table[*planner.Bundle] {
	return journal.TableOf[*planner.Bundle](r.Journal, job, "additions")
}

// Add appends steps to an open job. Their inputs come from that job's folder.
func (r *Registry) Add(ctx context.Context, name string, addition *jobs.Job) error {
	return r.whileOpen(ctx, name, func(ctx context.Context, j *job, c *coordinator.Coordinator, p *definition) (err error) {
		if p.packer == nil {
			if p.packer, err = planner.NewPacker(p.bundle, p.added); err != nil {
				return err
			}
		}
		var survey *results.Survey
		bundle, err := p.packer.Pack(ctx, addition, j.surveying(r.sources(j.pin, false), &survey))
		if err != nil {
			return err
		}
		if err = j.checkPlaces(p.packer.Places(j.dir, p.charter.KeepAll)); err == nil {
			j.remember(survey, bundle)
			added := make(chan error, 1)
			c.Add(planner.Addition{Steps: bundle}, func(_ []planner.Node, err error) { added <- err })
			select {
			case err = <-added:
			case <-c.Done():
				err = notOpen(j)
			}
		}
		if err != nil {
			p.packer = nil // it has taken the steps in
			return err
		}
		r.additions(j.id).Put(fmt.Sprintf("%08d", len(p.added)), bundle)
		j.update(func() { p.added, p.entries = append(p.added, bundle), append(p.entries, bulkOf(bundle.Files())...) })
		return r.Journal.Flush()
	})
}

// Finish lets an open job end once its tasks have.
func (r *Registry) Finish(ctx context.Context, name string) error {
	return r.whileOpen(ctx, name, func(_ context.Context, j *job, c *coordinator.Coordinator, _ *definition) error {
		j.amend(func(h *journal.Header) { h.Open = false })
		c.Finish()
		return r.Journal.Flush()
	})
}

func notOpen(j *job) error {
	return &jobs.Error{Message: fmt.Sprintf("job %s is not open", j.id), Remedy: "only a job that was submitted as open takes additions, until it is finished"}
}

// whileOpen calls change with an open job's coordinator, and for one caller at a time.
func (r *Registry) whileOpen(ctx context.Context, name string, change func(context.Context, *job, *coordinator.Coordinator, *definition) error) error {
	return r.with(ctx, name, func(ctx context.Context, j *job) error {
		defer j.watch()()
		var c *coordinator.Coordinator
		var p *definition
		open := func() bool { return j.header.Open && !j.header.Calls }
		if err := j.await(ctx, func() bool { return j.coordinator != nil || !open() }); err != nil {
			return err
		}
		release, err := j.adding.take(ctx)
		if err != nil {
			return err
		}
		defer release()
		if !locked(j, func() bool {
			c, p = j.coordinator, j.definition
			return open() && c != nil
		}) {
			return cmp.Or(context.Cause(ctx), notOpen(j))
		}
		return change(ctx, j, c, p)
	})
}
