package registry

import (
	"slices"

	"github.com/moyai-net/moyai/internal/p2p/pool"
	"github.com/moyai-net/moyai/jobs"
)

// Live lists the jobs that this peer coordinates, as other members may see them.
func (r *Registry) Live() (live []pool.LiveJob) {
	all := r.all()
	slices.SortFunc(all, func(a, b *job) int { return a.submitted.Compare(b.submitted) })
	for _, j := range all {
		c := j.leader()
		if c == nil || !j.live() {
			continue
		}
		one := pool.LiveJob{ID: j.id, State: jobs.Waiting}
		if d := locked(j, func() *definition { return j.definition }); d != nil {
			one.Name = publicName(&d.bundle.Job)
		}
		if !j.own {
			one.Submitter = j.submitter
		}
		view, _ := c.Feed().View()
		for _, step := range view.Progress {
			one.Counts.Total += step.Total
			one.Counts.Running += step.Running
			one.Counts.Done += step.Done
			one.Counts.Failed += step.Failed
		}
		if view.Running {
			one.State = jobs.Running
		}
		live = append(live, one)
	}
	return live
}
