package network

import (
	"net"
	"os"
	"testing"

	p2p "github.com/libp2p/go-libp2p/core/network"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/moyai-net/moyai/internal/testing/simnet"
)

func TestStartRefusesBadSettings(t *testing.T) {
	l := onLoopback(t)
	taken := l.found("first").Host().Addrs()[0].String()
	for cause, spoil := range map[string]func(*Config){
		"cannot listen on " + taken:      func(c *Config) { c.Listen = []string{taken} },
		`cannot listen on "127.0.0.1:4"`: func(c *Config) { c.Listen = []string{"127.0.0.1:4"} },
		`"/ip4/127.0.0.1/udp/0": write`:  func(c *Config) { c.Listen = []string{"/ip4/127.0.0.1/udp/0"} },
		"where an IP address belongs":    func(c *Config) { c.Listen = []string{"/dns4/localhost/tcp/0"} },
		`cannot announce "/ip4/1"`:       func(c *Config) { c.Announce = []string{"/ip4/1"} },
		"cannot be printed":              func(c *Config) { c.Name = "red\x1b[31m" },
	} {
		config := l.prepare("second", simnet.Link{}).config
		spoil(&config)
		_, err := Start(t.Context(), config)
		l.refused(err, cause)
		if founded, _ := HasNetwork(config.Home.Dir()); founded {
			t.Errorf("a start that failed with %q founded a network", cause)
		}
	}
}

func TestPeerMovesIfItsPortIsTaken(t *testing.T) {
	l := onLoopback(t)
	peers := l.pool("founder", "mover")
	founder, mover := peers[0], peers[1]
	usual := mover.Host().Addrs()[0]
	mover.shut()
	kind, address, err := manet.DialArgs(usual)
	l.must(err)
	squatter, err := net.Listen(kind, address)
	l.must(err)
	defer squatter.Close()
	l.meshed(patience, mover.start(), founder)
	if ma.Contains(mover.Host().Addrs(), usual) {
		t.Errorf("the peer shares %s with another program", usual)
	}
}

func TestDamagedFiles(t *testing.T) {
	l := onLoopback(t)
	peers := l.pool("founder", "member")
	member := peers[1]
	damage := func(name string) {
		member.shut()
		l.must(os.WriteFile(member.config.Home.Path(name), []byte("\xff rubbish"), 0o600))
	}
	damage(addressesFile)
	l.meshed(patience, peers[0], member.start())

	damage(membershipFile)
	_, err := Start(t.Context(), member.config)
	l.refused(err, "is damaged")
	if kept, _ := os.ReadFile(member.config.Home.Path(membershipFile)); string(kept) != "\xff rubbish" {
		t.Error("the damaged membership was overwritten")
	}
}

func TestAWholeOfficeFitsBehindOneAddress(t *testing.T) {
	resources, err := newResourceManager()
	if err != nil {
		t.Fatal(err)
	}
	defer resources.Close()
	router := ma.StringCast("/ip4/192.0.2.1/tcp/4001")
	for desk := range 200 {
		conn, err := resources.OpenConnection(p2p.DirInbound, true, router)
		if err != nil {
			t.Fatalf("connection %d: %v", desk+1, err)
		}
		defer conn.Done()
	}
}
