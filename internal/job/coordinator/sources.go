package coordinator

import (
	"slices"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

const (
	// minSpread is the size from which peers pass a file on to each other.
	minSpread = 64 << 10
	// retellAfter is how long a holder's addresses count as known to an executor.
	retellAfter = 10 * time.Second
)

// spread records who was sent for one file, in order. A peer only ever takes
// the file from earlier ones, so no two wait for each other.
type spread struct {
	sites map[string][]*executor
	// heads are the peers that bring it into their sites.
	heads []*executor
	sent  map[*executor]struct{}
}

func newSpread() *spread {
	return &spread{sites: map[string][]*executor{}, sent: map[*executor]struct{}{}}
}

// sourcesFor tells an executor where to fetch files.
func (c *Coordinator) sourcesFor(e *executor, files []task.File, producer func(int) planner.ID) task.Sources {
	var sources task.Sources
	groups := map[string]int{}
	for i, file := range files {
		if file.Inline() {
			continue
		}
		source := task.Source{From: c.holdersOf(producer(i))}
		if file.Entry.Size >= minSpread && !slices.Contains(source.From, e.id) {
			if c.spread[file.Entry.CID] == nil {
				c.spread[file.Entry.CID] = newSpread()
			}
			source = c.route(c.spread[file.Entry.CID], e, source.From)
		}
		// What an earlier coordinator collected may outlast the peer that made it.
		if by := producer(i); by != planner.Submitter && c.tasks[by].reused {
			source.Fallback = slices.Concat(source.Fallback, []peer.ID{c.self})
		}
		name := nameOf(source)
		group, ok := groups[name]
		if !ok {
			group, groups[name] = len(sources.Groups), len(sources.Groups)
			sources.Groups = append(sources.Groups, source)
			sources.Peers = append(sources.Peers, c.addressesFor(e, slices.Concat(source.From, source.Fallback))...)
		}
		sources.Groups[group].CIDs = append(sources.Groups[group].CIDs, file.Entry.CID)
	}
	return sources
}

func nameOf(source task.Source) string {
	var name strings.Builder
	for _, id := range slices.Concat(source.From, []peer.ID{"|"}, source.Fallback) {
		name.WriteString(string(id))
	}
	return name.String()
}

func (c *Coordinator) holdersOf(producer planner.ID) []peer.ID {
	if producer == planner.Submitter {
		return []peer.ID{c.self}
	}
	var ids []peer.ID
	for _, number := range c.scheduler.Holders(producer) {
		ids = append(ids, c.executors.byNumber[number].id)
	}
	return ids
}

// route makes a file cross into each site once, and leave the coordinator about once.
func (c *Coordinator) route(s *spread, e *executor, holders []peer.ID) task.Source {
	site := c.siteOf(e.id)
	if _, again := s.sent[e]; !again {
		if !slices.ContainsFunc(s.sites[site], (*executor).present) {
			s.heads = append(s.heads, e)
		}
		s.sent[e], s.sites[site] = struct{}{}, append(s.sites[site], e)
	}

	others := slices.DeleteFunc(slices.Clone(holders), func(id peer.ID) bool { return id == c.self })
	from := slices.DeleteFunc(slices.Clone(others), func(id peer.ID) bool { return c.siteOf(id) != site })
	from = append(from, before(e, s.sites[site])...)
	if len(from) == 0 && (!slices.Contains(holders, c.self) || c.siteOf(c.self) != site) {
		from = slices.Concat(others, before(e, s.heads))
	}
	if len(from) == 0 {
		return task.Source{From: holders}
	}
	return task.Source{From: from, Fallback: slices.DeleteFunc(holders, func(id peer.ID) bool { return slices.Contains(from, id) })}
}

// before picks two of the peers ahead of e in line: the nearest, so that each
// uploads about one copy, and one halfway up, so that a slow peer holds up no chain.
func before(e *executor, line []*executor) []peer.ID {
	place := slices.Index(line, e)
	if place < 0 {
		place = len(line)
	}
	var ids []peer.ID
	for _, start := range []int{place - 1, (place - 1) / 2} {
		for i := min(start, place-1); i >= 0; i-- {
			if line[i].present() {
				ids = append(ids, line[i].id)
				break
			}
		}
	}
	return slices.Compact(ids)
}

func (e *executor) present() bool { return e.session != nil }

// siteOf gives a peer whose site is not yet known one of its own.
func (c *Coordinator) siteOf(id peer.ID) string {
	if member, ok := c.Network.Member(id); ok && member.Site != "" {
		return member.Site
	}
	return string(id)
}

func (c *Coordinator) addressesFor(e *executor, holders []peer.ID) []task.Address {
	var addresses []task.Address
	for _, id := range holders {
		if id == e.id || id == c.self || e.session == nil || time.Since(e.session.told[id]) < retellAfter {
			continue
		}
		e.session.told[id] = time.Now()
		address := task.Address{ID: id}
		for _, addr := range c.Network.Host().Peerstore().Addrs(id) {
			address.Addrs = append(address.Addrs, addr.Bytes())
		}
		addresses = append(addresses, address)
	}
	return addresses
}
