// Package web shows a peer in a browser: the page that the daemon serves, a
// job's report as one file, and metrics for Prometheus.
package web

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/cli/config"
	"github.com/moyai-net/moyai/node"
)

//go:embed page
var files embed.FS

// Trusted Types make the browser refuse any text that a script would have it parse as HTML.
const (
	basePolicy = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
	pagePolicy = basePolicy + "; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-ancestors 'none'"
)

const (
	requestTimeout = 30 * time.Second
	maxBody        = 1 << 10
)

// Server serves a node's page and metrics. It listens nowhere until it is asked to.
type Server struct {
	node     *node.Node
	settings *config.Live
	token    string
	recent   cache

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// ports are those of the page.
	ports []int
	// ticket can be traded for the token once.
	ticket string
}

// New returns the server of a node and its settings. Close it before the node.
func New(n *node.Node, settings *config.Live) *Server {
	s := &Server{node: n, settings: settings, token: rand.Text(), recent: cache{answers: map[string]*answer{}}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close stops listening, and waits for the requests under way.
func (s *Server) Close() {
	s.cancel()
	s.running.Wait()
}

// Open serves the page on a loopback port. Zero is the one that it has already, or else any.
func (s *Server) Open(port int) (server.Links, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if port == 0 && len(s.ports) > 0 {
		port = s.ports[0]
	}
	if !slices.Contains(s.ports, port) {
		addr, err := s.serve(net.JoinHostPort("127.0.0.1", strconv.Itoa(port)), s.page())
		if err != nil {
			return server.Links{}, fmt.Errorf("serve the page: %w\n  choose another --port, or leave it out", err)
		}
		port = addr.Port
		s.ports = append(s.ports, port)
	}
	s.ticket = rand.Text()
	base := fmt.Sprintf("http://127.0.0.1:%d/#key=", port)
	return server.Links{Lasting: base + s.token, Once: base + s.ticket}, nil
}

func (s *Server) serve(address string, handler http.Handler) (*net.TCPAddr, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	web := server.NewHTTPServer(s.ctx, &s.running, handler)
	web.ReadTimeout, web.IdleTimeout = requestTimeout, 2*requestTimeout
	s.running.Go(func() { _ = web.Serve(listener) })
	// Shutdown would wait for the connections that a browser opens ahead of need.
	context.AfterFunc(s.ctx, func() { web.Close() })
	return listener.Addr().(*net.TCPAddr), nil
}

// page needs no token for its files, which are the same on every machine.
func (s *Server) page() http.Handler {
	static, _ := fs.Sub(files, "page")
	mux, api := http.NewServeMux(), s.api()
	mux.Handle("/", http.FileServerFS(static))
	guarded := func(w http.ResponseWriter, r *http.Request) {
		if !s.admits(r) {
			http.Error(w, "this link no longer works; get another with: peer ui", http.StatusUnauthorized)
			return
		}
		api.ServeHTTP(w, r)
	}
	mux.HandleFunc("/api/", guarded)
	mux.HandleFunc("/v1/", guarded)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", pagePolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if !isLocal(r) {
			http.Error(w, "only the page itself may ask, at 127.0.0.1 or localhost", http.StatusForbidden)
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		mux.ServeHTTP(w, r)
	})
}

// isLocal turns away other sites, and those whose name has been pointed at
// loopback. Any port will do, since an SSH tunnel may change it.
func isLocal(r *http.Request) bool {
	host, origin := (&url.URL{Host: r.Host}).Hostname(), r.Header.Get("Origin")
	return slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, host) && (origin == "" || origin == "http://"+r.Host)
}

// admits looks at a header, because a cookie would go to every other port of this machine too.
func (s *Server) admits(r *http.Request) bool {
	key := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	is := func(secret string) bool { return subtle.ConstantTimeCompare([]byte(key), []byte(secret)) == 1 }
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ticket != "" && is(s.ticket) {
		s.ticket = ""
		return true
	}
	return is(s.token)
}
