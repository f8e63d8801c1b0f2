package web

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/node"
)

const shownLogEntries = 12

type selfView struct {
	node.Status
	Limits []limit `json:"limits"`
}

// limit is one of the owner's settings, with an argument of "peer set" that would change it.
type limit struct {
	Title   string `json:"title"`
	Value   string `json:"value"`
	Example string `json:"example"`
}

func (s *Server) self(*http.Request) (selfView, error) {
	c, status := s.settings.Config(), s.node.Status()
	size := func(bytes int64, suffix, otherwise string) string {
		return either(bytes > 0, units.FormatSize(bytes)+suffix, otherwise)
	}
	return selfView{Status: status, Limits: []limit{
		{"Cores", strconv.Itoa(c.Slots), "slots=4"},
		{"When", either(status.When == "idle", "while idle", "idle or not"), "when=idle"},
		{"Hours", cmp.Or(c.Hours, "any"), "hours=19-7"},
		{"Memory", size(c.MaxMemory, "", "the machine's"), "max-memory=8G"},
		{"Disk", size(c.MaxDisk, "", "what is free"), "max-disk=50G"},
		{"Upload", size(c.MaxUpload, "/s", "no limit"), "max-upload=5M"},
		{"Download", size(c.MaxDownload, "/s", "no limit"), "max-download=20M"},
		{"Network for tasks", either(c.AllowNetwork, "if they ask", "no"), "allow-network=no"},
		{"Shared folders", cmp.Or(strings.Join(slices.Sorted(maps.Keys(c.Shares)), ", "), "none"), "share=ref=/data"},
	}}, nil
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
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
