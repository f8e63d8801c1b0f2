package node_test

import (
	"os"
	"testing"

	"go.uber.org/goleak"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func TestCloseLeavesNoGoroutineOrOpenFile(t *testing.T) {
	work := func(t *testing.T) {
		me, _ := Pool(t, "a", "b")
		_, _, err := Run(t, me, Job(t, `
steps:
  - {run: seq 9000 > x, out: [x], where: {name: a}}
  - {run: sort x > y, in: [x], out: [y], where: {name: b}}
`), jobs.Options{})
		Must(t, err)
	}
	openFiles := func() int {
		files, _ := os.ReadDir("/proc/self/fd") // only Linux tells
		return len(files)
	}
	t.Run("what the runtime opens once", work)
	files, goroutines := openFiles(), goleak.IgnoreCurrent()
	t.Run("again", work)
	goleak.VerifyNone(t, goroutines)
	Until(t, "every file to be closed", func() bool { return openFiles() <= files })
}

func TestAHomeHoldsOnePeerAtATime(t *testing.T) {
	config := Config(t, "me", 0)
	first := Start(t, config)
	_, err := node.Start(Context(t), config)
	failsWith(t, err, node.ErrHomeInUse)
	id := first.Status().ID
	Must(t, first.Close())
	equal(t, "identity", Start(t, config).Status().ID, id)
}
