package main

import (
	"cmp"
	"errors"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/errand"
	"github.com/moyai-net/moyai/internal/cli/makefile"
	"github.com/moyai-net/moyai/internal/cli/session"
)

func makeCommand(env *session.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "make [FLAGS] [ARG...]",
		Short: "Run GNU make, with its recipes on the pool",
		Long: `Run GNU make here, and its recipes on the pool. A recipe is sent its target's
prerequisites and the files that it names, and all that it writes comes back.
Phony targets, $(shell ...) and recursive makes run here. Without -j, make runs
twice as many recipes as the pool has slots.

The flags below stand first. From the first other word on, or after --, all is
make's. The exit status is make's too.`,
		Example: `  submit make
  submit make -C src -k all CFLAGS=-O3
  submit make --software ~/envs/analysis --in lib --memory 4G -j50 results`,
	}
	t := newTool(env, cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		args, err := t.parse(args)
		if errors.Is(err, errHelped) {
			return nil
		} else if err != nil {
			return err
		}
		program, err := makefile.Find(cmd.Context())
		if err != nil {
			return session.Usage("%w", err)
		}
		if makefile.Hooked() {
			return makefile.Become(append([]string{program.Path}, args...), os.Environ())
		}
		// Objects from different systems do not link.
		if t.step.Where == nil {
			t.step.Where = map[string]string{"os": runtime.GOOS, "arch": runtime.GOARCH}
		}
		return t.host(cmd.Context(), "make", func(h *errand.Host) error {
			build, err := makefile.Start(h, program, args)
			if err != nil {
				return err
			}
			for _, run := range build.Runs {
				if err := runHosted(cmd.Context(), h, run); err != nil {
					return cmp.Or(cmd.Context().Err(), build.Problem(), err)
				}
			}
			return build.Problem()
		})
	}
	return cmd
}

// makeLineCommand is what make starts in place of its shell.
func makeLineCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use: makefile.LineCommand + " SHELL FLAG... LINE", Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			status, err := makefile.RunLine(cmd.Context(), args, env.Terminal, env.Relay())
			if err != nil || status == 0 {
				return err
			}
			return session.Exit(status)
		},
	}
}
