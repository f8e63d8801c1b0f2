package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

var errNoTask = errors.New("only a registered function has checkpoints; pass the context that it was given")

// SaveCheckpoint records, as JSON, the state from which the Go function of ctx can go on. It does not
// wait: the latest state is copied off the machine every 5 s, or as the step's checkpoint_every
// says, and when the function fails or must leave. It may still be called after ctx has ended.
func SaveCheckpoint(ctx context.Context, state any) error {
	t := TaskOf(ctx)
	if t == nil {
		return errNoTask
	}
	data, err := json.Marshal(state)
	if err != nil {
		return fmt.Errorf("save a checkpoint: %w", err)
	}
	t.call.Save(data)
	return nil
}

// LoadCheckpoint fills in state, which is a pointer, with what the task of ctx last
// saved on any peer. If there is none, it reports false and leaves state as it is.
func LoadCheckpoint(ctx context.Context, state any) (found bool, err error) {
	t := TaskOf(ctx)
	if t == nil {
		return false, errNoTask
	}
	data, found, err := t.call.Load()
	if found {
		err = json.Unmarshal(data, state)
	}
	if err != nil {
		return false, fmt.Errorf("load a checkpoint: %w", err)
	}
	return found, nil
}
