// Package layout_test holds the module to the order of its packages.
package layout_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/moyai-net/moyai/"

// layers go from the top down. A package may import its own layer and those
// below. One that is not listed is at the bottom.
var layers = [][]string{
	{"cmd", "simulations", "examples", "benchmarks", "internal/testing/natlab", "internal/testing/nodetest"},
	{"internal/cli/session", "internal/api/control", "internal/cli/config", "internal/cli/terminal", "internal/api/web"},
	{"node"},
	{"internal/job/registry"},
	{"internal/job/coordinator", "internal/work/executor", "internal/job/inputs", "internal/job/journal", "internal/job/results", "internal/p2p/objects"},
	{"internal/job/planner", "internal/p2p/network", "internal/machine/availability", "internal/work/stream", "internal/job/estimates"},
	{"jobs", "internal/syntax/shell", "internal/protocol/task", "internal/protocol/value"},
	{"blocks", "discovery", "relay", "scoring"},
}

func depth(path string) int {
	for i, layer := range layers {
		if slices.ContainsFunc(layer, func(top string) bool { return strings.HasPrefix(path+"/", top+"/") }) {
			return i
		}
	}
	return len(layers)
}

func TestImportsPointDown(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		from := strings.TrimPrefix(paths[0], module)
		for _, path := range paths[1:] {
			to, ours := strings.CutPrefix(path, module)
			if ours && depth(to) < depth(from) {
				t.Errorf("%s imports %s, which is above it", from, to)
			}
			if from == "internal/job/scheduler" && (ours || slices.Contains([]string{"os", "net", "sync", "context"}, path)) {
				t.Errorf("the scheduler imports %s, and must stay a pure state machine", path)
			}
		}
	}
}
