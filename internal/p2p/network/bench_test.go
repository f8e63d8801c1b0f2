package network

import (
	"testing"

	"github.com/moyai-net/moyai/internal/home"
)

// BenchmarkVisit is what a command with no daemon pays to reach its network.
func BenchmarkVisit(b *testing.B) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	start := func(config Config) *Network {
		n, err := Start(b.Context(), config)
		check(err)
		return n
	}
	prepare := func() Config {
		folder, err := home.Open(b.TempDir())
		check(err)
		b.Cleanup(func() { folder.Close() })
		return Config{Home: folder, Listen: []string{loopbackTCP}}
	}
	daemon := start(prepare())
	defer daemon.Close()
	token, _, err := daemon.Invite("", 0, 0)
	check(err)
	config := prepare()
	config.Visitor = true
	guest := start(config)
	check(guest.Join(b.Context(), token))
	check(guest.Close())
	for b.Loop() {
		visitor := start(config)
		if <-visitor.Ready(); len(visitor.Connected()) != 1 {
			b.Fatal("ready, but not connected")
		}
		check(visitor.Close())
	}
}
