package node

// WithRoutes returns the config with one or both ways of finding workers turned off.
func (c Config) WithRoutes(gossip, dht bool) Config {
	c.noGossip, c.noDHT = !gossip, !dht
	return c
}

// Reserved returns what counts against MaxDisk beside the stored blocks.
func (n *Node) Reserved() int64 { return n.store.Usage().Reserved }

func (n *Node) Pinned() int64 { return n.store.Usage().Pinned }

// Stored includes the cache.
func (n *Node) Stored() int64 { return n.store.Usage().Bytes }
