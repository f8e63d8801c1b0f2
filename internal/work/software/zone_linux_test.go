package software

import (
	"testing"

	"github.com/moyai-net/moyai/internal/machine/zone"
	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/work/runner"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

func TestAnImageWithNoZonesSeesTheJobs(t *testing.T) {
	newYork := zone.Read("America/New_York")
	if len(newYork.File) == 0 {
		skip.OutsideCI(t, "tzdata is not installed")
	}
	inEach(t, mounting, func(p *peer) {
		s := p.open(sandbox.View{}, p.pack(at("/"), p.system("date")...))
		for range 2 { // the slot is wiped in between
			got := s.run(runner.Command{Argv: []string{"date", "-d", "@1142899200", "+%F %R %Z"}, Zone: newYork})
			if string(got.Stdout) != "2006-03-20 19:00 EST\n" {
				p.Errorf("printed %q: %s %s", got.Stdout, got.Reason, got.Stderr)
			}
		}
	})
}
