package blocks

import (
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func changed(data []byte, offsets ...int) []byte {
	data = slices.Clone(data)
	for _, offset := range offsets {
		data[offset]++
	}
	return data
}

// wantTravels fetches data, and checks how many of its bytes crossed the network besides its digests.
func wantTravels(t *testing.T, asker, holder testPeer, data []byte, want int64) {
	t.Helper()
	e, before := put(t, holder.store, data), asker.got(holder)
	asker.get(t, Want{Entry: e, From: asker.from(t, holder)})
	wantOnDisk(t, asker.store, e, data)
	if got := asker.got(holder) - before - int64(digestsLength(e.Size)); got != want {
		t.Errorf("%d bytes travelled, want %d", got, want)
	}
}

func (p *testPeer) restart(t *testing.T) {
	check(t, p.Close())
	p.Exchange = NewExchange(p.host, openStore(t, p.store.dir, 0), ExchangeOptions{})
	x := p.Exchange
	t.Cleanup(func() { x.Close() })
}

func TestOnlyNewLeavesTravel(t *testing.T) {
	base := noise(1, 4*mib+100)
	for name, c := range map[string]struct {
		data []byte
		want int64
	}{
		"changed in place":   {changed(base, mib+7, 3*mib), 2 * mib},
		"first leaf changed": {changed(base, 0), mib},
		"last leaf changed":  {changed(base, 4*mib), 100},
		"appended to":        {slices.Concat(base, noise(2, mib)), mib + 100},
		"cut short":          {base[:2*mib], 0},
		"leaves moved":       {slices.Concat(base[2*mib:4*mib], base[:mib], base[:mib]), 0},
		"unrelated":          {noise(2, 2*mib), 2 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			holder, asker := loopbackPeer(t), loopbackPeer(t)
			put(t, asker.store, base)
			wantTravels(t, asker, holder, c.data, c.want)
		})
	}
}

func TestLeavesOfFetchedFilesAreFoundAfterEvictionsAndACrash(t *testing.T) {
	holder, asker := loopbackPeer(t), loopbackPeer(t)
	first := noise(1, 3*mib)
	wantTravels(t, asker, holder, first, 3*mib)
	second := put(t, asker.store, changed(first, 0))
	wantTravels(t, asker, holder, noise(2, 2*mib), 2*mib)
	if asker.store.Evict(1); asker.store.Has(second) {
		t.Fatal("the second version was not evicted")
	}
	wantTravels(t, asker, holder, changed(first, mib), mib)
	asker.restart(t)
	wantTravels(t, asker, holder, changed(first, mib, 2*mib), mib)
}

func TestResumedFetchTakesStoredLeaves(t *testing.T) {
	holder, asker := loopbackPeer(t), loopbackPeer(t)
	data := noise(1, 4*mib)
	want := Want{Entry: put(t, holder.store, data), From: asker.from(t, holder)}
	asker.get(t, want)
	overwrite(t, storedPath(asker.store, want.Entry), 2*mib-2, "lost")
	put(t, asker.store, data[:2*mib])
	asker.restart(t)
	asker.get(t, want)
	wantOnDisk(t, asker.store, want.Entry, data)
	wantBetween(t, "bytes received", asker.got(holder), mib, mib)
}

func TestLeavesThatGoBadDuringAFetchComeFromTheHolder(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(t *testing.T, s *Store, path string)
		want  int64
	}{
		"rotten":    {func(t *testing.T, _ *Store, path string) { rot(t, path) }, 2 * mib},
		"truncated": {func(t *testing.T, _ *Store, path string) { check(t, os.Truncate(path, 50)) }, 3 * mib},
		"evicted":   {func(_ *testing.T, s *Store, _ string) { s.Evict(1) }, 3 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, sim *simulation) {
				holder, asker := sim.peer(uncapped), sim.peer(uncapped)
				base := put(t, asker.store, noise(1, 3*mib))
				for range maxCopies { // so that the fetch finds the leaves, and cannot copy them yet
					asker.copying <- struct{}{}
				}
				go func() {
					time.Sleep(time.Minute)
					wantBetween(t, "bytes received before the copying", asker.got(holder), mib, mib+3*32)
					c.spoil(t, asker.store, storedPath(asker.store, base))
					for range maxCopies {
						<-asker.copying
					}
				}()
				wantTravels(t, asker, holder, changed(noise(1, 3*mib), 0), c.want)
				synctest.Wait()
				if asker.store.Has(base) {
					t.Error("the store still trusts the spoilt file")
				}
			})
		})
	}
}

func TestLeafOfAnotherLengthIsNotTaken(t *testing.T) {
	holder, asker := loopbackPeer(t), loopbackPeer(t)
	base := put(t, asker.store, noise(1, mib+100))
	o, _ := asker.store.peek(base.CID)
	leaves, err := asker.store.readDigests(o)
	check(t, err)
	forged := Entry{CID: leaves.root(mib + 50), Size: mib + 50}
	_, err = holder.store.beginPartial(forged.CID, forged.Size, leaves)
	check(t, err)
	from := asker.from(t, holder)
	wantMissing(t, asker.fetchWants(t.Context(), asker.store.NewPin(), []Want{{Entry: forged, From: from}}, 0), errLacks, forged.CID)
	if _, state := asker.store.peek(base.CID); state != sound {
		t.Error("a peer's claim has cast doubt on a stored file")
	}
}

func TestLeafIndexKeepsTheFilesUsedLast(t *testing.T) {
	holder, asker := loopbackPeer(t), loopbackPeer(t)
	index := asker.store.leaves
	index.limit = 8
	for seed := range 7 {
		put(t, asker.store, noise(seed, mib+100))
		asker.store.indexLeaves(2 * mib)
		if index.count > index.limit || len(index.places) != index.count {
			t.Fatalf("%d leaves are counted, and %d listed", index.count, len(index.places))
		}
	}
	wantTravels(t, asker, holder, noise(6, mib+1), 1)
	wantTravels(t, asker, holder, noise(0, mib+1), mib+1)
}
