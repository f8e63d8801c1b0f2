package registry

import (
	"context"
	"fmt"

	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// Command returns what a task runs, without its variables, which may hold secrets. It is empty if that is not known yet.
func (r *Registry) Command(ctx context.Context, name, step, item string, number int) (command string, err error) {
	err = r.with(ctx, name, func(_ context.Context, j *job) error {
		if err := j.replay(func(f coordinator.Foreseen) {
			if f.Step != step || f.Item != item || f.Number != number || f.Spec == nil {
				return
			}
			spec := *f.Spec
			if command = spec.Command.Script; command == "" || f.Need.Function != task.FunctionRun {
				spec.Env, f.Spec = nil, &spec
				command = commandOf(f)
			}
		}); err != nil {
			return fmt.Errorf("cannot read the command: %w", err)
		}
		return nil
	})
	return command, err
}
