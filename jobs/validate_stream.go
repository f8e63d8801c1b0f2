package jobs

import (
	"fmt"
	"maps"
	"slices"

	"github.com/moyai-net/moyai/internal/syntax/suggest"
)

// checkStreams holds streams to the order of the steps: first all writers, then the readers.
func (r *reader) checkStreams(steps []Step) {
	written, readBy := map[string]bool{}, map[string]string{}
	for i := 0; i < len(steps) && r.Err == nil; i++ {
		c := stepChecker{reader: r, step: &steps[i]}
		if from := c.step.From; from != "" {
			if !written[from] {
				remedy := "give a step above it the key `to`"
				if len(written) > 0 {
					remedy = suggest.OneOf(from, slices.Sorted(maps.Keys(written)))
				}
				c.failAt("from", fmt.Sprintf("reads the stream %.80q, but no earlier step writes it", from), remedy)
			}
			readBy[from] = c.step.Name
		}
		if to := c.step.To; to != "" {
			r.check(c.step.Origin.At("to"), checkWord("stream", to))
			if reader, read := readBy[to]; read {
				c.failAt("to", fmt.Sprintf("writes the stream %q, which step %q has read already", to, reader),
					"put every writer above the readers, or use another stream")
			}
			written[to] = true
		}
	}
	for i := range steps {
		if _, read := readBy[steps[i].To]; steps[i].To != "" && !read {
			stepChecker{reader: r, step: &steps[i]}.failAt("to", fmt.Sprintf("writes the stream %q, which no step reads", steps[i].To),
				"give a later step the key `from`, or remove `to` to have the output printed")
		}
	}
}
