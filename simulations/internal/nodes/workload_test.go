package nodes

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/node"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

func TestOneWrongBitAnywhereIsFound(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pool.yaml")
	nodetest.Write(t, path, "peers: {}\nsteps: [{tasks: 2, time: 1s, input: 100}, {tasks: 5, time: 1s, output: 100}, {tasks: 2, time: 1s}]")
	described, err := scenario.Load(path)
	nodetest.Must(t, err)
	l := newWorkload(described.Draw(1))
	for _, spoilt := range []string{"", inputPath(0, "1"), l.outputOf(0, 0), l.outputOf(1, 4), l.outputOf(2, 0)} {
		dir := t.TempDir()
		_, err := l.job(dir)
		nodetest.Must(t, err)
		unspoilt := spoilt != ""
		spoil := func() {
			if data, err := os.ReadFile(filepath.Join(dir, spoilt)); unspoilt && err == nil {
				data[len(data)-1] ^= 1
				nodetest.Write(t, filepath.Join(dir, spoilt), string(data))
				unspoilt = false
			}
		}
		spoil()
		for step := range l.Steps {
			for item := range l.Steps[step].Tasks {
				nodetest.Must(t, l.perform(&node.Task{Values: map[string]string{"step": strconv.Itoa(step), "item": strconv.Itoa(item)},
					Paths: map[string]string{"to": filepath.Join(dir, l.outputOf(step, item))}}, func(_, _ int) error { return nil }))
				spoil()
			}
		}
		if err := l.check(dir); (err == nil) != (spoilt == "") {
			t.Errorf("with %q spoilt, the check gives %v", spoilt, err)
		}
	}
}
