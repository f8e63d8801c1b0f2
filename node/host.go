package node

import (
	"errors"
	"fmt"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/moyai-net/moyai/internal/p2p/network"
)

// hostKey returns the key of [Config.Host], if there is one that a node can run on.
func (c *Config) hostKey() (crypto.PrivKey, error) {
	if c.Host == nil {
		return nil, nil
	}
	if len(c.Listen) > 0 || len(c.Transports) > 0 {
		return nil, errors.New("a given host has its own addresses and transports: leave Config.Listen and Config.Transports empty")
	}
	key := c.Host.Peerstore().PrivKey(c.Host.ID())
	if key == nil {
		return nil, errors.New("the host's peerstore lacks its private key, with which a member signs")
	}
	if key.Type() != crypto.Ed25519 {
		return nil, fmt.Errorf("the host's key is %s, and a member's must be Ed25519: build it with a key from crypto.GenerateEd25519Key", key.Type())
	}
	return key, network.MayBorrow(c.Host, !c.Visitor && (c.Public || len(c.Announce) > 0))
}
