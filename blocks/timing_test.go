package blocks

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

func TestCapsHoldOverAllPeers(t *testing.T) {
	const rate = 10_000
	simulate(t, func(t *testing.T, sim *simulation) {
		capped := sim.peer(ExchangeOptions{Upload: NewCap(rate), Download: NewCap(2 * rate)})
		own := put(t, capped.store, noise(9, 10*rate))
		var wants []Want
		var uploads sync.WaitGroup
		start := time.Now()
		for i := range 2 {
			other := sim.peer(uncapped)
			wants = append(wants, Want{Entry: put(t, other.store, noise(i, 10*rate)), From: capped.from(t, other)})
			uploads.Go(func() { other.get(t, Want{Entry: own, From: []peer.ID{capped.id}}) })
		}
		wantBetween(t, "downloads", capped.get(t, wants...), 9800*time.Millisecond, 10500*time.Millisecond)
		uploads.Wait()
		wantBetween(t, "uploads", time.Since(start), 19800*time.Millisecond, 20500*time.Millisecond)
	})
}

func TestHoldersShareATransfer(t *testing.T) {
	simulate(t, func(t *testing.T, sim *simulation) {
		a, b, asker := sim.peer(ExchangeOptions{Upload: NewCap(mib)}), sim.peer(ExchangeOptions{Upload: NewCap(mib)}), sim.peer(uncapped)
		data := noise(1, 4*mib)
		put(t, a.store, data)
		took := asker.get(t, Want{Entry: put(t, b.store, data), From: asker.from(t, a, b)})
		wantBetween(t, "time", took, 1800*time.Millisecond, 2400*time.Millisecond)
		wantBetween(t, "bytes", asker.got(a)+asker.got(b), 4*mib, 4*mib+128)
	})
}

func TestPeersServeWhatTheyAreStillFetching(t *testing.T) {
	simulate(t, func(t *testing.T, sim *simulation) {
		// Each leaf takes longer than a holder may stay silent.
		origin, middle, last := sim.peer(ExchangeOptions{Upload: NewCap(mib / 20)}), sim.peer(ExchangeOptions{Upload: NewCap(mib / 10)}), sim.peer(uncapped)
		e := put(t, origin.store, noise(1, 2*mib))
		first := Want{Entry: e, From: middle.from(t, origin)}
		var late sync.WaitGroup
		late.Go(func() {
			time.Sleep(time.Second)
			middle.get(t, first)
		})
		took := last.get(t, Want{Entry: e, From: last.from(t, middle), Fallback: last.from(t, origin)})
		late.Wait()
		wantBetween(t, "time, where one after the other takes 61 s", took, 50*time.Second, 53*time.Second)
		wantBetween(t, "bytes from the origin", last.got(origin), 0, 0)
	})
}

func TestPeersThatWaitForEachOtherFallBack(t *testing.T) {
	simulate(t, func(t *testing.T, sim *simulation) {
		origin, a, b := sim.peer(uncapped), sim.peer(uncapped), sim.peer(uncapped)
		e := put(t, origin.store, []byte("x"))
		wantOfB := Want{Entry: e, From: b.from(t, a), Fallback: b.from(t, origin)}
		var other sync.WaitGroup
		other.Go(func() { b.get(t, wantOfB) })
		wantBetween(t, "time", a.get(t, Want{Entry: e, From: a.from(t, b), Fallback: a.from(t, origin)}), 0, 18*time.Second)
		other.Wait()
	})
}

func TestUselessHolderIsGivenUpWithinSeconds(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*simulation, testPeer)
		limit time.Duration
	}{
		"shut down":  {func(_ *simulation, p testPeer) { p.host.Close() }, 7 * time.Second},
		"powerless":  {func(sim *simulation, p testPeer) { sim.silence(p) }, 11 * time.Second},
		"hung":       {func(_ *simulation, p testPeer) { p.misbehave(func(ask, network.Stream) error { return nil }) }, 11 * time.Second},
		"resetting":  {func(_ *simulation, p testPeer) { p.misbehave(func(ask, network.Stream) error { return errClosed }) }, time.Second},
		"without it": {func(*simulation, testPeer) {}, 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, sim *simulation) {
				useless, good, asker := sim.peer(uncapped), sim.peer(uncapped), sim.peer(uncapped)
				want := Want{Entry: put(t, good.store, []byte("x")), From: asker.from(t, useless), Fallback: asker.from(t, good)}
				c.spoil(sim, useless)
				wantBetween(t, "time", asker.get(t, want), 0, c.limit)
			})
		})
	}
}

