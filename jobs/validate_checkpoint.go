package jobs

import (
	"fmt"
	"strconv"
	"time"
)

const (
	maxCheckpointPaths = 100
	minCheckpointEvery = 100 * time.Millisecond
)

func (c stepChecker) checkpoint() {
	s, key := c.step, "checkpoint"
	if len(s.Checkpoint) == 0 {
		if key = "checkpoint_every"; s.CheckpointEvery == 0 {
			return
		}
	}
	switch {
	case len(s.Checkpoint) == 0 && s.Call == "":
		c.failAt(key, "has checkpoint_every, but no checkpoint", "name the files that hold its restart state, as in checkpoint: state.cpt")
	case len(s.Checkpoint) > maxCheckpointPaths:
		c.failAt(key, fmt.Sprintf("has more than the limit of %d entries in checkpoint", maxCheckpointPaths), "name their folder, or use a glob")
	case s.CheckpointEvery != 0 && s.CheckpointEvery < minCheckpointEvery:
		c.failAt("checkpoint_every", fmt.Sprintf("has checkpoint_every: %v", s.CheckpointEvery), "give at least 100ms; some minutes suit most programs")
	case s.Verify > 1:
		c.failAt(key, "has both "+key+" and verify, but a run that goes on from another peer's state cannot vouch for its result",
			"keep one; or split the work into steps that pass the restart file on, and verify each")
	case s.From != "":
		c.failAt(key, "has "+key+", but reads a stream, which a resumed task would get from its start again", "pass the data in a file")
	case s.To != "":
		c.failAt(key, "has "+key+", but writes a stream, in which a resumed task would repeat or miss lines", "pass the data in a file")
	}
	for i, text := range s.Checkpoint {
		c.path("checkpoint."+strconv.Itoa(i), "saves", text)
	}
}
