package discovery

import (
	"io"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/discovery/mdns"
)

// WatchLAN announces a host by mDNS on every interface, and reports the other
// Moyai peers that do so, whatever their network. Anyone on the LAN can forge
// a report: it is a hint where to dial, and no proof.
func WatchLAN(h host.Host, found func(peer.AddrInfo)) (io.Closer, error) {
	service := mdns.NewMdnsService(h, "_moyai._udp", lanListener(found))
	if err := service.Start(); err != nil {
		return nil, err
	}
	return service, nil
}

type lanListener func(peer.AddrInfo)

func (l lanListener) HandlePeerFound(info peer.AddrInfo) { l(info) }
