package main

import (
	"errors"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/errand"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/snakemake"
)

func snakemakeCommand(env *session.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snakemake [FLAGS] [ARG...]",
		Short: "Run Snakemake, with its rules on the pool",
		Long: `Run Snakemake 7.21 to 7.32 here, and its jobs on the pool. A job is sent its
inputs and the files that it mentions, and all that it writes comes back. No
peer needs Snakemake. Without --jobs or --cores, it fills the pool.

The flags below stand first. From the first other word on, or after --, all is
Snakemake's. The exit status is Snakemake's too.`,
		Example: `  submit snakemake
  submit snakemake --jobs 20 --keep-going --configfile config/mouse.yaml
  submit snakemake --software samtools --software bwa results/calls.vcf`,
	}
	t := newTool(env, cmd, "retries")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		args, err := t.parse(args)
		if errors.Is(err, errHelped) {
			return nil
		} else if err != nil {
			return err
		}
		python, err := snakemake.Python()
		if err != nil {
			return session.Usage("%w", err)
		}
		return t.run(cmd.Context(), "snakemake", func(h *errand.Host) (*exec.Cmd, error) { return snakemake.Start(h, python, args) })
	}
	return cmd
}

// snakemakeJobCommand is what the driver inside Snakemake starts for each job. Its stdin is a socket.
func snakemakeJobCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use: snakemake.JobCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return snakemake.Relay(cmd.Context(), os.Stdin, env.Terminal, env.Relay())
		},
	}
}
