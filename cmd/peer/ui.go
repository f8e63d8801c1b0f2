package main

import (
	"context"
	"errors"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/cli/flagvalue"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
)

// browserPatience is how long a browser has to fetch an error.
const browserPatience = time.Minute

func uiCommand(env *session.Env) *cobra.Command {
	var (
		want            server.Opening
		noBrowser, open bool
	)
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Show this machine, its jobs and the network in a browser",
		Long: `Have the daemon serve its web page on loopback, print the link, and open it.
Whoever has the link and can reach this machine's loopback can change the peer's
limits, cancel its jobs and invite others, until the daemon stops.

With the service installed, or the setting lasting-link, the link works after a
restart too, for all but inviting and cancelling other members' jobs.`,
		Example: `  peer ui
  peer ui --new-key                                # if the link got out
  server$ peer ui --port 7070
  laptop$ ssh -N -L 7070:127.0.0.1:7070 server     # then open the link here`,
		Args: session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			links, err := askForPage(cmd.Context(), env, want)
			switch {
			case open && err != nil:
				return errors.Join(err, showError(cmd.Context(), err))
			case err != nil:
				return err
			case open: // a desktop writes what its menu's programs print to a log
				return browse(links.Once)
			case !noBrowser && terminal.IsTerminal(os.Stdout):
				if err := browse(links.Once); err != nil && !errors.Is(err, errNoDesktop) {
					env.Warn("could not start a browser, so open the link yourself: %v", err)
				}
			}
			return env.Println(links.Lasting)
		},
	}
	cmd.Flags().Var(flagvalue.Count(&want.Port, 1, math.MaxUint16), "port", "the loopback port to serve on (default: any that is free)")
	cmd.Flags().BoolVar(&want.NewKey, "new-key", false, "end all earlier links (default: they go on working)")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link (default: also open it, from a terminal on a desktop)")
	cmd.Flags().BoolVar(&open, "open", false, "only open the page, as the desktop's menu does (default: also print the link)")
	cmd.MarkFlagsMutuallyExclusive("no-browser", "open")
	return cmd
}

func askForPage(ctx context.Context, env *session.Env, want server.Opening) (server.Links, error) {
	daemon, err := env.Daemon(ctx)
	if err != nil {
		return server.Links{}, err
	}
	return daemon.OpenPage(ctx, want)
}

// showError puts an error in the browser, for whoever has no terminal to read it in.
func showError(ctx context.Context, problem error) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	ctx, shown := context.WithTimeout(ctx, browserPatience)
	defer shown()
	page := &http.Server{ReadHeaderTimeout: browserPatience, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Moyai cannot show its page: "+problem.Error()+"\n\nAn installed service starts the daemon when you next log in.", http.StatusServiceUnavailable)
		shown()
	})}
	if err := browse("http://" + listener.Addr().String()); err != nil {
		return err
	}
	go func() { _ = page.Serve(listener) }()
	<-ctx.Done()
	return page.Shutdown(context.WithoutCancel(ctx))
}

var errNoDesktop = errors.New("there is no desktop to open a browser on")

func browse(link string) error {
	switch {
	case runtime.GOOS == "windows":
		return exec.Command("rundll32", "url.dll,FileProtocolHandler", link).Start()
	case runtime.GOOS == "darwin":
		return exec.Command("open", link).Start()
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		return exec.Command("xdg-open", link).Start()
	}
	return errNoDesktop
}
