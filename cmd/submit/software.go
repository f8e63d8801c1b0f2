package main

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/jobs"
)

func addSoftwareFlags(f *pflag.FlagSet, step *jobs.Step) {
	f.StringArrayVar(&step.Software, "software", nil, "the `PATH` of an environment, an application or a program to send along (repeats; default: use the peers' own)")
	f.StringVar(&step.Image, "image", "", "a container `IMAGE` to run in: an archive, an OCI layout or NAME:TAG (default: the peer's own system)")
}

// searchPaths are this shell's, since a daemon has others.
func searchPaths() map[string]string {
	return map[string]string{"PATH": os.Getenv("PATH"), "LD_LIBRARY_PATH": os.Getenv("LD_LIBRARY_PATH")}
}

// showPacking says, ever more rarely, how far a job's software has been stored, until stop is called.
func showPacking(ctx context.Context, env *session.Env, conn *session.Session, job *jobs.Job) (stop func()) {
	const first, rarest = 2 * time.Second, time.Minute
	var names []string
	for _, step := range job.Steps {
		names = append(append(names, step.Image), step.Software...)
	}
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		for wait := first; ; wait = min(wait*3/2, rarest) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(wait):
			}
			packings, _ := conn.Packings(ctx) // the submission itself reports a daemon that has gone
			for _, p := range packings {
				switch {
				case p.Dir != job.Dir || !slices.Contains(names, p.Name) || p.StoredBytes == 0:
				case p.TotalBytes == 0:
					env.Say("storing %s: %s", terminal.Clean(p.Name), terminal.Bytes(p.StoredBytes))
				default:
					env.Say("storing %s: %s of %s", terminal.Clean(p.Name), terminal.Bytes(p.StoredBytes), terminal.Bytes(p.TotalBytes))
				}
			}
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

func sayDigests(env *session.Env, submitted jobs.Summary) {
	for _, name := range slices.Sorted(maps.Keys(submitted.Images)) {
		env.Say("the image %s is %s", terminal.Clean(name), terminal.Clean(submitted.Images[name]))
	}
}
