package relay

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	circuit "github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	ma "github.com/multiformats/go-multiaddr"
	"golang.org/x/time/rate"
)

const (
	maxReservations = 2048
	maxCircuits     = 1024 // for each peer; a coordinator has one for each executor
	minBuffer       = 4 << 10
	maxBuffer       = 64 << 10

	// A reservation ends with its connection. It is given no real expiry, since
	// the client would compare that with its own wall clock.
	reservationLife = 100 * 365 * 24 * time.Hour

	// A guest is a non-member, who gets just enough of a circuit to join.
	guestsPerSecond = 4
	guestBurst      = 32
	guestRate       = 256 << 10 // bytes a second, for all guests together
	guestBytes      = 4 << 20
	guestStay       = time.Minute
	// proofWait is how long a member's proof may trail its first request.
	proofWait = 2 * time.Second

	clientTag = "relay-client"
)

var errGuestLimit = errors.New("a non-member has used up its circuit")

// service relays for members. It runs on every lasting peer, so that a peer is
// of use from the moment that somebody can dial it.
type service struct {
	paths                  *Paths
	relay                  *circuit.Relay
	guests, guestBandwidth *rate.Limiter
	relayed                atomic.Int64
}

func startService(p *Paths) (*service, error) {
	buffer := maxBuffer
	if p.config.Upload != nil {
		// Small messages should not queue behind more than a tenth of a second.
		buffer = int(min(max(p.config.Upload.Limit()/10, minBuffer), maxBuffer))
	}
	s := &service{
		paths:          p,
		guests:         rate.NewLimiter(guestsPerSecond, guestBurst),
		guestBandwidth: rate.NewLimiter(guestRate, maxBuffer),
	}
	var err error
	// With any Limit, the DHT and pubsub would shun relayed connections.
	s.relay, err = circuit.New(meteredHost{p.host, s}, circuit.WithACL(s), circuit.WithResources(circuit.Resources{
		ReservationTTL:        reservationLife,
		MaxReservations:       maxReservations,
		MaxReservationsPerIP:  maxReservations,
		MaxReservationsPerASN: maxReservations,
		MaxCircuits:           maxCircuits,
		BufferSize:            buffer,
	}))
	return s, err
}

// admit waits briefly for a member's proof, and keeps its connection from being trimmed.
func (s *service) admit(id peer.ID) bool {
	p := s.paths
	ctx, cancel := context.WithTimeout(p.ctx, proofWait)
	defer cancel()
	if !p.isMember(id) {
		p.await(ctx, func() bool { return p.known[id] != nil && len(p.known[id].conns) > 0 })
	}
	if !p.isMember(id) {
		return false
	}
	p.host.ConnManager().Protect(id, clientTag)
	return true
}

// AllowReserve admits members only, so every circuit ends at one.
func (s *service) AllowReserve(id peer.ID, _ ma.Multiaddr) bool {
	return s.admit(id)
}

// AllowConnect admits members, and the guests that [meteredHost] has let in.
func (s *service) AllowConnect(from peer.ID, _ ma.Multiaddr, _ peer.ID) bool {
	return !s.paths.isMember(from) || s.admit(from)
}

// meteredHost meters the stream from a circuit's dialler, which carries both directions.
// It rations guests before they have asked for anything, since each stream holds a timer.
type meteredHost struct {
	host.Host
	service *service
}

func (h meteredHost) SetStreamHandler(id protocol.ID, handler network.StreamHandler) {
	h.Host.SetStreamHandler(id, func(s network.Stream) {
		if from := s.Conn().RemotePeer(); !h.service.paths.isMember(from) {
			if !h.service.guests.Allow() && !h.service.admit(from) {
				_ = s.Reset()
				return
			}
			time.AfterFunc(guestStay, func() {
				if !h.service.paths.isMember(from) {
					_ = s.Reset()
				}
			})
		}
		handler(&meteredStream{Stream: s, service: h.service})
	})
}

type meteredStream struct {
	network.Stream
	service *service
	asGuest atomic.Int64
}

func (s *meteredStream) Read(buf []byte) (int, error) {
	n, err := s.Stream.Read(buf)
	if refusal := s.pay(n); refusal != nil {
		return 0, refusal
	}
	return n, err
}

func (s *meteredStream) Write(buf []byte) (int, error) {
	if err := s.pay(len(buf)); err != nil {
		return 0, err
	}
	return s.Stream.Write(buf)
}

func (s *meteredStream) pay(bytes int) error {
	ctx := s.service.paths.ctx
	if !s.service.paths.isMember(s.Conn().RemotePeer()) {
		if s.asGuest.Add(int64(bytes)) > guestBytes {
			return errGuestLimit
		}
		if err := s.service.guestBandwidth.WaitN(ctx, bytes); err != nil {
			return err
		}
	}
	s.service.relayed.Add(int64(bytes))
	for upload := s.service.paths.config.Upload; upload != nil && bytes > 0; bytes -= upload.Burst() {
		if err := upload.WaitN(ctx, min(bytes, upload.Burst())); err != nil {
			return err
		}
	}
	return nil
}
