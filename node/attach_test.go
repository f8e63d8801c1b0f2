//go:build unix

package node_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/internal/protocol/task"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

func TestAnAttachedCommandTakesStdinAndThenASignal(t *testing.T) {
	me, _ := Pool(t, "a")
	ctx, r := Context(t), registry.Of(me)
	submitted, err := r.Submit(ctx, Job(t, `steps: [{run: "cat; echo >&2; exec sleep 600"}]`), registry.Options{Attach: true})
	Must(t, err)
	input := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input)
	var feeding sync.WaitGroup
	defer feeding.Wait()
	feeding.Go(func() {
		_, err := r.Feed(ctx, submitted.ID, input)
		if err = errors.Join(err, r.ClosePipes(ctx, submitted.ID, task.Stdin)); err != nil {
			t.Error(err)
		}
	})
	var printed []byte
	var ended jobs.TaskReport
	_, err = r.Follow(ctx, submitted.ID, registry.Following{Deliver: true, Watcher: jobs.Watcher{
		Task: func(task jobs.TaskReport) { ended = task },
		Output: func(o jobs.Output) {
			if !o.Stderr {
				printed = append(printed, o.Data...)
			} else if sent, err := r.Signal(ctx, submitted.ID, "USR1"); !sent {
				t.Errorf("the signal was not sent: %v", err)
			}
		},
	}})
	if !errors.Is(err, jobs.ErrTaskFailed) || !bytes.Equal(printed, input) {
		t.Errorf("got %d of %d bytes, and the error %v", len(printed), len(input), err)
	}
	// It has retries left, which a signal takes away.
	if ended.Signal != "USR1" || ended.Attempts != 1 || ended.StdinBytes != int64(len(input)) {
		t.Errorf("the task is %+v", ended)
	}
}
