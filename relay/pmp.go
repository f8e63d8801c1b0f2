package relay

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	natpmp "github.com/jackpal/go-nat-pmp"
	"github.com/libp2p/go-netroute"
	ma "github.com/multiformats/go-multiaddr"
)

// On Linux, libp2p's own NAT-PMP never finds the router: it asks for the route
// to 0.0.0.0, which its routing library refuses. Its UPnP works.
const (
	pmpTimeout = time.Second
	// A mapping lasts for pmpLease, and is asked for again every pmpEvery.
	pmpLease, pmpEvery = 5 * time.Minute, 2 * time.Minute
)

// keepMappedByPMP has the router forward the listening ports, for as long as the peer runs.
func (p *Paths) keepMappedByPMP() {
	for {
		select {
		case <-time.After(pmpEvery):
		case <-p.remap:
		case <-p.ctx.Done():
			return
		}
		mapped, err := mapByPMP(p.host.Network().ListenAddresses())
		if err != nil {
			p.log.Debug("no port mapping by NAT-PMP", "error", err)
		}
		p.mappedByPMP.Store(&mapped)
	}
}

// followLANs has the ports mapped at the start, and whenever the machine's IPv4
// addresses change. Having lost one, it may have left the router too.
func (p *Paths) followLANs(lans []netip.Prefix) {
	lans = slices.DeleteFunc(slices.Clone(lans), func(lan netip.Prefix) bool { return !lan.Addr().Is4() })
	if slices.Equal(lans, p.mappedOn) {
		return
	}
	if slices.ContainsFunc(p.mappedOn, func(lan netip.Prefix) bool { return !slices.Contains(lans, lan) }) {
		p.mappedByPMP.Store(nil)
	}
	p.mappedOn = lans
	select {
	case p.remap <- struct{}{}:
	default:
	}
}

func mapByPMP(listen []ma.Multiaddr) (mapped []ma.Multiaddr, err error) {
	routes, err := netroute.New()
	if err != nil {
		return nil, err
	}
	// Any distant address has the default route. Nothing is sent to it.
	_, gateway, _, err := routes.Route(net.IPv4(192, 0, 2, 1))
	if err != nil || !gateway.IsPrivate() {
		return nil, err
	}
	router := natpmp.NewClientWithTimeout(gateway, pmpTimeout)
	outside, err := router.GetExternalAddress()
	if err != nil {
		return nil, err
	}
	for _, addr := range listen {
		if ip := ipOf(addr); !ip.Is4() || ip.IsLoopback() {
			continue
		}
		transport := addr[1].Protocol().Name
		port, _ := strconv.Atoi(addr[1].Value()) // the host listens on it
		granted, err := router.AddPortMapping(transport, port, port, int(pmpLease.Seconds()))
		if err != nil {
			return mapped, err
		}
		outer := withIP(addr, netip.AddrFrom4(outside.ExternalIPAddress))
		outer[1] = ma.StringCast("/" + transport + "/" + strconv.Itoa(int(granted.MappedExternalPort)))[0]
		mapped = append(mapped, outer)
	}
	return mapped, nil
}
