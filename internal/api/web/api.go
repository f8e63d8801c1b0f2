package web

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/api/client"
	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

const (
	shownJobs = 100
	// surveyEvery paces the list of functions, for which every connected peer is asked.
	surveyEvery = 30 * time.Second
)

// api answers the page's own routes, which are views of the local API's, and the part of that API that its key allows.
func (s *Server) api() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/v1/", server.Handler(s.node, s.settings, server.Page))
	mux.Handle("GET /api/self", read(s, 0, s.self))
	mux.Handle("GET /api/given", read(s, 0, s.given))
	mux.Handle("GET /api/jobs", read(s, 0, s.latestJobs))
	mux.Handle("GET /api/jobs/{job}", read(s, 0, s.job))
	mux.Handle("GET /api/peers", read(s, 0, func(r *http.Request) ([]node.Peer, error) {
		return server.Peers.Run(r.Context(), s.call(), server.None{})
	}))
	mux.Handle("GET /api/functions", read(s, surveyEvery, func(r *http.Request) ([]node.Offered, error) {
		return server.Functions.Run(r.Context(), s.call(), server.Named{})
	}))

	mux.Handle("POST /api/token", act(s, func(context.Context, server.Call, server.None) (string, error) { return s.token, nil }))
	mux.Handle("POST /api/pause", act(s, func(ctx context.Context, c server.Call, args struct{ Minutes uint16 }) (server.None, error) {
		return server.Pause.Run(ctx, c, server.Pausing{Seconds: server.Seconds(args.Minutes) * 60})
	}))
	mux.Handle("POST /api/resume", act(s, server.Resume.Run))
	mux.Handle("POST /api/cancel", act(s, func(ctx context.Context, c server.Call, args struct{ Job string }) (server.None, error) {
		if args.Job == "" {
			return server.None{}, errors.New("name the job to cancel")
		}
		return server.Cancel.Run(ctx, c, server.Ref{ID: args.Job})
	}))
	mux.Handle("POST /api/invite", act(s, invite))
	return mux
}

func (s *Server) call() server.Call { return server.Call{Node: s.node} }

// read answers with what look returns, or lately returned for the same path.
func read[R any](s *Server, keep time.Duration, look func(*http.Request) (R, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := s.recent.get(r.URL.Path, keep, func() ([]byte, error) { return encode(look(r)) })
		respond(w, body, err)
	}
}

// act changes something, and so makes the earlier answers stale.
func act[A, R any](s *Server, do func(context.Context, server.Call, A) (R, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var args A
		if err := json.NewDecoder(r.Body).Decode(&args); err != nil {
			respond(w, nil, err)
			return
		}
		body, err := encode(do(r.Context(), s.call(), args))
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
	all, err := server.Jobs.Run(r.Context(), s.call(), server.None{})
	slices.Reverse(all)
	return all[:min(len(all), shownJobs)], err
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
	// Asking why holds up the coordinator, and matters only while nothing runs.
	if err == nil && !view.Over && view.Total.Running == 0 {
		view.Holds, err = held.Why(ctx, status.ID)
		view.Holds = view.Holds[:min(len(view.Holds), shownHolds)]
	}
	return view, err
}

type inviteArgs struct {
	Role       string
	Uses, Days uint16
}

func invite(ctx context.Context, c server.Call, args inviteArgs) (node.Invitation, error) {
	return server.Invite.Run(ctx, c, server.Inviting{Role: args.Role, Uses: int(args.Uses), Seconds: server.Seconds(args.Days) * 24 * 60 * 60})
}