func TestHolderThatOnlyPromisesIsGivenUp(t *testing.T) {
	simulate(t, func(t *testing.T, sim *simulation) {
		holder, asker := sim.peer(uncapped), sim.peer(uncapped)
		holder.misbehave(func(_ ask, stream network.Stream) error {
			for wire.Write(stream, answer{Verdict: verdictWait}) == nil && sleep(t.Context(), 5*time.Second) == nil {
				continue
			}
			return errClosed
		})
		err := asker.Fetch(t.Context(), asker.store.NewPin(), Want{Entry: tinyFile, From: asker.from(t, holder)})
		wantMissing(t, err, errStarved, tinyFile.CID)
	})
}

func TestIdleHolderRelievesOneThatStalls(t *testing.T) {
	simulate(t, func(t *testing.T, sim *simulation) {
		stalling, good, asker := sim.peer(ExchangeOptions{Upload: NewCap(1000)}), sim.peer(uncapped), sim.peer(uncapped)
		data := noise(1, 2*mib+1000)
		put(t, stalling.store, data)
		wantBetween(t, "time", asker.get(t, Want{Entry: put(t, good.store, data), From: asker.from(t, stalling, good)}), 0, 5*time.Second)
	})
}

func TestPeersWithoutTheContentCostLittleTime(t *testing.T) {
	simulate(t, func(t *testing.T, sim *simulation) {
		asker := sim.peer(uncapped)
		var from []peer.ID
		for range 6 {
			from = append(from, asker.from(t, sim.peer(uncapped))...)
		}
		start := time.Now()
		_, err := asker.FetchCID(t.Context(), asker.store.NewPin(), tinyFile.CID, from)
		wantMissing(t, err, errLacks, tinyFile.CID)
		wantBetween(t, "by CID", time.Since(start), 0, time.Second)
		wantMissing(t, asker.Fetch(t.Context(), asker.store.NewPin(), Want{Entry: tinyFile, From: from}), errLacks, tinyFile.CID)
		wantBetween(t, "both", time.Since(start), 2*time.Second, 4*time.Second)
	})
}

func TestSlowHolderIsKept(t *testing.T) {
	t.Run("capped", func(t *testing.T) {
		simulate(t, func(t *testing.T, sim *simulation) {
			holder, asker := sim.peer(ExchangeOptions{Upload: NewCap(100)}), sim.peer(uncapped)
			took := asker.get(t, Want{Entry: put(t, holder.store, noise(1, 10_000)), From: asker.from(t, holder)})
			wantBetween(t, "time", took, 98*time.Second, 101*time.Second)
		})
	})
	// A relayed connection delivers whole frames only, as one over TCP does.
	t.Run("through a relay of 40 kbit/s", func(t *testing.T) {
		simulate(t, func(t *testing.T, sim *simulation) {
			relay, holder, asker := sim.peer(uncapped), sim.peer(uncapped), sim.peer(uncapped)
			sim.separate(asker, holder)
			relay.host = slowHost{relay.host, func(bytes int) error { return sleep(t.Context(), time.Duration(bytes)*time.Second/5000) }}
			relay.startRelay(t, asker, holder)
			took := asker.get(t, Want{Entry: put(t, holder.store, noise(1, 150_000)), From: []peer.ID{holder.id}})
			wantBetween(t, "time", took, 30*time.Second, 60*time.Second)
		})
	})
}

