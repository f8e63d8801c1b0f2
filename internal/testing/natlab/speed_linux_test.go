package natlab_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/moyai-net/moyai/internal/testing/natlab"
)

// sequence runs two steps whose input, intermediate and output are equally large.
type sequence struct {
	b        *testing.B
	lab      *natlab.Lab
	me, x, y *natlab.Peer
}

// Each step adds one to every byte, so that no two of the files are the same.
func addOne(in, out string, where *natlab.Peer) step {
	run := `LC_ALL=C tr '\000-\377' '\001-\377\000' < ` + in + " > " + out
	return step{Name: out, Run: run, In: []string{in}, Out: []string{out}, Where: on(where)}
}

func (s sequence) onOneWorker(size int) float64 {
	return s.seconds(size, []step{addOne("input", "middle", s.x), addOne("middle", "output", s.x)})
}

func (s sequence) direct(size int) float64 {
	return s.seconds(size, []step{addOne("input", "middle", s.x), addOne("middle", "output", s.y)})
}

// throughSubmitter takes two jobs: the first one's result is the second one's input.
func (s sequence) throughSubmitter(size int) float64 {
	return s.seconds(size, []step{addOne("input", "middle", s.x)}, []step{addOne("middle", "output", s.y)})
}

func (s sequence) seconds(size int, jobs ...[]step) float64 {
	want := randomBytes(size)
	write(s.b, s.lab, "input", want)
	start := time.Now()
	for _, steps := range jobs {
		s.me.Run("submit", "run", writeJob(s.b, s.lab, steps...))
	}
	took := time.Since(start)
	for i := range want {
		want[i] += 2
	}
	if !bytes.Equal(read(s.b, s.lab, "output"), want) {
		s.b.Fatal("the output is wrong")
	}
	return took.Seconds()
}

func median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// BenchmarkGridRPC repeats the experiment of Tanimura et al. on task sequencing.
// The workers' link is the paper's 82 MB/s. The submitter's is over ten times
// the paper's, so the direct transfer weighs that much more in the ratio.
func BenchmarkGridRPC(b *testing.B) {
	const size, slowMegabits, fastMegabits = 50_000_000, 28, 656
	lab := natlab.New(b, natlab.Internet)
	me, site := lab.Host().Peer("me", "--public"), lab.Router(natlab.Cone)
	s := sequence{b, lab, me, worker(site.Behind(), "x"), worker(site.Behind(), "y")}
	me.Limit(slowMegabits)
	s.x.Limit(fastMegabits)
	s.y.Limit(fastMegabits)
	s.direct(mib)

	var one, direct, through []float64
	for b.Loop() {
		one = append(one, s.onOneWorker(size))
		direct = append(direct, s.direct(size))
		through = append(through, s.throughSubmitter(size))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(direct), "direct-s")
	b.ReportMetric(median(direct)/median(one), "direct/one-worker")
	b.ReportMetric(median(direct)/median(through), "direct/through-submitter")
}

// BenchmarkLAN is the same experiment with all three peers on one gigabit LAN.
func BenchmarkLAN(b *testing.B) {
	for _, size := range []int{64 << 10, 256 << 10, mib, 4 * mib, 16 * mib, 64 * mib} {
		b.Run(strings.ReplaceAll(humanize.IBytes(uint64(size)), " ", ""), func(b *testing.B) {
			lab := natlab.New(b, natlab.Internet)
			site := lab.Router(natlab.Cone)
			s := sequence{b, lab, site.Behind().Peer("me"), worker(site.Behind(), "x"), worker(site.Behind(), "y")}
			for _, p := range []*natlab.Peer{s.me, s.x, s.y} {
				p.Limit(1000)
			}
			s.direct(size)

			const pairs = 5
			var direct, through []float64
			for b.Loop() {
				for range pairs {
					direct, through = append(direct, s.direct(size)), append(through, s.throughSubmitter(size))
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(1000*median(direct), "direct-ms")
			b.ReportMetric(median(direct)/median(through), "direct/through-submitter")
		})
	}
}

// BenchmarkRelayed times a whole "submit get" between symmetric NATs, with
// every uplink at 100 Mbit/s. Only the file's own bytes count as carried.
func BenchmarkRelayed(b *testing.B) {
	const size, megabits = 100_000_000, 100
	for name, kind := range map[string]natlab.Kind{"QUIC": natlab.Symmetric, "TCP": natlab.NoUDP} {
		b.Run(name, func(b *testing.B) {
			h := newHomes(b, natlab.Internet, kind, kind, "--public")
			h.routerA.Block(h.routerB.Host) // or a TCP punch would get through
			for _, host := range []*natlab.Host{h.hub.Host, h.routerA.Host, h.routerB.Host} {
				host.Limit(megabits)
			}
			var speeds []float64
			for b.Loop() {
				content := randomBytes(size)
				id := strings.TrimSpace(h.a.Run("submit", "put", write(b, h.Lab, "sent", content)))
				relayed, start := copies(h.hub.Sent, size), time.Now()
				h.b.Run("submit", "get", id, "got")
				speeds = append(speeds, 8*size/1e6/time.Since(start).Seconds())
				wantBetween(b, "the relay carried", relayed(), 1, 1.3)
				if !bytes.Equal(read(b, h.Lab, "got"), content) {
					b.Fatal("the file arrived changed")
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(speeds), "Mbit/s")
			b.ReportMetric(median(speeds)/megabits, "of-link")
		})
	}
}
