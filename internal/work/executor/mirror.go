package executor

import "github.com/moyai-net/moyai/blocks"

// maxMirrors bounds the path of the folder that a task mirrors.
const maxMirrors = 4096

// findLinks works out those that lead from the submitter's absolute paths into the task's folder. It needs the task's software.
func (r *run) findLinks() {
	if r.spec.Mirrors == "" {
		return
	}
	r.software.Mirror(r.need.view, r.spec.Mirrors, func(yield func(string, bool) bool) {
		for _, input := range r.spec.Inputs {
			if !yield(input.Entry.Path, input.Entry.Kind == blocks.Dir) {
				return
			}
		}
	})
}
