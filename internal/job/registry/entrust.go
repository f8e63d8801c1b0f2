package registry

import (
	"cmp"
	"context"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/job/failover"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/p2p/network"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/relay"
)

const (
	// mostCandidates is how many members are asked before fewer keepers will do.
	mostCandidates = 16
	// A job starts with firstLine members in its line, so that a keeper can replace a lost one
	// while the submitter is off. The submitter can lengthen it to longestLine.
	firstLine, longestLine = 5, 8
)

// entrust puts the job and its inputs on other members. They are asked in
// turn, so that the second fetches from the first.
func (j *job) entrust(ctx context.Context) error {
	if err := j.pinOnDisk(locked(j, j.definitionEntries)); err != nil {
		return err
	}
	var keepers, spares []peer.ID
	for _, candidate := range j.r.candidates() {
		if j.ended() || ctx.Err() != nil {
			break
		}
		if len(keepers) == failover.KeepersWanted {
			spares = append(spares, candidate.ID)
			continue
		}
		// A keeper forgets a job that its submitter does not know it to hold, even after a crash.
		more := append(slices.Clone(keepers), candidate.ID)
		if err := j.setLine(more, more); err != nil {
			return err
		}
		if j.offer(ctx, candidate.ID) {
			keepers = more
		}
	}
	line := slices.Concat(keepers, spares)
	if err := j.setLine(keepers, line[:min(len(line), firstLine)]); err != nil {
		return err
	}
	for i, keeper := range keepers {
		if i < len(line)-1 {
			j.offer(ctx, keeper)
		}
	}
	return context.Cause(ctx)
}

// setLine gives each member of the line a warrant. Only the submitter can.
func (j *job) setLine(keepers, line []peer.ID) (err error) {
	warrants := make([]wire.Signed[task.Warrant], len(line))
	for i, id := range line {
		if warrants[i], err = wire.Sign(j.r.Key, task.Warrant{Job: j.id, Keeper: id}); err != nil {
			return err
		}
	}
	var names []string
	for _, id := range keepers {
		member, _ := j.r.Network.Member(id)
		names = append(names, member.Name)
	}
	j.amend(func(h *journal.Header) {
		h.Keepers, h.Summary.Keepers, h.Line, h.Detached = keepers, names, warrants, true
	})
	return j.r.Journal.Flush()
}

// offer asks a member of the line to keep the job, or tells a keeper of a new line.
func (j *job) offer(ctx context.Context, to peer.ID) bool {
	header := j.snapshot()
	rank := slices.Index(holdersOf(header), to)
	entries, err := j.r.headEntries(header)
	if rank < 1 || len(header.Line) == 0 || err != nil {
		return false
	}
	e := &entrust{Charter: entries[0], Bundle: entries[1], Keepers: header.Keepers, Warrant: &header.Line[rank-1], Line: header.Line, Steering: header.Steering()}
	if !slices.Contains(e.Keepers, to) {
		e.Keepers = []peer.ID{to}
	}
	if _, err = j.r.ask(ctx, to, request{Job: j.id, Entrust: e}); err != nil {
		j.r.Logger.Info("a member does not keep the job", "job", j.id, "peer", to, "error", err)
	}
	return err == nil
}

// recruit replaces a keeper that is lost or full.
func (t *tender) recruit() {
	line, connected := holdersOf(t.snapshot())[1:], t.r.Network.Connected()
	for _, id := range line {
		if !t.holds(id) && slices.Contains(connected, id) && t.offer(t.ctx, id) {
			return
		}
	}
	candidates := slices.DeleteFunc(t.r.candidates(), func(m network.Member) bool { return slices.Contains(line, m.ID) })
	if !t.own || len(candidates) == 0 || len(line) >= longestLine {
		return
	}
	t.warn("lengthen a job's line", t.setLine(t.snapshot().Keepers, append(line, candidates[0].ID)))
	t.offer(t.ctx, candidates[0].ID) // it tells the other keepers, as it follows them
}

// candidates are the connected members that may coordinate, the best connected first.
func (r *Registry) candidates() []network.Member {
	var members []network.Member
	for _, id := range r.Network.Connected() {
		if member, ok := r.Network.Member(id); ok && member.Role.MaySubmit() {
			members = append(members, member)
		}
	}
	detour := func(m network.Member) int {
		if m.Path == relay.Direct {
			return 0
		}
		return 1
	}
	slices.SortFunc(members, func(a, b network.Member) int {
		return cmp.Or(cmp.Compare(detour(a), detour(b)), cmp.Compare(a.RTT, b.RTT))
	})
	return members[:min(len(members), mostCandidates)]
}
