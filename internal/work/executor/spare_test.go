//go:build linux

package executor

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

func TestTheNextJobGetsASpareSlotThatNoJobHasUsed(t *testing.T) {
	r := newRig(t, nil)
	finish := func(job, text string) (stdout string) {
		c := r.open(alice, job, runNeed)
		stdout = string(c.succeed(script(text)).Stdout.Data)
		c.send(task.Down{End: true})
		c.awaitHangUp()
		return stdout
	}
	// Either names the slot's folder, whichever the sandbox is.
	const where = "pwd; grep ' /task ' /proc/self/mountinfo || true"
	first := finish("first", "touch $TMPDIR/left; "+where)

	// A job may end before its last slot has been wiped.
	var spare *spare
	for deadline := time.Now().Add(time.Minute); spare == nil; runtime.Gosched() {
		r.mu.Lock()
		spare = r.spare
		r.mu.Unlock()
		if time.Now().After(deadline) {
			t.Fatal("no spare was made")
		}
	}
	warm := <-spare.commands
	name := filepath.Base(filepath.Dir(warm.Dir()))
	spare.commands <- warm
	equal(t, "whether the first job had the spare", strings.Contains(first, name), false)
	contains(t, "the second job's folder", finish("second", "test ! -e $TMPDIR/left; "+where), name)

	must(0, r.Close())
	equal(t, "slots after Close", len(must(os.ReadDir(filepath.Join(r.config.Home, "work", "runner", "slots")))), 0)
}
