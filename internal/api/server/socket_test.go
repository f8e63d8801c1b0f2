//go:build unix

package server_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/moyai-net/moyai/internal/api/client"
	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/api/web"
	"github.com/moyai-net/moyai/internal/cli/config"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// daemon serves a node in a home until stop is called, or the test ends.
func daemon(t *testing.T, home string) (n *node.Node, c *client.Client, stop func()) {
	claim, err := server.NewClaim(t.Context(), home)
	check(t, err)
	settings := config.New()
	settings.Node = nodetest.Config(t, "me", 1)
	settings.Node.Home = home
	n, err = node.Start(t.Context(), settings.Node)
	check(t, err)
	live := settings.Live(n)
	page := web.New(n, live)
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- claim.Serve(ctx, n, live, page.Open) }()
	stop = sync.OnceFunc(func() {
		cancel()
		page.Close()
		check(t, errors.Join(<-served, n.Close(), claim.Close()))
	})
	t.Cleanup(stop)
	c, err = client.Dial(t.Context(), home)
	check(t, err)
	return n, c, stop
}

// send calls a route as any HTTP client would.
func send(t *testing.T, e server.Endpoint, call, body string) (status int, answer string) {
	t.Helper()
	method, path, _ := strings.Cut(call, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, "http://moyai"+path, strings.NewReader(body))
	check(t, err)
	request.Header.Set("Authorization", "Bearer "+e.Token)
	transport := http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return e.Dial(ctx) }}
	response, err := transport.RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(text)
}

func TestOnlyTheUserReachesTheSocket(t *testing.T) {
	for name, below := range map[string]string{"short home": "h", "home too long for a socket": strings.Repeat("h", 200)} {
		t.Run(name, func(t *testing.T) {
			home := filepath.Join(t.TempDir(), below)
			check(t, os.MkdirAll(filepath.Join(home, "control"), 0o777))
			n, c, stop := daemon(t, home)
			e, _ := server.Answering(t.Context(), home)
			for _, path := range []string{filepath.Dir(e.Socket), filepath.Join(home, "control", "endpoint"), filepath.Join(home, "control", "api.json")} {
				info, err := os.Stat(path)
				check(t, err)
				if info.Mode().Perm()&0o077 != 0 {
					t.Errorf("%s has the mode %v", path, info.Mode())
				}
			}

			for _, token := range []string{"", strings.Repeat("A", len(e.Token))} {
				stranger := server.Endpoint{Socket: e.Socket, Token: token}
				if status, _ := send(t, stranger, "POST /v1/peer/pause", ""); status != http.StatusUnauthorized || n.Status().Busy != "" {
					t.Errorf("a call with the token %q got %d", token, status)
				}
			}
			check(t, c.Pause(t.Context(), 0))
			if n.Status().Busy == "" {
				t.Error("a call with the right token did nothing")
			}

			stop()
			if _, err := os.Stat(e.Socket); err == nil {
				t.Error("the socket outlives the daemon")
			}
		})
	}
}

func TestOneDaemonAHome(t *testing.T) {
	home := t.TempDir()
	_, c, stop := daemon(t, home)
	if _, err := server.NewClaim(t.Context(), home); !errors.Is(err, server.ErrDaemonRunning) {
		t.Errorf("a second claim: %v", err)
	}
	stop()
	if _, err := c.Self(t.Context()); !errors.Is(err, server.ErrStopped) {
		t.Errorf("a call after the stop: %v", err)
	}
	if _, err := client.Dial(t.Context(), home); !errors.Is(err, client.ErrNoDaemon) {
		t.Errorf("a dial after the stop: %v", err)
	}
}

func TestDaemonOfAnotherReleaseIsRefused(t *testing.T) {
	home := t.TempDir()
	daemon(t, home)
	e, _ := server.Answering(t.Context(), home)
	for version, advice := range map[int]string{server.Version - 1: "restart the daemon", server.Version + 1: "from one release"} {
		e.Version = version
		check(t, os.WriteFile(filepath.Join(home, "control", "endpoint"), wire.Marshal(e), 0o600))
		if _, err := client.Dial(t.Context(), home); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("version %d: %v", version, err)
		}
	}
}

func TestErrorsKeepTheirKindAcrossTheSocket(t *testing.T) {
	n, c, _ := daemon(t, t.TempDir())
	if _, err := c.Status(t.Context(), "last"); !errors.Is(err, node.ErrUnknownJob) || errors.Is(err, node.ErrClosed) {
		t.Errorf("an unknown job: %v", err)
	}
	_, err := c.Submit(t.Context(), &jobs.Job{Dir: t.TempDir()}, registry.Options{})
	if mistake, ok := errors.AsType[*jobs.Error](err); !ok || mistake.Remedy == "" {
		t.Errorf("a job with no steps: %#v", err)
	}
	check(t, n.Close())
	if _, err := c.Follow(t.Context(), "last", registry.Following{}); !errors.Is(err, node.ErrClosed) {
		t.Errorf("a closed node: %v", err)
	}
}

func TestAClientPutsProgressTogether(t *testing.T) {
	_, c, _ := daemon(t, t.TempDir())
	job := nodetest.Job(t, "steps: [{name: a, run: touch x, out: [x]}, {name: b, run: sleep 0.3, in: [x]}]")
	submitted, err := c.Submit(t.Context(), job, registry.Options{})
	check(t, err)
	var last []jobs.StepProgress
	status, err := c.Follow(t.Context(), submitted.ID, registry.Following{Watcher: jobs.Watcher{Progress: func(steps []jobs.StepProgress) { last = steps }}})
	check(t, err)
	if len(last) != 2 || !slices.Equal(last, status.Steps) {
		t.Errorf("the last progress is %+v, and the job ended as %+v", last, status.Steps)
	}
}
