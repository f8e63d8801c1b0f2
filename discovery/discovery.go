// Package discovery tells peers about each other's work: which functions they
// offer, which files they hold, and which jobs want workers. The DHT is the
// directory and gossip carries announcements, but peers that are already
// connected are asked directly, so that no job waits for either.
package discovery

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	dht "github.com/libp2p/go-libp2p-kad-dht"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
)

// Config connects discovery to a network.
type Config struct {
	// Host must keep non-members out: that is what sets one network's DHT and
	// gossip apart from another's.
	Host host.Host
	// Connected lists the other members that are connected now.
	Connected func() []peer.ID
	// MaySubmit reports whether a peer is a member whose jobs may be announced.
	MaySubmit func(peer.ID) bool
	// Client keeps no DHT records for others, for a peer that will soon exit.
	Client bool
	// NoGossip and NoDHT each turn one route off.
	NoGossip, NoDHT bool
	// Logger is nil for no logs.
	Logger *slog.Logger
}

// Discovery is one peer's part in the directory and in gossip. It is safe for
// concurrent use.
type Discovery struct {
	config Config
	host   host.Host
	log    *slog.Logger
	dht    *dht.IpfsDHT  // nil with NoDHT
	topic  *pubsub.Topic // nil with NoGossip

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	adverts adverts

	mu        sync.RWMutex
	offers    map[string][]byte
	listeners []func(peer.ID, Announcement)
}

// Start begins to serve. It does not wait for the network.
func Start(config Config) (*Discovery, error) {
	d := &Discovery{
		config:  config,
		host:    config.Host,
		log:     cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		adverts: newAdverts(),
		offers:  map[string][]byte{},
	}
	d.ctx, d.stop = context.WithCancel(context.Background())
	var err error
	if !config.NoDHT {
		err = d.startDHT()
	}
	if err == nil && !config.NoGossip {
		err = d.startGossip()
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	d.host.SetStreamHandler(functionsProtocol, d.functions().serve)
	d.host.SetStreamHandler(tellProtocol, d.serveTell)
	return d, nil
}

// Close stops serving. The host stays open.
func (d *Discovery) Close() error {
	d.host.RemoveStreamHandler(functionsProtocol)
	d.host.RemoveStreamHandler(tellProtocol)
	d.host.RemoveStreamHandler(objectsProtocol)
	d.stop()
	d.running.Wait()
	if d.dht == nil {
		return nil
	}
	return d.dht.Close()
}
