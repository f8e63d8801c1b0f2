package web

import (
	"cmp"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moyai-net/moyai/internal/cli/config"
	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/node"
)

const shownLogEntries = 12

type selfView struct {
	node.Status
	Limits     []limit `json:"limits"`
	ConfigFile string  `json:"config_file"`
}

// limit is one of the owner's settings, with a line for the config file that would change it.
type limit struct {
	Title   string `json:"title"`
	Value   string `json:"value"`
	Example string `json:"example"`
}

func (s *Server) self(*http.Request) (selfView, error) {
	c, status := s.config, s.node.Status()
	size := func(bytes int64, suffix, otherwise string) string {
		return either(bytes > 0, units.FormatSize(bytes)+suffix, otherwise)
	}
	return selfView{Status: status, ConfigFile: filepath.Join(c.Home, config.FileName), Limits: []limit{
		{"Cores", strconv.Itoa(c.Slots), "slots: 4"},
		{"When", either(status.When == "idle", "while idle", "idle or not"), "when: idle"},
		{"Hours", cmp.Or(c.Hours, "any"), "hours: 19-7"},
		{"Memory", size(c.MaxMemory, "", "the machine's"), "max-memory: 8G"},
		{"Disk", size(c.MaxDisk, "", "what is free"), "max-disk: 50G"},
		{"Upload", size(c.MaxUpload, "/s", "no limit"), "max-upload: 5M"},
		{"Download", size(c.MaxDownload, "/s", "no limit"), "max-download: 20M"},
		{"Network for tasks", either(c.AllowNetwork, "if they ask", "no"), "allow-network: no"},
		{"Shared folders", cmp.Or(strings.Join(slices.Sorted(maps.Keys(c.Shares)), ", "), "none"), "share: {ref: /data}"},
	}}, nil
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// givenView sums up the log of tasks, which reaches back to Since.
type givenView struct {
	Since  time.Time       `json:"since,omitzero"`
	To     []gift          `json:"to,omitempty"`
	Latest []node.LogEntry `json:"latest,omitempty"`
}

type gift struct {
	Submitter  string  `json:"submitter"`
	Tasks      int     `json:"tasks"`
	CPUSeconds float64 `json:"cpu_seconds"`
}

func (s *Server) given(*http.Request) (givenView, error) {
	entries, err := s.node.Log(0)
	if err != nil || len(entries) == 0 {
		return givenView{}, err
	}
	gifts := map[string]gift{}
	for _, e := range entries {
		sum := gifts[e.Submitter]
		gifts[e.Submitter] = gift{e.Submitter, sum.Tasks + 1, sum.CPUSeconds + e.CPUSeconds}
	}
	view := givenView{Since: entries[0].Since, Latest: entries[max(0, len(entries)-shownLogEntries):]}
	slices.Reverse(view.Latest)
	view.To = slices.SortedFunc(maps.Values(gifts), func(a, b gift) int {
		return cmp.Or(cmp.Compare(b.CPUSeconds, a.CPUSeconds), cmp.Compare(a.Submitter, b.Submitter))
	})
	return view, nil
}
