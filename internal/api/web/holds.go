package web

import (
	"cmp"
	"slices"

	"github.com/moyai-net/moyai/jobs"
)

// The page says how many there are beyond these.
const shownHolds, shownReasons, shownNames = 50, 50, 20

type holdView struct {
	Step   string   `json:"step"`
	Tasks  int      `json:"tasks"`
	Items  []string `json:"items,omitempty"`
	Reason string   `json:"reason"`
	// Peers has the rarest reasons first, so that no crowd hides the one peer that differs.
	Peers     []alikePeers `json:"peers,omitempty"`
	PeerCount int          `json:"peer_count"`
}

// alikePeers do not take a task for the same reason.
type alikePeers struct {
	Reason string   `json:"reason"`
	Names  []string `json:"names"`
	Count  int      `json:"count"`
}

// viewHolds puts the tasks that lack only a peer before those that wait for them.
func viewHolds(holds []jobs.Hold) (views []holdView) {
	slices.SortStableFunc(holds, func(a, b jobs.Hold) int { return len(b.Peers) - len(a.Peers) })
	for _, hold := range holds[:min(len(holds), shownHolds)] {
		var groups []alikePeers
		places := map[string]int{}
		for _, p := range hold.Peers {
			if _, found := places[p.Reason]; !found {
				places[p.Reason], groups = len(groups), append(groups, alikePeers{Reason: p.Reason})
			}
			group := &groups[places[p.Reason]]
			if group.Count++; group.Count <= shownNames {
				group.Names = append(group.Names, p.Peer)
			}
		}
		slices.SortStableFunc(groups, func(a, b alikePeers) int { return cmp.Compare(a.Count, b.Count) })
		views = append(views, holdView{hold.Step, hold.Tasks, hold.Items, hold.Reason, groups[:min(len(groups), shownReasons)], len(hold.Peers)})
	}
	return views
}
