package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/flagvalue"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
)

func pauseCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "pause [DURATION]",
		Short: "Take no tasks for a while, or until resumed",
		Long:  `Suspend the running tasks and take no more. With no DURATION the pause lasts until "peer resume". It survives a restart.`,
		Example: `  peer pause
  peer pause 2h`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var length time.Duration
			for _, arg := range args {
				if err := flagvalue.Duration(&length).Set(arg); err != nil {
					return session.Usage("cannot pause for %q: %w", arg, err)
				}
			}
			return pause(cmd.Context(), env, length)
		},
	}
}

func pause(ctx context.Context, env *session.Env, length time.Duration) error {
	conn, err := env.Open(ctx, session.Offline)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Pause(ctx, length); err != nil {
		return err
	}
	if length == 0 {
		env.Say("paused until: peer resume")
	} else {
		env.Say("paused until %s", terminal.Time(time.Now().Add(length)))
	}
	return nil
}
