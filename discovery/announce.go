package discovery

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/ipfs/go-cid"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/core/protocol"

	"github.com/moyai-net/moyai/internal/p2p/membership"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	jobsTopic    = "/moyai/jobs/1"
	tellProtocol = "/moyai/announce/1"
	// gossipProtocol is gossipsub 1.3, renamed so that a host can run another beside it.
	gossipProtocol = "/moyai/gossip/1"

	maxAnnouncement = 64 << 10
	// gossipQueue replaces queues of 32, which drop a burst without a word.
	gossipQueue = 512
)

// ErrMayNotSubmit means that this peer is a worker, or not a member.
var ErrMayNotSubmit = errors.New("this peer may not submit jobs: join with a token from `peer invite --role member`")

// Announcement says that a job wants workers. It may be lost or arrive twice,
// so its sender repeats it while tasks wait.
type Announcement struct {
	Job cid.Cid
	// Functions names what the job calls; a peer that offers any of them can help.
	Functions []string
	// Detail is for the receiver to interpret.
	Detail []byte
}

type notice struct {
	Job       []byte           `cbor:"1,keyasint"`
	Functions []string         `cbor:"2,keyasint,omitempty"`
	Detail    []byte           `cbor:"3,keyasint,omitempty"`
	Addrs     membership.Addrs `cbor:"4,keyasint,omitempty"`
}

// heard is a notice that has passed its checks.
type heard struct {
	Announcement
	sender peer.AddrInfo
}

func parseNotice(from peer.ID, data []byte) (heard, error) {
	if len(data) > maxAnnouncement {
		return heard{}, fmt.Errorf("the announcement is too large: %d bytes, and the limit is %d", len(data), maxAnnouncement)
	}
	n, err := wire.Unmarshal[notice](data)
	if err != nil {
		return heard{}, err
	}
	job, err := cid.Cast(n.Job)
	if err != nil {
		return heard{}, fmt.Errorf("the announcement names no job: %w", err)
	}
	return heard{Announcement{job, n.Functions, n.Detail}, peer.AddrInfo{ID: from, Addrs: n.Addrs.Unpack()}}, nil
}

// encode refuses what receivers would drop in silence.
func (d *Discovery) encode(a Announcement) ([]byte, error) {
	if !d.config.MaySubmit(d.host.ID()) {
		return nil, ErrMayNotSubmit
	}
	data := wire.Marshal(notice{a.Job.Bytes(), a.Functions, a.Detail, membership.PackAddrs(d.host.Addrs())})
	_, err := parseNotice(d.host.ID(), data)
	return data, err
}

// OnAnnouncement adds a listener for announcements, this peer's own among
// them. It may be called concurrently, and must not block.
func (d *Discovery) OnAnnouncement(listener func(from peer.ID, a Announcement)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.listeners = append(d.listeners, listener)
}

func (d *Discovery) deliver(h heard) {
	d.host.Peerstore().AddAddrs(h.sender.ID, h.sender.Addrs, peerstore.RecentlyConnectedAddrTTL)
	d.mu.RLock()
	listeners := d.listeners
	d.mu.RUnlock()
	for _, listener := range listeners {
		listener(h.sender.ID, h.Announcement)
	}
}

func (d *Discovery) startGossip() error {
	// Flood publish reaches a peer that has connected but is not in the mesh yet.
	gossip, err := pubsub.NewGossipSub(d.ctx, d.host,
		pubsub.WithGossipSubProtocols([]protocol.ID{gossipProtocol}, func(feature pubsub.GossipSubFeature, _ protocol.ID) bool {
			return pubsub.GossipSubDefaultFeatures(feature, pubsub.GossipSubID_v13)
		}),
		pubsub.WithFloodPublish(true),
		pubsub.WithMaxMessageSize(4*maxAnnouncement),
		pubsub.WithPeerOutboundQueueSize(gossipQueue),
		pubsub.WithValidateQueueSize(gossipQueue),
		pubsub.WithSubscriptionFilter(pubsub.NewAllowlistSubscriptionFilter(jobsTopic)))
	if err != nil {
		return err
	}
	if err := gossip.RegisterTopicValidator(jobsTopic, d.judge, pubsub.WithValidatorInline(true)); err != nil {
		return err
	}
	if d.topic, err = gossip.Join(jobsTopic); err != nil {
		return err
	}
	subscription, err := d.topic.Subscribe(pubsub.WithBufferSize(gossipQueue))
	if err != nil {
		return err
	}
	d.running.Go(func() {
		for {
			message, err := subscription.Next(d.ctx)
			if err != nil {
				return
			}
			if h, ok := message.ValidatorData.(heard); ok && h.sender.ID != d.host.ID() {
				d.deliver(h)
			}
		}
	})
	return nil
}

