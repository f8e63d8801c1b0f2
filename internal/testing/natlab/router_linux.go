package natlab

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"sync"
)

// Kind says what a router does to traffic. Every kind drops connections from outside.
type Kind int

const (
	// Cone is an ordinary home NAT, which keeps port numbers where it can.
	Cone Kind = iota
	// Symmetric is a NAT that picks a new port for each destination, so no hole can be punched.
	Symmetric
	// NoUDP is a cone NAT that passes only TCP.
	NoUDP
	// Firewall translates nothing. It suits the Campus and IPv6 backbones.
	Firewall
)

// Router is a host with a LAN behind it. Its counters and limits are those of its uplink.
type Router struct {
	*Host
	lan netip.Prefix
}

// Router adds a router to the backbone.
func (l *Lab) Router(kind Kind) *Router {
	l.t.Helper()
	r := &Router{Host: l.newHost(true)}
	r.lan = l.backbone.lan(r.plugIntoBackbone())
	r.ns.ip("link add name lan up type bridge mcast_snooping 0\naddress add %s dev lan", nth(r.lan, 1))
	// The input chain matters too: a packet that the router itself took in would
	// occupy the port that a punch from inside needs.
	r.ns.nft(`table inet router {
		chain forward { type filter hook forward priority 0; ct status dnat accept; iifname "wan" ct state new drop; }
		chain input   { type filter hook input   priority 0; iifname "wan" ct state new drop; }
		chain inward  { type nat hook prerouting  priority dstnat; }
		chain outward { type nat hook postrouting priority srcnat; }
	}`)
	switch kind {
	case Cone:
		r.ns.nft(`add rule inet router outward oifname "wan" masquerade`)
	case Symmetric:
		r.ns.nft(`add rule inet router outward oifname "wan" masquerade random`)
	case NoUDP:
		r.ns.nft(`add rule inet router outward oifname "wan" masquerade
			add rule inet router forward oifname "wan" meta l4proto udp drop`)
	case Firewall:
		l.core.ip("route add %s via %s", r.lan, r.Addr)
	}
	return r
}

// Behind adds a machine to the router's LAN.
func (r *Router) Behind() *Host {
	r.lab.t.Helper()
	h := r.lab.newHost(false)
	h.MoveTo(r)
	return h
}

// Renumber gives a NAT a new public address, as providers do. Its LAN notices nothing.
func (r *Router) Renumber() {
	r.plugIntoBackbone()
}

// ServePortMapping makes the router open ports on request, by NAT-PMP (RFC 6886).
func (r *Router) ServePortMapping() {
	const port = 5351
	var socket *net.UDPConn
	if err := r.ns.inside(func() (err error) {
		socket, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(nth(r.lan, 1).Addr(), port)))
		return err
	}); err != nil {
		r.lab.t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		request := make([]byte, 12)
		for {
			_, client, err := socket.ReadFromUDPAddrPort(request)
			if err != nil {
				return
			}
			_, _ = socket.WriteToUDPAddrPort(r.answerMapping(request, client.Addr()), client) // the client asks again
		}
	})
	r.lab.t.Cleanup(func() {
		socket.Close()
		serving.Wait()
	})
}

func (r *Router) answerMapping(request []byte, client netip.Addr) []byte {
	const askAddress, mapUDP, answered = 0, 1, 128
	operation := request[1]
	header := []byte{0, answered + operation, 0, 0, 0, 0, 0, 0} // version, operation, success, uptime
	if operation == askAddress {
		return append(header, r.Addr.AsSlice()...)
	}
	transport := "tcp"
	if operation == mapUDP {
		transport = "udp"
	}
	inner, outer := binary.BigEndian.Uint16(request[4:]), binary.BigEndian.Uint16(request[6:])
	rule := fmt.Sprintf(`add rule inet router inward iifname "wan" %s dport %d dnat ip to %s:%d`, transport, outer, client, inner)
	if _, err := r.ns.run(rule, "nft", "-f", "-"); err != nil {
		r.lab.t.Error(err)
	}
	return append(header, request[4:]...) // the ports and the lifetime, as asked for
}
