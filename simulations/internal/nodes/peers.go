package nodes

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/moyai-net/moyai/internal/testing/simnet"
	"github.com/moyai-net/moyai/node"
	"github.com/moyai-net/moyai/simulations/internal/outcome"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

// joinTries allows for a submitter whose link is full.
const joinTries = 3

// peer is a machine, with a home that outlasts its sessions.
type peer struct {
	*scenario.Peer
	machine *simnet.Machine
	config  node.Config
	member  bool

	// These are set, under the pool's lock, while it is on.
	node *node.Node
	// counted has the bytes from each other peer that the pool's state includes, and total their sum.
	counted map[string]int64
	total   int64
}

// newPeer names nodes and sites by number, since a scenario's names may be any text.
func (p *pool) newPeer(net *simnet.Net, index int) *peer {
	described := &p.Peers[index]
	site, name := described.Site, strconv.Itoa(index)
	first := slices.IndexFunc(p.Peers, func(other scenario.Peer) bool { return other.Site == site })
	m := net.Add(simnet.Link{Site: fmt.Sprint("site", first), Up: int(site.LAN), Down: int(site.LAN), SiteUp: int(site.Up), SiteDown: int(site.Down),
		Latency: site.Latency, Firewalled: described.Firewalled, Symmetric: described.Unpunchable})
	return &peer{Peer: described, machine: m, member: index == 0, config: node.Config{
		Home: filepath.Join(p.dir, name), Name: name, Slots: described.Slots, When: "always", NoCommands: true,
		Listen: m.Listen, Transports: m.Transports, Public: m.Public, Labels: m.Labels}}
}

// follow starts and stops a peer for each of its sessions, until the job ends.
func (p *pool) follow(peer *peer) {
	until := func(at time.Duration) bool { return at < p.Limit && sleep(p.ctx, at-time.Since(p.began)) == nil }
	sessions := peer.Sessions()
	for session, ok := sessions(); ok && until(session.From); session, ok = sessions() {
		if peer.node == nil {
			if err := p.start(peer); err != nil {
				p.fail(err)
			}
		}
		if !until(session.To) {
			return
		}
		p.stop(peer, session.Crash)
	}
}

func (p *pool) start(peer *peer) error {
	peer.machine.Reconnect()
	n, err := node.Start(p.ctx, peer.config)
	if err != nil {
		return fmt.Errorf("start %s: %w", peer.Name, err)
	}
	if peer.Slots > 0 {
		err = n.Handle(work, func(ctx context.Context, t *node.Task) error {
			return p.perform(t, func(step, item int) error { return p.spend(ctx, peer, step, item) })
		})
	}
	p.locked(func() {
		peer.node, peer.counted, peer.total = n, map[string]int64{}, 0
		p.countPeer(peer, +1)
	})
	if err == nil && !peer.member {
		peer.member, err = true, p.join(n)
	}
	if err != nil {
		return fmt.Errorf("add %s to the network: %w", peer.Name, err)
	}
	return nil
}

// join uses an invite for each peer, so that peers can verify each other.
func (p *pool) join(n *node.Node) error {
	invitation, err := p.peers[0].node.Invite(node.InviteOptions{})
	if err != nil {
		return err
	}
	for range joinTries {
		if err = n.Join(p.ctx, invitation.Token); err == nil {
			break
		}
	}
	return err
}

func (p *pool) stop(peer *peer, crash bool) {
	n := peer.node
	if n == nil {
		return
	}
	p.locked(func() {
		p.countBytes(peer)
		p.countPeer(peer, -1)
		peer.node = nil
	})
	if crash {
		peer.machine.Cut()
	}
	if err := n.Close(); err != nil {
		p.fail(fmt.Errorf("stop %s: %w", peer.Name, err))
	}
}

func (p *pool) countPeer(peer *peer, sign int) {
	if peer != p.peers[0] {
		p.state.Peers += sign
		p.state.Slots += sign * peer.Slots
	}
}

// countBytes adds what a peer has received since it was last asked, under the path that it is on now.
func (p *pool) countBytes(to *peer) {
	if to.node == nil || to.node.Status().BytesReceived == to.total {
		return
	}
	for _, other := range to.node.Peers() {
		index, err := strconv.Atoi(other.Name)
		if err != nil {
			continue
		}
		from, bytes := p.peers[index], other.BytesReceived-to.counted[other.Name]
		path := outcome.PathBetween(from.Peer, to.Peer)
		if from == p.peers[0] || to == p.peers[0] {
			path = outcome.Submitter
		} else if other.Path == "relayed" {
			path = outcome.Relayed
		}
		p.state.Bytes[path] += bytes
		to.counted[other.Name], to.total = other.BytesReceived, to.total+bytes
	}
}
