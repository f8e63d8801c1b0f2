package registry

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/p2p/network"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/relay"
)

const (
	keepersWanted = 2
	// mostCandidates is how many members are asked before fewer keepers will do.
	mostCandidates = 16
)

// entrust puts the job and its inputs on other members. They are asked in
// turn, so that the second fetches from the first.
func (j *job) entrust(ctx context.Context, p *papers) error {
	if err := j.secure(p.entries); err != nil {
		return err
	}
	offer := func(to peer.ID, keepers []peer.ID) error {
		warrant, err := wire.Sign(j.d.Key, task.Warrant{Job: j.id, Keeper: to})
		if err != nil {
			return err
		}
		_, err = j.d.ask(ctx, to, request{Job: j.id, Entrust: &entrust{Charter: p.entries[0], Bundle: p.entries[1], Keepers: keepers, Warrant: &warrant}})
		return err
	}
	var keepers []peer.ID
	for _, candidate := range j.d.candidates() {
		if len(keepers) == keepersWanted || j.ended() || ctx.Err() != nil {
			break
		}
		// A keeper forgets a job that its submitter does not know it to hold, even after a crash.
		more := append(slices.Clone(keepers), candidate.ID)
		if err := j.setKeepers(more); err != nil {
			return err
		}
		if err := offer(candidate.ID, more); err != nil {
			j.d.Logger.Info("a member does not keep the job", "job", j.id, "peer", candidate.Name, "error", err)
			continue
		}
		keepers = more
	}
	for _, earlier := range keepers[:max(len(keepers)-1, 0)] {
		j.warn("tell a keeper of the other", offer(earlier, keepers))
	}
	return cmp.Or(j.setKeepers(keepers), context.Cause(ctx))
}

func (j *job) setKeepers(keepers []peer.ID) error {
	var names []string
	for _, id := range keepers {
		member, _ := j.d.Network.Member(id)
		names = append(names, member.Name)
	}
	j.amend(func(h *journal.Header) { h.Keepers, h.Summary.Keepers = keepers, names })
	return j.d.Journal.Flush()
}

// candidates are the connected members that may coordinate, the best connected first.
func (d *Docket) candidates() []network.Member {
	var members []network.Member
	for _, id := range d.Network.Connected() {
		if member, ok := d.Network.Member(id); ok && member.Role.MaySubmit() {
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

// releaseKeepers tells the keepers that are connected. The others learn it by following.
func (j *job) releaseKeepers() {
	ctx, stop := context.WithTimeout(context.WithoutCancel(j.d.ctx), askWithin)
	defer stop()
	var asking sync.WaitGroup
	for _, id := range j.snapshot().Keepers {
		if slices.Contains(j.d.Network.Connected(), id) {
			asking.Go(func() { _, _ = j.d.ask(ctx, id, request{Job: j.id, Release: true}) })
		}
	}
	asking.Wait()
}
