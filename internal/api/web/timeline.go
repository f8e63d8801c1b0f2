package web

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/jobs"
)

const (
	maxLanes = 60
	maxRows  = 16
	// maxBars must leave each row of each lane at least one.
	maxBars = 1500
	// A task's start is when the coordinator heard of it, so it may seem to overlap
	// the one before it in a row: by jitter seconds, or by slack of its length.
	jitter, slack = 0.05, 0.25
)

// timeline shows which peer ran what when. Times are seconds from the first task's start.
type timeline struct {
	Seconds float64 `json:"seconds"`
	// Lanes are those of the peers that ran the most tasks, by name.
	Lanes     []lane `json:"lanes"`
	PeerCount int    `json:"peer_count"`
	// Losses has the peers with which work was lost, whether they have a lane or not.
	Losses []loss `json:"losses,omitempty"`
}

// lane has a row for each task that a peer ran at one time.
type lane struct {
	Peer string  `json:"peer"`
	Runs int     `json:"runs"`
	Rows [][]bar `json:"rows"`
}

// bar is one run of a task, or in a large job those that started at about one time. It then names the first one's task.
type bar struct {
	Start  float64 `json:"start"`
	End    float64 `json:"end"`
	Step   int     `json:"step"`
	Item   string  `json:"item,omitempty"`
	Number int     `json:"number"`
	Runs   int     `json:"runs"`
	// Unfinished counts the runs that gave no result, by the task's state or by [jobs.Attempt.Ended].
	Unfinished map[string]int `json:"unfinished,omitempty"`
}

// loss is the work that went with a peer.
type loss struct {
	Peer string `json:"peer"`
	Runs int    `json:"runs"`
}

// sketch gathers a timeline from tasks in any order. Its times are seconds from now, until it is finished.
type sketch struct {
	steps  map[string]int
	now    time.Time
	byPeer map[string][]bar
	lost   map[string]int
	// from is the first start, and to the last end.
	from, to float64
}

func (s *sketch) add(t jobs.TaskReport) {
	if t.Cached {
		return
	}
	if t.EarlierAttempts != nil {
		for _, a := range *t.EarlierAttempts {
			s.addRun(t, a)
		}
	}
	last := jobs.Attempt{Peer: t.Peer, Started: t.Started, Seconds: t.Seconds, Ended: string(t.State)}
	if t.State == jobs.Running || t.State == jobs.Waiting {
		last.Seconds = max(s.now.Sub(t.Started).Seconds(), 0)
	}
	s.addRun(t, last)
}

func (s *sketch) addRun(t jobs.TaskReport, run jobs.Attempt) {
	if run.Peer == "" || run.Started.IsZero() {
		return
	}
	b := bar{Start: run.Started.Sub(s.now).Seconds(), Step: s.steps[t.Step], Item: t.Item, Number: t.Number, Runs: 1}
	if b.End = b.Start + run.Seconds; run.Ended != string(jobs.Done) {
		b.Unfinished = map[string]int{run.Ended: 1}
	}
	if run.Ended == journal.Lost {
		s.lost[run.Peer]++
	}
	if len(s.byPeer) == 0 {
		s.from, s.to = b.Start, b.End
	}
	s.from, s.to = min(s.from, b.Start), max(s.to, b.End)
	s.byPeer[run.Peer] = append(s.byPeer[run.Peer], b)
}

func (s *sketch) timeline() timeline {
	line := timeline{Lanes: []lane{}, Seconds: s.to - s.from}
	for _, bars := range s.byPeer {
		for i := range bars {
			bars[i].Start, bars[i].End = bars[i].Start-s.from, bars[i].End-s.from
		}
	}
	for _, peer := range slices.Sorted(maps.Keys(s.lost)) {
		line.Losses = append(line.Losses, loss{peer, s.lost[peer]})
	}
	peers := slices.SortedFunc(maps.Keys(s.byPeer), func(a, b string) int { return cmp.Or(len(s.byPeer[b])-len(s.byPeer[a]), cmp.Compare(a, b)) })
	line.PeerCount, peers = len(peers), peers[:min(len(peers), maxLanes)]
	slices.Sort(peers)
	bars, rows := 0, 0
	for _, peer := range peers {
		l := lane{Peer: peer, Runs: len(s.byPeer[peer]), Rows: stack(s.byPeer[peer])}
		line.Lanes, bars, rows = append(line.Lanes, l), bars+l.Runs, rows+len(l.Rows)
	}
	if bars > maxBars {
		for _, l := range line.Lanes {
			for i, row := range l.Rows {
				l.Rows[i] = merge(row, maxBars/rows, line.Seconds)
			}
		}
	}
	return line
}

// stack puts each bar in the first row that is free by then, or else in the one that will be soonest.
func stack(bars []bar) (rows [][]bar) {
	slices.SortStableFunc(bars, func(a, b bar) int { return cmp.Compare(a.Start, b.Start) })
	var ends []float64
	for _, b := range bars {
		row := slices.IndexFunc(ends, func(end float64) bool { return end <= b.Start })
		if row < 0 && len(ends) > 0 {
			row = slices.Index(ends, slices.Min(ends))
			if last := rows[row][len(rows[row])-1]; len(rows) < maxRows && last.End-b.Start > max(jitter, slack*min(b.End-b.Start, last.End-last.Start)) {
				row = -1
			}
		}
		if row < 0 {
			row, rows, ends = len(rows), append(rows, nil), append(ends, 0)
		}
		rows[row], ends[row] = append(rows[row], b), max(ends[row], b.End)
	}
	return rows
}

// merge cuts a span of seconds into cells, and makes one bar of those that start in each.
func merge(row []bar, cells int, span float64) (merged []bar) {
	cell := func(b bar) int { return min(cells-1, int(b.Start/cmp.Or(span, 1)*float64(cells))) }
	for _, b := range row {
		if len(merged) == 0 || cell(b) != cell(merged[len(merged)-1]) {
			merged = append(merged, b)
			continue
		}
		last := &merged[len(merged)-1]
		last.End, last.Runs = max(last.End, b.End), last.Runs+b.Runs
		if last.Unfinished == nil {
			last.Unfinished = b.Unfinished
			continue
		}
		for how, runs := range b.Unfinished {
			last.Unfinished[how] += runs
		}
	}
	return merged
}
