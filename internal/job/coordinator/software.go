package coordinator

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

const (
	// News of software on its way comes ever more rarely, so that a slow link does not fill a log.
	firstNews, rarestNews = 3 * time.Second, 5 * time.Minute
	// largeSoftware is the size from which its way is worth news.
	largeSoftware = 16 << 20
)

func (c *Coordinator) softwareOf(t *taskState) []task.Package {
	return c.plan.Needs()[c.plan.NeedOf(t.step)].Software
}

// withSoftware lists all that a task's peer must have: its inputs, and then its step's packages.
func (c *Coordinator) withSoftware(t *taskState, inputs []task.File, producers []planner.ID) ([]task.File, []planner.ID) {
	files, from := slices.Clip(inputs), slices.Clip(producers)
	for _, p := range c.softwareOf(t) {
		files, from = append(files, task.File{Entry: p.Folder}), append(from, planner.Submitter)
	}
	return files, from
}

// shipment follows a large package to the peers that have been given a task with it.
type shipment struct {
	task.Package
	// sentBefore has, for each of them, the bytes that it had had from here by then.
	sentBefore map[*executor]int64
	arrived    map[*executor]bool
	// told is the count of bytes in the last news, and next the time of the next.
	told int64
	next time.Time
	wait time.Duration
}

func (c *Coordinator) noteShipped(t *taskState, e *executor) {
	for _, p := range c.softwareOf(t) {
		if p.Folder.Size < largeSoftware || e.id == c.self {
			continue
		}
		s := c.shipments[p.Folder.CID]
		if s == nil {
			s = &shipment{Package: p, sentBefore: map[*executor]int64{}, arrived: map[*executor]bool{}, next: time.Now().Add(firstNews), wait: firstNews}
			c.shipments[p.Folder.CID] = s
		}
		if _, again := s.sentBefore[e]; !again {
			s.sentBefore[e] = c.Exchange.Traffic()[e.id].Sent
		}
	}
}

func (c *Coordinator) noteArrived(t *taskState, e *executor) {
	for _, p := range c.softwareOf(t) {
		if s := c.shipments[p.Folder.CID]; s != nil {
			s.arrived[e] = true
		}
	}
}

// tellOfShipments says nothing unless bytes flow: a peer that has the package may only be waiting for a slot.
func (c *Coordinator) tellOfShipments() {
	const mostNames = 4
	for _, s := range c.shipments {
		if time.Now().Before(s.next) {
			continue
		}
		var names []string
		var sent int64
		traffic := c.Exchange.Traffic()
		for e, before := range s.sentBefore {
			if !s.arrived[e] && len(e.runs) > 0 {
				names, sent = append(names, e.name), max(sent, traffic[e.id].Sent-before)
			}
		}
		if slices.Sort(names); len(names) > mostNames {
			names = append(names[:mostNames], fmt.Sprintf("%d more", len(names)-mostNames))
		}
		if sent >= minBlob && sent != s.told {
			c.feed.notice(fmt.Sprintf("sending %s to %s: %s sent, of at most %s", s.Name, strings.Join(names, ", "),
				humanize.IBytes(uint64(min(sent, s.Folder.Size))), humanize.IBytes(uint64(s.Folder.Size))))
			s.told, s.wait = sent, min(s.wait*3/2, rarestNews)
		}
		s.next = time.Now().Add(s.wait)
	}
}
