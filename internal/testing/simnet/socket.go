package simnet

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	sim "github.com/marcopolo/simnet"
)

// socket applies a machine's firewall, cuts and partitions to its packets.
type socket struct {
	*sim.SimConn
	machine *Machine
}

func ipOf(addr net.Addr) netip.Addr { return addr.(*net.UDPAddr).AddrPort().Addr().Unmap() }

// endpoint gives an address the one spelling that the router knows.
func endpoint(ip netip.Addr) *net.UDPAddr { return &net.UDPAddr{IP: ip.AsSlice(), Port: port} }

func (m *Machine) plugIn(_ string, addr *net.UDPAddr) (net.PacketConn, error) {
	if ipOf(addr) != m.ip || addr.Port != port {
		return nil, fmt.Errorf("the simulated machine has only the address %s", endpoint(m.ip))
	}
	m.net.plugging.Lock()
	defer m.net.plugging.Unlock()
	return &socket{machine: m, SimConn: m.net.wires.NewEndpoint(endpoint(m.ip), sim.NodeBiDiLinkSettings{
		Uplink:   sim.LinkSettings{BitsPerSecond: m.link.Up},
		Downlink: sim.LinkSettings{BitsPerSecond: m.link.Down},
	})}, nil
}

func (s *socket) WriteTo(packet []byte, addr net.Addr) (int, error) {
	to := endpoint(ipOf(addr))
	switch wait, ok := s.machine.lets(len(packet), ipOf(addr)); {
	case !ok:
	case wait == 0:
		return s.SimConn.WriteTo(packet, to)
	default:
		queued := slices.Clone(packet)
		time.AfterFunc(wait, func() { _, _ = s.SimConn.WriteTo(queued, to) }) // lost if the socket has closed
	}
	return len(packet), nil
}

func (s *socket) ReadFrom(packet []byte) (int, net.Addr, error) {
	for {
		size, from, err := s.SimConn.ReadFrom(packet)
		if err != nil || s.machine.takes(size, ipOf(from)) {
			return size, from, err
		}
	}
}

// lets reports whether a packet gets out and has somewhere to go, and how long it queues between the sites.
func (m *Machine) lets(size int, ip netip.Addr) (wait time.Duration, ok bool) {
	m.net.mu.Lock()
	defer m.net.mu.Unlock()
	if m.cut {
		return 0, false
	}
	m.sent += int64(size)
	to := m.net.machines[ip]
	if to == nil || to.side != m.side || m.net.severed[[2]*Machine{m, to}] {
		return 0, false
	}
	if m.link.closed() {
		m.holes[ip] = time.Now().Add(holeLife)
	}
	if m.sharesSite(to) {
		return 0, true
	}
	return cross(size, &m.gateway.up, &to.gateway.down)
}

// takes reports whether a packet gets in.
func (m *Machine) takes(size int, ip netip.Addr) bool {
	m.net.mu.Lock()
	defer m.net.mu.Unlock()
	from := m.net.machines[ip]
	if m.cut {
		return false
	}
	if m.link.closed() && !m.sharesSite(from) {
		unpunchable := from.link.closed() && (m.link.Symmetric || from.link.Symmetric)
		if unpunchable || time.Now().After(m.holes[ip]) {
			return false
		}
	}
	m.received += int64(size)
	return true
}

func (m *Machine) sharesSite(other *Machine) bool {
	return m.link.Site != "" && m.link.Site == other.link.Site
}

func (n *Net) latency(packet *sim.Packet) time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	from, to := n.machines[ipOf(packet.From)], n.machines[ipOf(packet.To)]
	if from.sharesSite(to) {
		return siteLatency
	}
	return from.link.Latency + to.link.Latency
}
