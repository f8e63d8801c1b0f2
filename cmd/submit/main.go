// Command submit runs jobs on a Moyai network.
package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
)

func main() {
	delayFirstCollection()
	os.Exit(session.Main(&cobra.Command{
		Use:   "submit",
		Short: "Run jobs on a Moyai network",
		Long: `Run jobs on a Moyai network. With no network yet, they run on this machine.

Results and IDs go to stdout, progress and messages to stderr. The exit status
is 0 when done, 1 if a task failed, 2 for bad usage or a bad job file, 3 if no
peer can run the job, and 130 if interrupted.`,
		Example: `  submit each 'ffmpeg -i {} mp3/{/.}.mp3' --out 'mp3/{/.}.mp3' ::: wav/*.wav
  submit run pipeline.yaml
  submit run pipeline.yaml --local 3`,
	},
		runCommand, eachCommand, execCommand, makeCommand, makeLineCommand, snakemakeCommand, snakemakeJobCommand,
		callCommand, functionsCommand, putCommand, getCommand, unpinCommand,
		jobsCommand, statusCommand, logsCommand, debugCommand, whyCommand, waitCommand, cancelCommand, priorityCommand, holdCommand, releaseCommand,
		serveCommand,
	))
}

// delayFirstCollection spares a short command the garbage collector, which would take a fifth of its CPU time.
func delayFirstCollection() {
	const firstAt32MiB = 800
	runtime.AddCleanup(new([32]byte), func(usual int) { debug.SetGCPercent(usual) }, debug.SetGCPercent(firstAt32MiB))
}
