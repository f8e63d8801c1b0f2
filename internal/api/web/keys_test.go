package web

import (
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
)

// restarted returns the server of the node's next run, whose link lasts.
func restarted(t *testing.T, s *Server) *Server {
	s.Close()
	http.DefaultClient.CloseIdleConnections()
	s = New(s.node, s.settings)
	t.Cleanup(s.Close)
	nodetest.Must(t, s.Last(slog.New(slog.DiscardHandler)))
	return s
}

func opened(t *testing.T, s *Server, want server.Opening) visitor {
	links, err := s.Open(want)
	nodetest.Must(t, err)
	return follow(t, links.Lasting)
}

func (v visitor) gets(want int, path, body string) string {
	v.Helper()
	status, text := v.ask(path, body)
	if status != want {
		v.Errorf("%s: status %d (%s), want %d", path, status, text, want)
	}
	return text
}

func TestALastingLinkKeepsToThisMachine(t *testing.T) {
	_, s, _ := serving(t, 0)
	s = restarted(t, s)
	v := opened(t, s, server.Opening{})
	v.gets(http.StatusOK, "api/invite", "{}")
	if info, err := os.Stat(filepath.Join(s.settings.Config().Home, linkFile)); err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("the key's file: %v, %v", info, err)
	}

	s = restarted(t, s)
	v.gets(http.StatusOK, "api/pause", "{}")
	v.gets(http.StatusOK, "api/limits", `{"max-disk": "1G"}`)
	v.gets(http.StatusBadRequest, "api/limits", `{"trust-members": "true"}`)
	v.key = strings.Trim(v.gets(http.StatusOK, "api/token", "{}"), `"`)
	for _, path := range []string{"api/invite", "api/overrule", "api/rekey", "v1/peer/invite"} {
		v.gets(http.StatusForbidden, path, "{}")
	}
	if fresh := opened(t, s, server.Opening{}); fresh.base != v.base {
		t.Errorf("the page has moved from %s to %s", v.base, fresh.base)
	}
}

func TestANewKeyEndsEarlierLinks(t *testing.T) {
	_, s, _ := serving(t, 0)
	s = restarted(t, s)
	old := opened(t, s, server.Opening{})
	fresh := opened(t, s, server.Opening{NewKey: true})
	old.gets(http.StatusUnauthorized, "api/self", "")
	restarted(t, s)
	fresh.gets(http.StatusOK, "api/self", "")
	visitor{t, fresh.base, old.key}.gets(http.StatusUnauthorized, "api/self", "")
	if fresh.base == old.base {
		t.Error("the new key has the old port")
	}
}

func TestAKeyEndsWhenItsPortIsFoundTaken(t *testing.T) {
	_, s, _ := serving(t, 0)
	s = restarted(t, s)
	old := opened(t, s, server.Opening{})
	s.Close()
	address, _ := url.Parse(old.base)
	taken, err := net.Listen("tcp", address.Host)
	nodetest.Must(t, err)
	defer taken.Close()
	fresh := opened(t, restarted(t, s), server.Opening{})
	visitor{t, fresh.base, old.key}.gets(http.StatusUnauthorized, "api/self", "")
}
