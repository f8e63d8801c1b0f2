package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/api/client"
	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
)

const (
	askDrainEvery = 200 * time.Millisecond
	// mostNamed bounds each list of what a drain waits for.
	mostNamed = 5
)

func drainCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "drain",
		Short: "Take no new tasks, and wait for the running ones",
		Long: `Take no new tasks, give back those that have not started, and return when "peer stop"
would lose nothing. The peer stays drained until "peer resume" or a restart.`,
		Example: `  peer drain && peer stop`,
		Args:    session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			daemon, err := env.Running(cmd.Context())
			if errors.Is(err, client.ErrNoDaemon) {
				env.Say("no daemon is running in %s, so no task is", env.Home())
				return nil
			} else if err != nil {
				return err
			}
			return drain(cmd.Context(), env, daemon)
		},
	}
}

func drain(ctx context.Context, env *session.Env, daemon *client.Client) error {
	state, err := daemon.Drain(ctx)
	if err != nil {
		return err
	}
	for told := ""; err == nil; state, err = daemon.Drainage(ctx) {
		if !state.On {
			return errors.New("the peer was resumed before it had drained")
		}
		if awaited := awaitedBy(state); awaited == "" {
			env.Say("drained; it takes no tasks until a restart, or: peer resume")
			return nil
		} else if awaited != told {
			told = awaited
			env.Say("%s", awaited)
		}
		select {
		case <-time.After(askDrainEvery):
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		env.Say("the peer goes on draining; undo that with: peer resume")
	}
	return err
}

func awaitedBy(state server.Drainage) string {
	var lines []string
	if len(state.Tasks) > 0 {
		line := "waiting for " + terminal.Count(len(state.Tasks), "task")
		if state.Suspended != "" {
			line += ", suspended: " + state.Suspended
		}
		lines = append(lines, line)
	}
	for _, t := range state.Tasks[:min(len(state.Tasks), mostNamed)] {
		lines = append(lines, terminal.Clean(fmt.Sprintf("  %s of %s, for %s, since %s",
			strings.TrimSpace(t.Step+" "+t.Item), t.JobName, t.Submitter, terminal.Time(t.Since))))
	}
	if len(state.Tasks) > 0 && state.Suspended != "" {
		lines = append(lines, "a suspended task can wait for hours to go on; to end it now, and lose what it has not saved: peer stop")
	}
	for _, j := range state.Uncollected[:min(len(state.Uncollected), mostNamed)] {
		lines = append(lines, terminal.Clean(fmt.Sprintf("waiting to hear from %s, for up to 30 minutes, since results of %s are here", j.Submitter, j.JobName)))
	}
	return strings.Join(lines, "\n")
}
