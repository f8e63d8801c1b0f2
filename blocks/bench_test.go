package blocks

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"sync"
	"testing"
	"time"
)

func putNoise(b *testing.B, s *Store, size int64) Entry {
	e, err := s.Put(b.Context(), s.NewPin(), noiseStream(0, size))
	check(b, err)
	return e
}

func forget(s *Store, e Entry) {
	o, _ := s.peek(e.CID)
	s.discard(o)
}

// copyOverTCP copies a file over loopback, with no encryption and no hashing.
func copyOverTCP(b *testing.B, from, to string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(b, err)
	defer listener.Close()
	sender, err := net.Dial("tcp", listener.Addr().String())
	check(b, err)
	receiver, err := listener.Accept()
	check(b, err)
	defer receiver.Close()
	source, err := os.Open(from)
	check(b, err)
	defer source.Close()
	target, err := os.Create(to)
	check(b, err)
	sent := make(chan error)
	go func() {
		_, err := io.Copy(sender, source)
		sent <- errors.Join(err, sender.Close())
	}()
	_, err = io.Copy(target, receiver)
	check(b, errors.Join(err, <-sent, target.Close()))
}

// BenchmarkTransfer fetches a file from disk to disk, beside a plain TCP copy.
func BenchmarkTransfer(b *testing.B) {
	const size = 256 * mib
	holder, asker := loopbackPeer(b), loopbackPeer(b)
	want := Want{Entry: putNoise(b, holder.store, size), From: asker.from(b, holder)}
	copied := filepath.Join(b.TempDir(), "copy")
	var fetching, copying time.Duration
	for b.Loop() {
		fetching += asker.get(b, want)
		forget(asker.store, want.Entry)
		start := time.Now()
		copyOverTCP(b, storedPath(holder.store, want.Entry), copied)
		copying += time.Since(start)
		check(b, os.Remove(copied))
	}
	moved := float64(b.N) * size / mib
	b.ReportMetric(moved/fetching.Seconds(), "MiB/s")
	b.ReportMetric(moved/copying.Seconds(), "tcp-MiB/s")
	b.ReportMetric(fetching.Seconds()/copying.Seconds(), "x-tcp-time")
}

// peakHeap returns the most that the heap held while work ran, in MiB.
func peakHeap(work func()) float64 {
	runtime.GC()
	runtime.GC() // pools take two collections to empty
	var peak uint64
	var sampling sync.WaitGroup
	done := make(chan struct{})
	sampling.Go(func() {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for tick := time.Tick(time.Millisecond); ; {
			metrics.Read(sample)
			peak = max(peak, sample[0].Value.Uint64())
			select {
			case <-tick:
			case <-done:
				return
			}
		}
	})
	work()
	close(done)
	sampling.Wait()
	return float64(peak) / mib
}

// BenchmarkMemory stores, fetches and exports a file, and one 16 times as large.
func BenchmarkMemory(b *testing.B) {
	holder, asker := loopbackPeer(b), loopbackPeer(b)
	from, dir := asker.from(b, holder), b.TempDir()
	peakFor := func(size int64) float64 {
		return peakHeap(func() {
			e := putNoise(b, holder.store, size)
			asker.get(b, Want{Entry: e, From: from})
			forget(holder.store, e)
			check(b, asker.store.Export(b.Context(), dir, at("f", e)))
			forget(asker.store, e)
			check(b, os.Remove(filepath.Join(dir, "f")))
		})
	}
	var small, large float64
	for b.Loop() {
		small, large = max(small, peakFor(64*mib)), max(large, peakFor(1024*mib))
	}
	b.ReportMetric(small, "heap-MiB/64MiB")
	b.ReportMetric(large, "heap-MiB/1GiB")
	b.ReportMetric(large/small, "x-growth")
}

// BenchmarkTinyFile times each thing that a task does with a file, beside writing one.
func BenchmarkTinyFile(b *testing.B) {
	holder, asker := loopbackPeer(b), loopbackPeer(b)
	from, pin, dir := asker.from(b, holder), holder.store.NewPin(), b.TempDir()
	spent := map[string]time.Duration{}
	timed := func(name string, work func() error) {
		start := time.Now()
		check(b, work())
		spent[name] += time.Since(start)
	}
	for i := 0; b.Loop(); i++ {
		name := fmt.Sprint(i)
		var e Entry
		timed("write", func() error { return os.WriteFile(filepath.Join(dir, name), []byte(name), 0o644) })
		timed("adopt", func() (err error) {
			e, _, err = holder.store.Adopt(b.Context(), pin, dir, name)
			return err
		})
		timed("fetch", func() error { return asker.Fetch(b.Context(), asker.store.NewPin(), Want{Entry: e, From: from}) })
		timed("stage", func() error {
			_, err := asker.store.Stage(b.Context(), dir, []Entry{at("s"+name, e)}, StageOptions{})
			return err
		})
		timed("export", func() error { return asker.store.Export(b.Context(), dir, at("e"+name, e)) })
	}
	for name, total := range spent {
		b.ReportMetric(float64(total.Microseconds())/float64(b.N), name+"-µs")
	}
}

func BenchmarkOpen(b *testing.B) {
	for _, files := range []int{0, 10_000} {
		b.Run(fmt.Sprint(files, "-files"), func(b *testing.B) {
			s := newStore(b)
			for i := range files {
				put(b, s, noise(i, 20))
			}
			check(b, s.Close())
			for b.Loop() {
				openStore(b, s.dir, 0)
			}
		})
	}
}
