//go:build unix

package control

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/moyai-net/moyai/internal/protocol/wire"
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
func daemon(t *testing.T, home string) (n *node.Node, client *Client, stop func()) {
	claim, err := NewClaim(t.Context(), home)
	check(t, err)
	n, err = node.Start(t.Context(), node.Config{Home: home, Listen: []string{"/ip4/127.0.0.1/tcp/0"}})
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- claim.Serve(ctx, n, nil) }()
	stop = sync.OnceFunc(func() {
		cancel()
		check(t, errors.Join(<-served, n.Close(), claim.Close()))
	})
	t.Cleanup(stop)
	client, err = Dial(t.Context(), home)
	check(t, err)
	return n, client, stop
}

func TestOnlyTheUserReachesTheSocket(t *testing.T) {
	for name, below := range map[string]string{"short home": "h", "home too long for a socket": strings.Repeat("h", 2*maxSocketPath)} {
		t.Run(name, func(t *testing.T) {
			home := filepath.Join(t.TempDir(), below)
			check(t, os.MkdirAll(string(folderOf(home)), 0o777))
			n, client, stop := daemon(t, home)
			e, _ := folderOf(home).answering(t.Context())
			for _, path := range []string{filepath.Dir(e.Socket), folderOf(home).endpointFile()} {
				info, err := os.Stat(path)
				check(t, err)
				if info.Mode().Perm()&0o077 != 0 {
					t.Errorf("%s has the mode %v", path, info.Mode())
				}
			}

			for _, secret := range []string{"", strings.Repeat("A", len(e.Secret))} {
				stranger := &Client{dial: e.dial, secret: secret}
				if err := stranger.Pause(t.Context(), 0); err == nil || n.Status().Busy != "" {
					t.Errorf("a call with the secret %q was served", secret)
				}
			}
			check(t, client.Pause(t.Context(), 0))
			if n.Status().Busy == "" {
				t.Error("a call with the right secret did nothing")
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
	_, client, stop := daemon(t, home)
	if _, err := NewClaim(t.Context(), home); !errors.Is(err, ErrDaemonRunning) {
		t.Errorf("a second claim: %v", err)
	}
	stop()
	if _, err := client.Status(t.Context()); !errors.Is(err, ErrDaemonStopped) {
		t.Errorf("a call after the stop: %v", err)
	}
	if _, err := Dial(t.Context(), home); !errors.Is(err, ErrNoDaemon) {
		t.Errorf("a dial after the stop: %v", err)
	}
}

func TestDaemonOfAnotherReleaseIsRefused(t *testing.T) {
	home := t.TempDir()
	daemon(t, home)
	e, _ := folderOf(home).answering(t.Context())
	e.Version++
	check(t, os.WriteFile(folderOf(home).endpointFile(), wire.Marshal(e), 0o600))
	if _, err := Dial(t.Context(), home); err == nil || !strings.Contains(err.Error(), "restart the daemon") {
		t.Errorf("got %v", err)
	}
}

func TestErrorsKeepTheirKindAcrossTheSocket(t *testing.T) {
	n, client, _ := daemon(t, t.TempDir())
	if _, err := client.Report(t.Context(), "last"); !errors.Is(err, node.ErrUnknownJob) || errors.Is(err, node.ErrClosed) {
		t.Errorf("an unknown job: %v", err)
	}
	_, err := client.Submit(t.Context(), &jobs.Job{}, jobs.Options{})
	if mistake, ok := errors.AsType[*jobs.Error](err); !ok || mistake.Remedy == "" {
		t.Errorf("a job with no steps: %#v", err)
	}
	check(t, n.Close())
	if _, err := client.Wait(t.Context(), "last", jobs.Watcher{}); !errors.Is(err, node.ErrClosed) {
		t.Errorf("a closed node: %v", err)
	}

	for _, sent := range sentinels {
		got, err := wire.Unmarshal[*failure](wire.Marshal(newFailure(fmt.Errorf("wrapped: %w", sent))))
		check(t, err)
		for _, other := range sentinels {
			if errors.Is(got, other) != errors.Is(sent, other) {
				t.Errorf("%q arrives with the wrong answer to whether it is %q", sent, other)
			}
		}
	}
}
