// Package web shows a peer in a browser: the page that the daemon serves, a
// job's report as one file, and metrics for Prometheus.
package web

import (
	"context"
	"crypto/rand"
	"embed"
	"io/fs"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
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
	// A lasting port lies below those that systems hand out, so that no connection takes it by chance.
	firstPort, portCount, portTries = 20000, 12000, 20
)

// Server serves a node's page and metrics. It listens nowhere until it is asked to.
type Server struct {
	node     *node.Node
	settings *config.Live
	recent   cache

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// listening has the ports that the page has had in this run, and link those that lead to it now.
	listening []int
	link      lastingLink
	// lasts is set if the link is stored. Only then has it a key.
	lasts bool
	// settled has the listed jobs that need not be looked up again.
	settled map[string]jobLine
	// token is the key of this run, and ticket can be traded for it once.
	token, ticket string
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

// listen serves the page on a port, or on any for zero. It needs the lock.
func (s *Server) listen(port int) (int, error) {
	if slices.Contains(s.listening, port) {
		return port, nil
	}
	ports := []int{port}
	for port == 0 && s.lasts && len(ports) < portTries {
		ports = slices.Insert(ports, 0, firstPort+mathrand.IntN(portCount))
	}
	var err error
	for _, port := range ports {
		var addr *net.TCPAddr
		if addr, err = s.serve(net.JoinHostPort("127.0.0.1", strconv.Itoa(port)), s.page()); err == nil {
			s.listening = append(s.listening, addr.Port)
			return addr.Port, nil
		}
	}
	return 0, err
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
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServerFS(static))
	s.addRoutes(mux)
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
