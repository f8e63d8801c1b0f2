package web

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/home"
)

const linkFile, linkVersion = "page", 1

// lastingLink is what a bookmark needs to outlast the daemon.
type lastingLink struct {
	Key   string `cbor:"1,keyasint"`
	Ports []int  `cbor:"2,keyasint"`
}

// access is what a request's key allows.
type access int

const (
	noAccess access = iota
	// bookmarkAccess leaves out all that bears on other members, since whoever
	// listens on the port while the daemon is off can learn a lasting key.
	bookmarkAccess
	fullAccess
)

// Last makes the link outlast the daemon, and serves the page where earlier links lead.
func (s *Server) Last(logger *slog.Logger) error {
	stored, err := home.LoadHints[lastingLink](s.settings.Config().Home, linkFile, linkVersion, logger)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lasts, s.link = true, stored
	for _, port := range stored.Ports {
		if _, err := s.listen(port); err != nil {
			logger.Warn("the page's link no longer works, since whoever has its port may have its key; get the new one with: peer ui", "error", err)
			s.link = lastingLink{}
			return s.store(s.link)
		}
	}
	return nil
}

// Open serves the page on a loopback port. Zero is the one that it has already, or else any.
// A new key also gets a new port, where nothing that a browser has kept for the old one applies.
func (s *Server) Open(want server.Opening) (server.Links, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	link, port := s.link, want.Port
	if want.NewKey {
		// Even a daemon that stores no link may find one, which must not come back with a later run.
		if err := os.Remove(filepath.Join(s.settings.Config().Home, linkFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return server.Links{}, err
		}
		link = lastingLink{}
	}
	if port == 0 && len(link.Ports) > 0 {
		port = link.Ports[0]
	}
	if !slices.Contains(link.Ports, port) {
		var err error
		if port, err = s.listen(port); err != nil {
			return server.Links{}, fmt.Errorf("serve the page: %w\n  choose another --port, or leave it out", err)
		}
		if link.Ports = append(link.Ports, port); s.lasts && link.Key == "" {
			link.Key = rand.Text()
		}
		if err := s.store(link); err != nil {
			return server.Links{}, err
		}
	}
	if s.link, s.ticket = link, rand.Text(); want.NewKey {
		s.token = rand.Text()
	}
	base := fmt.Sprintf("http://127.0.0.1:%d/#key=", port)
	return server.Links{Lasting: base + s.keyFor(fullAccess), Once: base + s.ticket}, nil
}

func (s *Server) store(link lastingLink) error {
	if !s.lasts {
		return nil
	}
	return home.Save(s.settings.Config().Home, linkFile, linkVersion, link)
}

// keyFor joins this run's key and the lasting one, so that a browser needs to keep only one text.
func (s *Server) keyFor(allowed access) string {
	switch {
	case s.link.Key == "":
		return s.token
	case allowed == fullAccess:
		return s.token + "_" + s.link.Key
	}
	return "_" + s.link.Key
}

var (
	errWrongKey  = errors.New("this link no longer works; open Moyai from the desktop's menu, or run: peer ui")
	errOtherUser = errors.New("this link works only for the user who runs the daemon; that user can get you another with: peer ui --no-browser")
	errBookmark  = errors.New("a link from before the daemon's last start cannot do that; open Moyai from the desktop's menu, or run: peer ui")
)

// accessKey finds a request's access in its context.
type accessKey struct{}

func (s *Server) guard(needed access, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch allowed, err := s.admit(r); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusUnauthorized)
		case allowed < needed:
			http.Error(w, errBookmark.Error(), http.StatusForbidden)
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), accessKey{}, allowed)))
		}
	}
}

// admit looks at a header, because a cookie would go to every other port of this machine too.
func (s *Server) admit(r *http.Request) (access, error) {
	first, second, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), "_")
	is := func(key, secret string) bool {
		return secret != "" && subtle.ConstantTimeCompare([]byte(key), []byte(secret)) == 1
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case is(first, s.token):
		return fullAccess, nil
	case !is(first, s.ticket) && !is(second, s.link.Key):
		return noAccess, errWrongKey
	case fromAnotherUser(r): // who may have seen the ticket in the process list, or have had the port
		return noAccess, errOtherUser
	case is(first, s.ticket):
		s.ticket = ""
		return fullAccess, nil
	}
	return bookmarkAccess, nil
}
