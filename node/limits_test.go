package node_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
)

func TestBandwidthChangesWhileAPeerRuns(t *testing.T) {
	t.Parallel()
	mine, theirs := Config(t, "me", 0), Config(t, "other", 0)
	me := Start(t, mine)
	other := Join(t, me, theirs)
	for i, slow := range []struct {
		set   func(int64) error
		bytes func() int64
	}{
		{func(rate int64) error { mine.MaxUpload = rate; return me.SetLimits(mine) }, func() int64 { return me.Status().BytesSent }},
		{func(rate int64) error { theirs.MaxDownload = rate; return other.SetLimits(theirs) }, func() int64 { return other.Status().BytesReceived }},
	} {
		dir, data := t.TempDir(), make([]byte, 4<<20)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(data)
		Write(t, filepath.Join(dir, "file"), string(data))
		id, err := me.Put(Context(t), filepath.Join(dir, "file"))
		Must(t, errors.Join(err, slow.set(4<<10)))

		// At that rate the file would take a quarter of an hour.
		fetched := make(chan error, 1)
		ctx, cancel := context.WithTimeout(Context(t), 2*time.Minute)
		go func() { fetched <- other.Get(ctx, id, filepath.Join(dir, "copy")) }()
		select {
		case err := <-fetched:
			t.Fatalf("the cap did not hold: %v, after %d bytes", err, slow.bytes())
		case <-time.After(time.Second):
		}
		Must(t, slow.set(0))
		Must(t, <-fetched)
		cancel()
	}
}
