package network

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"

	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

// A lasting port lies below the range from which systems number outgoing
// connections, so that none of those takes it while the peer is off.
const (
	lowestPort  = 20000
	highestPort = 32767
	portTries   = 32
)

func parseAddrs(purpose string, texts []string) ([]ma.Multiaddr, error) {
	var addrs []ma.Multiaddr
	for _, text := range texts {
		addr, err := ma.NewMultiaddr(text)
		if err != nil || !hasTransport(addr) {
			return nil, fmt.Errorf("cannot %s %q: write an address such as /ip4/192.0.2.1/tcp/4001 or /ip4/192.0.2.1/udp/4001/quic-v1",
				purpose, text)
		}
		if !ma.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs, nil
}

// hasTransport reports whether an address is a host with a TCP or a QUIC port.
func hasTransport(addr ma.Multiaddr) bool {
	hosts := []int{ma.P_IP4, ma.P_IP6, ma.P_DNS, ma.P_DNS4, ma.P_DNS6}
	tcp := len(addr) == 2 && addr[1].Code() == ma.P_TCP
	quic := len(addr) == 3 && addr[1].Code() == ma.P_UDP && addr[2].Code() == ma.P_QUIC_V1
	return (tcp || quic) && slices.Contains(hosts, addr[0].Code())
}

func (c Config) listenAddrs() ([]ma.Multiaddr, error) {
	listen := c.Listen
	if len(listen) == 0 && c.Transports != nil {
		return nil, errors.New("injected transports need an address to listen on")
	} else if len(listen) == 0 {
		listen = []string{"/ip4/0.0.0.0/tcp/0", "/ip4/0.0.0.0/udp/0/quic-v1", "/ip6/::/tcp/0", "/ip6/::/udp/0/quic-v1"}
	}
	return parseAddrs("listen on", listen)
}

func (n *Network) listen(addrs []ma.Multiaddr) error {
	if n.borrows() {
		return nil
	}
	// By default IPv6 is a bonus, since many machines have none.
	optional := func(addr ma.Multiaddr) bool { return len(n.config.Listen) == 0 && addr[0].Code() == ma.P_IP6 }
	port := 0
	if n.config.Transports == nil {
		var err error
		if port, err = n.choosePort(slices.DeleteFunc(slices.Clone(addrs), optional)); err != nil {
			return err
		}
	}
	for _, addr := range addrs {
		if err := n.open.Network().Listen(withPort(addr, port)); err != nil && !optional(addr) {
			return listenError(addr, err)
		}
	}
	return nil
}

func listenError(addr ma.Multiaddr, cause error) error {
	return fmt.Errorf("cannot listen on %s: %w; choose another address with --listen", addr, cause)
}

func portIsOpenChoice(addr ma.Multiaddr) bool { return addr[1].Value() == "0" }

// withPort fills in the port of an address that leaves it open.
func withPort(addr ma.Multiaddr, port int) ma.Multiaddr {
	if !portIsOpenChoice(addr) {
		return addr
	}
	filled := ma.StringCast("/" + addr[1].Protocol().Name + "/" + strconv.Itoa(port))
	return slices.Concat(addr[:1], filled, addr[2:])
}

// choosePort checks that the addresses are free, and returns the port for
// those that leave it open: the last run's, unless that is taken.
func (n *Network) choosePort(addrs []ma.Multiaddr) (int, error) {
	for _, addr := range addrs {
		if err := checkFree(addr); err != nil {
			return 0, listenError(addr, err)
		}
	}
	addrs = ma.FilterAddrs(addrs, portIsOpenChoice)
	if n.config.Private || len(addrs) == 0 {
		return 0, nil
	}
	last := n.store.port()
	for try, port := 0, last; try < portTries; try, port = try+1, lowestPort+rand.IntN(highestPort-lowestPort+1) {
		taken := func(addr ma.Multiaddr) bool { return checkFree(withPort(addr, port)) != nil }
		if port == 0 || slices.ContainsFunc(addrs, taken) {
			continue
		}
		if last != 0 && port != last {
			n.log.Warn("the usual port is taken, so the peer moves", "from", last, "to", port)
		}
		n.store.setPort(port)
		return port, nil
	}
	return 0, fmt.Errorf("found no free port from %d to %d: name one with --listen", lowestPort, highestPort)
}

// checkFree binds an address for a moment. libp2p shares TCP ports, so it
// would not notice another peer on the same one.
func checkFree(addr ma.Multiaddr) error {
	kind, address, err := manet.DialArgs(addr[:2])
	if err != nil {
		return err
	}
	if !manet.IsThinWaist(addr) {
		return errors.New("it has a name where an IP address belongs")
	}
	if strings.HasPrefix(kind, "tcp") {
		listener, err := net.Listen(kind, address)
		if err != nil {
			return err
		}
		return listener.Close()
	}
	socket, err := net.ListenPacket(kind, address)
	if err != nil {
		return err
	}
	return socket.Close()
}
