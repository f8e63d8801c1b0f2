package planner

import (
	"cmp"
	"strconv"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/jobs"
)

const defaultCheckpointEvery = 10 * time.Minute

// CheckpointEvery is how often a step's tasks take a checkpoint, or 0 if they take none.
func CheckpointEvery(s *jobs.Step) time.Duration {
	if len(s.Checkpoint) == 0 {
		return s.CheckpointEvery
	}
	return cmp.Or(s.CheckpointEvery, defaultCheckpointEvery)
}

func hasCheckpoints(s jobs.Step) bool { return CheckpointEvery(&s) > 0 }

// compileCheckpoint leaves the paths out of the step's writes: no other step sees them.
func (s *step) compileCheckpoint() error {
	for i, text := range s.Checkpoint {
		t, err := s.declare(template{text: text, key: "checkpoint." + strconv.Itoa(i), writes: true}, true)
		if err != nil {
			return err
		}
		s.saves = append(s.saves, t)
	}
	return nil
}

// checkpointing gives every path in the syntax of a glob.
func (s *step) checkpointing(values placeholder.Values) (*task.Checkpointing, error) {
	every := CheckpointEvery(s.Step)
	if every == 0 {
		return nil, nil
	}
	c := &task.Checkpointing{Every: every}
	for _, t := range s.saves {
		filled, err := s.fill(t, values)
		if err != nil {
			return nil, err
		}
		if filled.glob != nil {
			c.Paths = append(c.Paths, filled.glob.doublestar())
		} else {
			c.Paths = append(c.Paths, escape(filled.text))
		}
	}
	return c, nil
}

// checkpointingOfCall is for a routine, whose paths have no placeholders.
func checkpointingOfCall(rules *jobs.Step) *task.Checkpointing {
	if every := CheckpointEvery(rules); every > 0 {
		return &task.Checkpointing{Paths: rules.Checkpoint, Every: every}
	}
	return nil
}

// CheckFiles checks a checkpoint's files, which come from a peer, as it would outputs.
func CheckFiles(files []task.File) error { return checkOutputs(files) }
