package main

import (
	"context"
	"math"
	"os"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/flagvalue"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
)

func uiCommand(env *session.Env) *cobra.Command {
	var (
		port      int
		noBrowser bool
	)
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Show this machine, its jobs and the network in a browser",
		Long: `Have the daemon serve its web page on loopback, print the link, and open it.
The link works until the daemon stops. Whoever has it and can reach this
machine's loopback can pause the peer, cancel its jobs and invite others.`,
		Example: `  peer ui
  server$ peer ui --port 7070
  laptop$ ssh -N -L 7070:127.0.0.1:7070 server     # then open the link here`,
		Args: session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error { return showPage(cmd.Context(), env, port, noBrowser) },
	}
	cmd.Flags().Var(flagvalue.Count(&port, 1, math.MaxUint16), "port", "the loopback port to serve on (default: any that is free)")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link (default: also open it, from a terminal on a desktop)")
	return cmd
}

func showPage(ctx context.Context, env *session.Env, port int, noBrowser bool) error {
	daemon, err := env.Daemon(ctx)
	if err != nil {
		return err
	}
	links, err := daemon.OpenPage(ctx, port)
	if err != nil {
		return err
	}
	if browser := browserCommand(links.Once); browser != nil && !noBrowser && terminal.IsTerminal(os.Stdout) {
		if err := browser.Start(); err != nil {
			env.Warn("could not start a browser, so open the link yourself: %v", err)
		}
	}
	return env.Println(links.Lasting)
}

// browserCommand is nil where there is no desktop.
func browserCommand(link string) *exec.Cmd {
	switch {
	case runtime.GOOS == "windows":
		return exec.Command("rundll32", "url.dll,FileProtocolHandler", link)
	case runtime.GOOS == "darwin":
		return exec.Command("open", link)
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		return exec.Command("xdg-open", link)
	}
	return nil
}
