package task

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
)

func TestManyStreamsToOnePeerShareTheirHeartbeats(t *testing.T) {
	const seconds = 120
	for streams, want := range map[int]struct {
		perSecond int
		quiet     time.Duration
	}{1: {1, Heartbeat}, 8: {8, Heartbeat}, 500: {52, mostQuiet}} {
		synctest.Test(t, func(t *testing.T) {
			var pulse Pulse
			var lone time.Time
			last, beats, heard := make([]time.Time, streams), 0, time.Now()
			for i := range last {
				last[i] = heard
			}
			for turn := range seconds * streams {
				time.Sleep(Heartbeat / time.Duration(streams))
				stream := &last[turn%streams]
				if quiet := time.Since(*stream); quiet > want.quiet+Heartbeat || time.Since(heard) > Heartbeat {
					t.Fatalf("of %d streams, one was quiet for %v, and all for %v", streams, quiet, time.Since(heard))
				}
				if pulse.Due(peer.ID("busy"), stream) {
					beats, heard = beats+1, time.Now()
				}
				if turn%streams == 0 && !pulse.Due(peer.ID("other"), &lone) {
					t.Fatalf("%d streams to one peer took another's heartbeat", streams)
				}
			}
			if beats > want.perSecond*seconds {
				t.Errorf("%d streams sent %d heartbeats a second, want at most %d", streams, beats/seconds, want.perSecond)
			}
		})
	}
}
