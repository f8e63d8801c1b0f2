package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/node"
)

// surveyEvery paces the list of functions, for which every connected peer is asked.
const surveyEvery = 30 * time.Second

// addRoutes adds the page's own routes, which are views of the local API's, and the part of that API that its key allows.
func (s *Server) addRoutes(mux *http.ServeMux) {
	api := http.NewServeMux()
	mux.Handle("/api/", s.guard(bookmarkAccess, api))
	mux.Handle("/v1/", s.guard(fullAccess, server.Handler(s.node, s.settings, server.Page)))

	api.Handle("GET /api/self", read(s, 0, s.self))
	api.Handle("GET /api/given", read(s, 0, s.given))
	api.Handle("GET /api/limits", read(s, 0, s.limits))
	api.Handle("GET /api/jobs", read(s, 0, s.latestJobs))
	api.Handle("GET /api/jobs/{job}", read(s, 0, s.job))
	api.Handle("GET /api/jobs/{job}/task", read(s, 0, s.task))
	api.Handle("GET /api/pool", read(s, 0, func(r *http.Request) (server.PoolView, error) {
		return server.Pool.Run(r.Context(), s.call(), server.PoolQuery{})
	}))
	api.Handle("GET /api/functions", read(s, surveyEvery, func(r *http.Request) ([]node.Offered, error) {
		return server.Functions.Run(r.Context(), s.call(), server.Named{})
	}))

	api.HandleFunc("POST /api/token", func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		body, err := json.Marshal(s.keyFor(r.Context().Value(accessKey{}).(access)))
		s.mu.Unlock()
		respond(w, body, err)
	})
	api.Handle("POST /api/pause", act(s, func(ctx context.Context, c server.Call, args struct{ Minutes uint16 }) (server.None, error) {
		return server.Pause.Run(ctx, c, server.Pausing{Seconds: server.Seconds(args.Minutes) * 60})
	}))
	api.Handle("POST /api/resume", act(s, server.Resume.Run))
	api.Handle("POST /api/limits", act(s, s.setLimits))
	api.Handle("POST /api/cancel", act(s, onJob(server.Cancel)))
	api.Handle("POST /api/hold", act(s, onJob(server.Hold)))
	api.Handle("POST /api/release", act(s, onJob(server.Release)))
	api.Handle("POST /api/priority", act(s, func(ctx context.Context, c server.Call, args jobArgs) (registry.Steered, error) {
		return server.Priority.Run(ctx, c, server.Prioritizing{Ref: server.Ref{ID: args.Job}, Priority: &args.Priority})
	}))

	mux.Handle("POST /api/overrule", s.guard(fullAccess, act(s, onJob(server.Overrule))))
	mux.Handle("POST /api/invite", s.guard(fullAccess, act(s, invite)))
	mux.Handle("POST /api/rekey", s.guard(fullAccess, act(s, func(context.Context, server.Call, server.None) (string, error) {
		links, err := s.Open(server.Opening{NewKey: true})
		return links.Once, err
	})))
}

type jobArgs struct {
	Job      string
	Priority int
}

func onJob[R any](route server.Route[server.Ref, R]) func(context.Context, server.Call, jobArgs) (R, error) {
	return func(ctx context.Context, c server.Call, args jobArgs) (none R, _ error) {
		if args.Job == "" {
			return none, errors.New("name the job")
		}
		return route.Run(ctx, c, server.Ref{ID: args.Job})
	}
}

func (s *Server) call() server.Call { return server.Call{Node: s.node} }

// read answers with what look returns, or lately returned for the same address.
func read[R any](s *Server, keep time.Duration, look func(*http.Request) (R, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := s.recent.get(r.URL.RequestURI(), keep, func() ([]byte, error) { return encode(look(r)) })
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

type inviteArgs struct {
	Role       string
	Uses, Days uint16
}

func invite(ctx context.Context, c server.Call, args inviteArgs) (node.Invitation, error) {
	return server.Invite.Run(ctx, c, server.Inviting{Role: args.Role, Uses: int(args.Uses), Seconds: server.Seconds(args.Days) * 24 * 60 * 60})
}
