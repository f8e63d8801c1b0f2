package web

import (
	"context"
	"iter"
	"net/http"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/api/client"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

const shownJobs = 100

// latestJobs asks how each job stands, since a summary knows nothing of its results.
func (s *Server) latestJobs(r *http.Request) ([]jobLine, error) {
	held := s.call().Registry()
	all, err := held.Jobs(r.Context())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), jobsPatience)
	defer cancel()
	s.mu.Lock()
	known := s.settled
	s.mu.Unlock()
	lines, settled := []jobLine{}, map[string]jobLine{}
	for _, summary := range slices.Backward(all[max(len(all)-shownJobs, 0):]) {
		line, found := known[summary.ID]
		if !found {
			if status, err := held.Status(ctx, summary.ID); err == nil {
				line = lineOf(status)
			} else {
				line.Summary = summary // the job's own view tells of the error
			}
		}
		if lines = append(lines, line); line.Settled {
			settled[line.ID] = line
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settled = settled
	return lines, nil
}

func (s *Server) job(r *http.Request) (jobView, error) {
	ctx, held := r.Context(), s.call().Registry()
	status, err := held.Status(ctx, r.PathValue("job"))
	if err != nil {
		return jobView{}, err
	}
	view, err := viewOf(status, time.Now(), func(q registry.Query) iter.Seq2[jobs.TaskReport, error] {
		return client.Pages(func(cursor string) ([]jobs.TaskReport, string, error) { return held.Tasks(ctx, status.ID, q, cursor) })
	})
	if err != nil || view.Over {
		return view, err
	}
	holds, err := held.Why(ctx, status.ID)
	view.Holds, view.HoldCount = viewHolds(holds), len(holds)
	return view, err
}
