package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

const (
	shownJobs = 100
	// surveyEvery paces the list of functions, for which every connected peer is asked.
	surveyEvery = 30 * time.Second
)

type (
	none   struct{}
	jobRef struct{ Job string }
)

func (s *Server) api() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /api/self", read(s, 0, s.self))
	mux.Handle("GET /api/given", read(s, 0, s.given))
	mux.Handle("GET /api/jobs", read(s, 0, s.latestJobs))
	mux.Handle("GET /api/jobs/{job}", read(s, 0, s.job))
	mux.Handle("GET /api/peers", read(s, 0, func(*http.Request) ([]node.Peer, error) { return s.node.Peers(), nil }))
	mux.Handle("GET /api/functions", read(s, surveyEvery, func(r *http.Request) ([]node.Offered, error) {
		return s.node.Functions(r.Context(), "")
	}))

	mux.Handle("POST /api/token", act(s, func(context.Context, none) (string, error) { return s.token, nil }))
	mux.Handle("POST /api/pause", act(s, func(_ context.Context, args struct{ Minutes uint16 }) (none, error) {
		return none{}, s.node.Pause(time.Duration(args.Minutes) * time.Minute)
	}))
	mux.Handle("POST /api/resume", act(s, func(context.Context, none) (none, error) { return none{}, s.node.Resume() }))
	mux.Handle("POST /api/cancel", act(s, func(ctx context.Context, args jobRef) (none, error) {
		if args.Job == "" {
			return none{}, errors.New("name the job to cancel")
		}
		return none{}, s.node.Cancel(ctx, args.Job)
	}))
	mux.Handle("POST /api/invite", act(s, s.invite))
	return mux
}

// read answers with what look returns, or lately returned for the same path.
func read[R any](s *Server, keep time.Duration, look func(*http.Request) (R, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := s.recent.get(r.URL.Path, keep, func() ([]byte, error) { return encode(look(r)) })
		respond(w, body, err)
	}
}

// act changes something, and so makes the earlier answers stale.
func act[A, R any](s *Server, do func(context.Context, A) (R, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var args A
		if err := json.NewDecoder(r.Body).Decode(&args); err != nil {
			respond(w, nil, err)
			return
		}
		body, err := encode(do(r.Context(), args))
		s.recent.clear()
		respond(w, body, err)
	}
}

func encode[R any](result R, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

func respond(w http.ResponseWriter, body []byte, err error) {
	switch {
	case errors.Is(err, node.ErrUnknownJob):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}
}

func (s *Server) latestJobs(r *http.Request) ([]jobs.Summary, error) {
	all, err := s.node.Jobs(r.Context())
	slices.Reverse(all)
	return all[:min(len(all), shownJobs)], err
}

func (s *Server) job(r *http.Request) (jobView, error) {
	report, err := s.node.Report(r.Context(), r.PathValue("job"))
	if err != nil {
		return jobView{}, err
	}
	view := viewOf(report, time.Now())
	// Asking why costs as much as the report, and matters only while nothing runs.
	if !view.Over && view.Total.Running == 0 {
		view.Holds, err = s.node.Why(r.Context(), report.ID)
		view.Holds = view.Holds[:min(len(view.Holds), shownHolds)]
	}
	return view, err
}

type inviteArgs struct {
	Role       string
	Uses, Days uint16
}

func (s *Server) invite(_ context.Context, args inviteArgs) (node.Invitation, error) {
	return s.node.Invite(node.InviteOptions{Role: args.Role, Uses: int(args.Uses), Expires: time.Duration(args.Days) * 24 * time.Hour})
}
