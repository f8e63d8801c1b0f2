package runner

import (
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

func TestUsageIsTheTasksOwn(t *testing.T) {
	const mib = 1 << 20
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		t.Parallel()
		slot := p.open(t, sandbox.View{})
		// The watchdog may take two of its longest gaps to see a sum.
		hold := "sleep " + strings.TrimSuffix((2*maxWatchGap+time.Second).String(), "s")
		for _, c := range []struct {
			name        string
			command     Command
			least, most int64
		}{
			{"a brief child", Command{Script: "dd if=/dev/zero of=/dev/null bs=64M count=1; true"}, 64 * mib, 72 * mib},
			{"a tiny task, after a large one", argv("true"), 1, 4 * mib},
			{"children side by side", Command{Script: "for n in 1 2 3; do { dd if=/dev/zero bs=32M count=1 || true; } | { head -c 1; " + hold + "; } & done; wait"}, 80 * mib, 120 * mib},
			{"children that share their pages", Command{Script: "printf -v big %16000000s; for n in {1..12}; do { sleep 0.3; true; } & done; wait"}, 15 * mib, 100 * mib},
		} {
			if got := run(t, slot, c.command); got.Reason != "" || got.PeakMemory < c.least || got.PeakMemory > c.most {
				t.Errorf("%s: a peak of %d, want %d to %d; %s", c.name, got.PeakMemory, c.least, c.most, got.Reason)
			}
		}
		// The kernel kills the orphan once it has had about a second of CPU.
		if got := run(t, slot, Command{Script: "(ulimit -t 1; while :; do :; done) &"}); got.CPU < 300*time.Millisecond {
			t.Errorf("a child that outlived the command used %v of CPU, want a second; %s", got.CPU, got.Reason)
		}
	})
}