func TestCancelledFetchHandsItsTransferOn(t *testing.T) {
	simulate(t, func(t *testing.T, sim *simulation) {
		holder, asker := sim.peer(ExchangeOptions{Upload: NewCap(mib)}), sim.peer(uncapped)
		want := Want{Entry: put(t, holder.store, noise(1, 2*mib)), From: asker.from(t, holder)}
		ctx, cancel := context.WithTimeout(t.Context(), 1200*time.Millisecond)
		defer cancel()
		cancelled := make(chan error)
		go func() { cancelled <- asker.Fetch(ctx, asker.store.NewPin(), want) }()
		time.Sleep(time.Second)
		asker.get(t, want)
		wantError(t, <-cancelled, context.DeadlineExceeded)
		wantBetween(t, "bytes", asker.got(holder), 2*mib, 2*mib+mib/2)
	})
}

func TestTransferMovesToADirectConnection(t *testing.T) {
	simulate(t, func(t *testing.T, sim *simulation) {
		relay, holder, asker := sim.peerOn(2_000_000, uncapped), sim.peer(uncapped), sim.peer(uncapped)
		relay.startRelay(t, asker, holder)
		punch := time.AfterFunc(time.Second, func() {
			if err := holder.host.Connect(network.WithForceDirectDial(t.Context(), "punch"), infoOf(asker.host)); err != nil {
				t.Error(err)
			}
		})
		defer punch.Stop()
		took := asker.get(t, Want{Entry: put(t, holder.store, noise(1, 3*mib)), From: []peer.ID{holder.id}})
		wantBetween(t, "time, where the relay takes 13 s", took, time.Second, 7*time.Second)
		wantBetween(t, "bytes", asker.got(holder), 3*mib, 3*mib+96)
	})
}

func TestTransferOutlivesItsRelay(t *testing.T) {
	for name, kill := range map[string]func(*simulation, testPeer){
		"shut down": func(_ *simulation, p testPeer) { p.host.Close() },
		"powerless": (*simulation).silence,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, sim *simulation) {
				first, second, holder, asker := sim.peer(uncapped), sim.peer(uncapped), sim.peer(ExchangeOptions{Upload: NewCap(mib / 4)}), sim.peer(uncapped)
				sim.separate(asker, holder)
				first.startRelay(t, asker, holder)
				want := Want{Entry: put(t, holder.store, noise(1, mib+mib/4)), From: []peer.ID{holder.id}}
				var fetching sync.WaitGroup
				defer fetching.Wait()
				fetching.Go(func() { asker.get(t, want) })
				time.Sleep(4300 * time.Millisecond)
				kill(sim, first)
				time.Sleep(12 * time.Second)
				second.startRelay(t, asker, holder)
				fetching.Wait()
				wantBetween(t, "bytes", asker.got(holder), want.Entry.Size, mib+mib/2)
			})
		})
	}
}

func TestHolderThatMovedIsReachedOverItsNewConnection(t *testing.T) {
	simulate(t, func(t *testing.T, sim *simulation) {
		holder, asker := sim.peer(uncapped), sim.peer(uncapped)
		asker.get(t, Want{Entry: put(t, holder.store, []byte("x")), From: asker.from(t, holder)})
		sim.silence(holder)
		time.Sleep(8 * time.Second)
		moved := sim.peerOn(1e9, uncapped, holder.twin())
		moved.from(t, asker)
		asker.get(t, Want{Entry: put(t, moved.store, []byte("y")), From: []peer.ID{holder.id}})
	})
}

func TestUnusedStreamIsClosed(t *testing.T) {
	simulate(t, func(t *testing.T, sim *simulation) {
		holder, asker := sim.peer(uncapped), sim.peer(uncapped)
		asker.get(t, Want{Entry: put(t, holder.store, []byte("x")), From: asker.from(t, holder)})
		time.Sleep(idleTime)
		if streams := asker.host.Network().ConnsToPeer(holder.id)[0].GetStreams(); len(streams) != 0 {
			t.Fatalf("%d streams are open", len(streams))
		}
		asker.get(t, Want{Entry: put(t, holder.store, []byte("y")), From: asker.from(t, holder)})
	})
}
