package coordinator

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

// However runs are cut short and split their writes, a tap passes on the start of one run's output, and says when a run differs.
func TestATapPassesEachByteOnce(t *testing.T) {
	for seed := range uint64(300) {
		random, tap := rand.New(rand.NewPCG(seed, 0)), NewTap(true)
		text := make([]byte, 200)
		for i := range text {
			text[i] = byte(random.Uint32())
		}
		var passed []byte
		for range 4 {
			own := slices.Clone(text[:random.IntN(len(text)+1)])
			if len(own) > 0 && random.IntN(3) == 0 {
				own[random.IntN(len(own))]++
			}
			before, taken := slices.Clone(passed), 0
			r := &tappedRun{window: liveWindow, send: func(c task.Control) { taken += c.Taken }}
			for end := 0; end < len(own); {
				data := slices.Clone(own[end:min(len(own), end+1+random.IntN(40))])
				end += len(data)
				g := task.Glimpse{Stdout: task.Tail{Data: data, End: int64(end)}}
				taken -= g.Weight()
				tap.take(r, g)
			}
			tap.Drain(func(p Piece) { passed = append(passed, p.Data...) })
			want, repeats := before, bytes.HasPrefix(own, before)
			if repeats {
				want = own
			}
			if agrees := tap.conclude(r.Place, r, task.Receipt{}); !bytes.Equal(passed, want) || agrees != repeats || taken != 0 {
				t.Fatalf("seed %d: passed %d bytes, want %d; agrees is %t, want %t; the window is off by %d", seed, len(passed), len(want), agrees, repeats, taken)
			}
		}
	}
}

func TestAFirstReleasePeerGetsNoWindowAndNoAttachedTask(t *testing.T) {
	r := newRig(t)
	r.tap = NewTap(false)
	c, _ := r.start()
	if assign := r.offer(c, task.Offer{}).until(isAssign).Assign; assign.Window != 0 {
		t.Errorf("it got a window of %d", assign.Window)
	}

	r = newRig(t)
	r.tap = NewTap(true)
	c, _ = r.start()
	if r.offer(c, task.Offer{}).until(func(task.Down) bool { return true }).Assign != nil {
		t.Error("it would run the command with no stdin")
	}
	if assign := r.offer(c, task.Offer{Features: task.Understood}).until(isAssign).Assign; !assign.Spec.Attached || assign.Window == 0 {
		t.Errorf("a peer of this release got %+v", assign)
	}
}

func TestATapHoldsARunToItsWindow(t *testing.T) {
	tap, r := NewTap(false), &tappedRun{window: liveWindow, send: func(task.Control) {}}
	for end := int64(1); end <= liveWindow; end++ {
		if fits, _ := tap.take(r, task.Glimpse{Stderr: task.Tail{Data: []byte{0}, End: end}}); !fits {
			return
		}
	}
	t.Error("a run that nobody reads could send a glimpse for each byte of its window")
}
