package discovery

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync"
	"time"

	"github.com/ipfs/go-cid"
	dht "github.com/libp2p/go-libp2p-kad-dht"
	pb "github.com/libp2p/go-libp2p-kad-dht/pb"
	"github.com/libp2p/go-libp2p-kad-dht/records"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/multiformats/go-multihash"
	"golang.org/x/sync/errgroup"
)

const (
	// Nothing withdraws a record from the DHT, so records are short-lived and renewed.
	recordLifetime = time.Hour
	renewEvery     = recordLifetime / 3
	// maxRecords bounds the adverts that are taken from one member between renewals.
	maxRecords = 10_000
	// retryEvery paces adverts that reached nobody.
	retryEvery = 5 * time.Second

	provideTimeout = time.Minute
	// searchTimeout cuts short a search that is stuck on crashed peers.
	searchTimeout = 10 * time.Second
	// moreHoldersWait is how long a search goes on after its first holder.
	moreHoldersWait = 200 * time.Millisecond
	maxProviders    = 500
	// maxParallel bounds the peers that one call talks to at once.
	maxParallel = 64
)

// key is a name in the DHT. It is a hash, since knowing a CID is enough to fetch it.
type key [sha256.Size]byte

func functionKey(name string) key { return sha256.Sum256([]byte("function\x00" + name)) }
func contentKey(c cid.Cid) key    { return sha256.Sum256([]byte("content\x00" + c.KeyString())) }

func (k key) cid() cid.Cid {
	return cid.NewCidV1(cid.Raw, append([]byte{multihash.SHA2_256, sha256.Size}, k[:]...))
}

// adverts holds the keys that this peer provides, and when each is next due.
type adverts struct {
	added chan struct{}
	mu    sync.Mutex
	due   map[key]time.Time
}

func newAdverts() adverts {
	return adverts{added: make(chan struct{}, 1), due: map[key]time.Time{}}
}

func (a *adverts) add(k key) {
	a.mu.Lock()
	a.due[k] = time.Time{}
	a.mu.Unlock()
	select {
	case a.added <- struct{}{}:
	default:
	}
}

func (a *adverts) remove(k key) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.due, k)
}

func (a *adverts) postpone(k key, by time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, provided := a.due[k]; provided {
		a.due[k] = time.Now().Add(by)
	}
}

func (a *adverts) ripe() []key {
	a.mu.Lock()
	defer a.mu.Unlock()
	var keys []key
	now := time.Now()
	for k, due := range a.due {
		if !due.After(now) {
			keys = append(keys, k)
		}
	}
	return keys
}

// quota counts each member's adverts, of which the DHT would keep any number.
type quota struct {
	mu    sync.Mutex
	since time.Time
	taken map[peer.ID]int
}

func (q *quota) enforce(_ context.Context, stream network.Stream, request *pb.Message) {
	if request.GetType() != pb.Message_ADD_PROVIDER {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.since) >= renewEvery {
		q.since, q.taken = time.Now(), map[peer.ID]int{}
	}
	from := stream.Conn().RemotePeer()
	if q.taken[from]++; q.taken[from] > maxRecords {
		request.Key = nil // a hook cannot refuse, but the DHT refuses this
	}
}

func (d *Discovery) startDHT() (err error) {
	// The automatic mode never serves on a LAN or behind a relay.
	mode := dht.ModeServer
	if d.config.Client {
		mode = dht.ModeClient
	}
	d.dht, err = dht.New(d.host, dht.Mode(mode), dht.ProtocolPrefix("/moyai"), dht.DisableValues(), dht.OnRequestHook(new(quota).enforce),
		dht.ProviderManagerOpts(records.ProvideValidity(recordLifetime), records.ProviderAddrTTL(recordLifetime)))
	if err != nil {
		return err
	}
	d.running.Go(d.advertise)
	return nil
}

func (d *Discovery) advertise() {
	// Each advert has its own goroutine, so that a new one is not held up by
	// another that waits on crashed peers.
	var sending errgroup.Group
	sending.SetLimit(8)
	defer func() { _ = sending.Wait() }()
	ticker := time.NewTicker(retryEvery)
	defer ticker.Stop()
	for {
		select {
		case <-d.ctx.Done():
			return
		case <-d.adverts.added:
		case <-ticker.C:
		}
		for _, k := range d.adverts.ripe() {
			d.adverts.postpone(k, renewEvery)
			sending.Go(func() error {
				ctx, cancel := context.WithTimeout(d.ctx, provideTimeout)
				defer cancel()
				// Even when it reaches nobody, Provide keeps a record here for searches to find.
				if err := d.dht.Provide(ctx, k.cid(), true); err != nil {
					d.adverts.postpone(k, 0)
				}
				return nil
			})
		}
	}
}

// awaitRoutes bridges the moment between a member's connecting and the DHT's
// taking it in, during which a search would end at once with nothing.
func (d *Discovery) awaitRoutes(ctx context.Context) {
	for wait := time.Millisecond; wait < 2*time.Second; wait *= 2 {
		if d.dht.RoutingTable().Size() > 0 || len(d.config.Connected()) == 0 {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// search calls found for each other peer that the DHT names for a key. The
// record may be stale.
func (d *Discovery) search(ctx context.Context, k key, found func(peer.ID)) {
	if d.dht == nil {
		return
	}
	d.awaitRoutes(ctx)
	for provider := range d.dht.FindProvidersAsync(ctx, k.cid(), maxProviders) {
		if provider.ID != d.host.ID() {
			d.host.Peerstore().AddAddrs(provider.ID, provider.Addrs, peerstore.TempAddrTTL)
			found(provider.ID)
		}
	}
}

// Provide advertises that this peer holds a file or folder, until [Discovery.Withdraw].
// It does not wait.
func (d *Discovery) Provide(c cid.Cid) { d.adverts.add(contentKey(c)) }

// Withdraw stops renewing an advert, which lapses within an hour.
func (d *Discovery) Withdraw(c cid.Cid) { d.adverts.remove(contentKey(c)) }

// FindHolders returns other peers that have advertised a file or folder. It
// returns soon after it finds one, and after 10 s at most.
func (d *Discovery) FindHolders(ctx context.Context, c cid.Cid) []peer.ID {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	var holders []peer.ID
	seen := map[peer.ID]bool{}
	d.search(ctx, contentKey(c), func(holder peer.ID) {
		if len(holders) == 0 {
			time.AfterFunc(moreHoldersWait, cancel)
		}
		if !seen[holder] {
			seen[holder] = true
			holders = append(holders, holder)
		}
	})
	return holders
}

// FindPeer asks the DHT for a peer's addresses, for 10 s at most.
func (d *Discovery) FindPeer(ctx context.Context, id peer.ID) (peer.AddrInfo, error) {
	if d.dht == nil {
		return peer.AddrInfo{}, errors.New("the DHT is off")
	}
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	return d.dht.FindPeer(ctx, id)
}