func (d *Discovery) judge(_ context.Context, _ peer.ID, message *pubsub.Message) pubsub.ValidationResult {
	// The forwarder is not at fault here: it may know of members that this peer does not.
	if !d.config.MaySubmit(message.GetFrom()) {
		return pubsub.ValidationIgnore
	}
	h, err := parseNotice(message.GetFrom(), message.Data)
	if err != nil {
		return pubsub.ValidationReject
	}
	message.ValidatorData = h
	return pubsub.ValidationAccept
}

// Announce tells this peer's listeners, and every member by gossip. It does
// not wait for them.
func (d *Discovery) Announce(ctx context.Context, a Announcement) error {
	data, err := d.encode(a)
	if err != nil {
		return err
	}
	d.deliver(heard{a, peer.AddrInfo{ID: d.host.ID()}})
	if d.topic == nil {
		return nil
	}
	return d.topic.Publish(ctx, data)
}

// Solicit tells each peer that the DHT lists for one of the job's functions.
// It can take 10 s, so run it beside [Discovery.Announce].
func (d *Discovery) Solicit(ctx context.Context, a Announcement) error {
	data, err := d.encode(a)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	providers := newVisits(func(id peer.ID) {
		if err := d.tell(ctx, id, data); err != nil {
			d.log.Debug("a provider did not take an announcement", "peer", id, "error", err)
		}
	})
	var searches sync.WaitGroup
	for _, name := range a.Functions {
		searches.Go(func() { d.search(ctx, functionKey(name), providers.start) })
	}
	searches.Wait()
	providers.wait()
	return nil
}

// Tell gives an announcement to one member, and waits 10 s at most for it to
// be taken.
func (d *Discovery) Tell(ctx context.Context, id peer.ID, a Announcement) error {
	data, err := d.encode(a)
	if err != nil {
		return err
	}
	if id == d.host.ID() {
		d.deliver(heard{a, peer.AddrInfo{ID: id}})
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	return d.tell(ctx, id, data)
}

func (d *Discovery) tell(ctx context.Context, id peer.ID, data []byte) error {
	stream, err := d.host.NewStream(ctx, id, tellProtocol)
	if err != nil {
		return err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Reset() })()
	if err := wire.Write(stream, data); err != nil {
		return err
	}
	// The receiver closes the stream if it agrees, and resets it if not.
	if _, err := stream.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s refused the announcement: %w", id, err)
	}
	return nil
}

func (d *Discovery) serveTell(stream network.Stream) {
	h, err := d.readTold(stream)
	if err != nil {
		d.log.Debug("announcement refused", "peer", stream.Conn().RemotePeer(), "error", err)
		stream.Reset()
		return
	}
	d.deliver(h)
	stream.Close()
}

func (d *Discovery) readTold(stream network.Stream) (heard, error) {
	from := stream.Conn().RemotePeer()
	if !d.config.MaySubmit(from) {
		return heard{}, ErrMayNotSubmit
	}
	_ = stream.SetDeadline(time.Now().Add(searchTimeout))
	const framing = 8
	data, err := wire.Read[[]byte](bufio.NewReader(stream), maxAnnouncement+framing)
	if err != nil {
		return heard{}, err
	}
	return parseNotice(from, data)
}
