package main

import (
	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/flagvalue"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/jobs"
)

func callCommand(env *session.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call FUNCTION [NAME=VALUE...]",
		Short: "Call a function that some peer offers",
		Long: `Call a function that some peer offers. Its interface says which arguments are
inputs and which are outputs. An output that is not a file is written to the
path given for it, or else printed. "submit functions" lists the interfaces.`,
		Example: `  submit call upper text=a.txt result=b.txt
  submit call upper text=a.txt result=b.txt --local 1 --offer upper.yaml`,
		Args: func(cmd *cobra.Command, args []string) error {
			return session.Args("FUNCTION")(cmd, args[:min(1, len(args))])
		},
	}
	var step jobs.Step
	l := newLaunch(env)
	addStepFlags(cmd.Flags(), &step, &l.vars)
	l.addFlags(cmd, "the working folder")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		step.Name, step.Call = "call", args[0]
		for _, arg := range args[1:] {
			if err := flagvalue.Pairs(&step.With, "NAME=VALUE").Set(arg); err != nil {
				return session.Usage("the argument %q has no name: %w\n  see the names with: submit functions %s", arg, err, step.Call)
			}
		}
		return l.startStep(cmd.Context(), step.Call, step)
	}
	return cmd
}
