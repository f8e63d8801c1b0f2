package executor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/machine/gpu"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// detectGPUs is put off until somebody asks, since it wakes the cards.
func (e *Executor) detectGPUs() ([]gpu.GPU, error) {
	if e.config.NoGPUs {
		return nil, nil
	}
	found, err := gpu.Detect()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.freeGPUs, e.gpuCount = slices.Clone(found), len(found)
	e.updateCapacity()
	return found, err
}

func (e *Executor) checkGPUs(n *need) string {
	if n.GPUs <= 0 {
		n.GPUs = 0
		return ""
	}
	switch found, err := e.gpus(); {
	case err != nil:
		return "cannot find its GPUs: " + err.Error()
	case len(found) < n.GPUs:
		return fmt.Sprintf("lends %d GPUs, and a task needs %d", len(found), n.GPUs)
	default:
		n.verdict.AtOnce = min(n.verdict.AtOnce, len(found)/n.GPUs)
		return ""
	}
}

// view is what a task may reach: what its step asks for, and its own GPUs.
func (r *run) view() sandbox.View {
	view := r.need.view
	view.Devices = gpu.Devices(r.gpus)
	return r.software.Show(view)
}

// visibleGPUs confines a task to its own cards where no sandbox does.
func (r *run) visibleGPUs() string {
	var ids []string
	for _, g := range r.gpus {
		ids = append(ids, g.UUID)
	}
	return strings.Join(ids, ",")
}
