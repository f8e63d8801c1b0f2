package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/node"
)

func cancelCommand(env *session.Env) *cobra.Command {
	return aboutJob(env, session.Reader, &cobra.Command{
		Use:   "cancel",
		Short: "Stop a job on every peer",
		Long: `Stop a job on every peer. Its finished work stays available to "submit wait" and to --resume.

The founder and admins may also stop another member's job, by at least four
digits of an ID from "submit jobs --all". Its submitter is told by whom.`,
		Example: `  submit cancel last`,
	}, func(ctx context.Context, conn *session.Session, job string) error {
		// By its ID, "last" stays one job while others are submitted.
		status, err := conn.Status(ctx, job)
		if errors.Is(err, node.ErrUnknownJob) && job != "last" && !conn.Alone {
			return overrule(ctx, env, conn, job)
		} else if err != nil {
			return err
		}
		if !status.Ended.IsZero() {
			env.Say("job %s has already ended (%s)", status.ID, status.State)
			return nil
		}
		if err := conn.Cancel(ctx, status.ID); err != nil {
			return err
		}
		env.Say("job %s is stopped; collect what it finished with: submit wait %[1]s", status.ID)
		return nil
	})
}

func overrule(ctx context.Context, env *session.Env, conn *session.Session, job string) error {
	result, err := conn.Overrule(ctx, job)
	if err != nil {
		return err
	}
	switch submitter := cmp.Or(terminal.Clean(result.Submitter), "its submitter"); {
	case result.Late:
		env.Say("job %s has already ended", result.ID)
	case result.Told:
		env.Say("job %s is stopped, and %s has been told", result.ID, submitter)
	case result.FirstRelease:
		env.Warn("job %s is coordinated by release 0.1, which cannot be told to stop\n"+
			"  newer peers have dropped its tasks and take no more; peers of release 0.1 go on with it\n"+
			"  ask %s to cancel it, or revoke that peer", result.ID, submitter)
	case result.Kept:
		env.Say("job %s is stopped; %s is off, and will be told when it comes back", result.ID, submitter)
	default:
		env.Warn("the members that are on have dropped job %s; %s did not answer, and will be told when it next asks them for work", result.ID, submitter)
	}
	return nil
}
