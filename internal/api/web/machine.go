package web

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/cli/config"
	"github.com/moyai-net/moyai/internal/work/executor"
	"github.com/moyai-net/moyai/node"
)

const shownLogEntries = 12

type selfView struct {
	node.Status
	// Members includes this peer.
	Members int `json:"members"`
	// CoresHeld are those of its tasks, which may be Suspended.
	CoresHeld int  `json:"cores_held"`
	Suspended bool `json:"suspended"`
	LinkLasts bool `json:"link_lasts"`
}

func (s *Server) self(*http.Request) (selfView, error) {
	view := selfView{Status: s.node.Status(), Members: len(s.node.Peers())}
	view.CoresHeld, view.Suspended = executor.Of(s.node).Cores()
	s.mu.Lock()
	defer s.mu.Unlock()
	view.LinkLasts = s.lasts
	return view, nil
}

// limitsView has the settings that the page can change, and two that it only shows.
type limitsView struct {
	Settings     []config.Setting `json:"settings"`
	AllowNetwork bool             `json:"allow_network"`
	Shares       []string         `json:"shares,omitempty"`
}

func (s *Server) limits(*http.Request) (limitsView, error) {
	c := s.settings.Config()
	live := slices.DeleteFunc(s.settings.List(), func(setting config.Setting) bool { return !setting.Live })
	return limitsView{live, c.AllowNetwork, slices.Sorted(maps.Keys(c.Shares))}, nil
}

// setLimits takes values by key, and an empty one for the default.
func (s *Server) setLimits(_ context.Context, _ server.Call, values map[string]string) (server.None, error) {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !config.IsLimit(key) {
			return server.None{}, fmt.Errorf("the page changes only limits, and not %q", key)
		}
		// A field that reads "all 24 GiB" invites an 8, which as bytes would quietly keep all tasks away.
		if amount, err := strconv.ParseFloat(values[key], 64); err == nil && amount > 0 && strings.HasPrefix(key, "max-") {
			return server.None{}, fmt.Errorf("%s needs a unit, such as %[2]sM or %[2]sG", key, values[key])
		}
		pairs = append(pairs, key+"="+values[key])
	}
	changes, err := config.ParseChanges(pairs, s.settings.Config().Home)
	if err != nil {
		return server.None{}, err
	}
	return server.None{}, s.settings.Set(changes)
}

// givenView is the end of the log of tasks, newest first. The totals are in the peer's status.
type givenView struct {
	Latest []node.LogEntry `json:"latest,omitempty"`
}

func (s *Server) given(*http.Request) (givenView, error) {
	entries, err := s.node.Log(shownLogEntries)
	slices.Reverse(entries)
	return givenView{entries}, err
}
