package makefile

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/moyai-net/moyai/internal/cli/errand"
)

const (
	// LineCommand is the subcommand of submit that calls [RunLine].
	LineCommand = "make-line"
	lineSocket  = "line"
	// ruleVariable holds the path of a make's log, a space, and the target.
	ruleVariable = "MOYAI_MAKE_RULE"
	// turnVariable is set below a line that holds one of this machine's cores, so that nothing there waits for another.
	turnVariable = "MOYAI_MAKE_TURN"
)

// line is what make has given to its shell.
type line struct {
	// Argv is the shell, its flags, and last the text.
	Argv, Environ []string
	Dir           string
	PID           int
}

// verdict says how a line ended, or that it is to run here.
type verdict struct {
	Exit          int
	Here, HasTurn bool
}

// RunLine is what the process does that make starts for a line. If the line is to run here, the process becomes its shell.
func RunLine(ctx context.Context, argv []string, stdout, stderr io.Writer) (status int, err error) {
	v := verdict{Here: true}
	if !readArguments(inheritedFlags()).pretend && !isShellFunction() {
		dir, err := syscall.Getwd()
		if err != nil {
			return 0, err
		}
		if v, err = errand.Call[verdict](ctx, lineSocket, line{Argv: argv, Environ: os.Environ(), Dir: dir, PID: os.Getpid()}, stdout, stderr); err != nil {
			return 0, err
		}
	}
	if ctx.Err() != nil {
		return exitInterrupted, nil //nolint:nilerr // make and the host say so
	} else if !v.Here {
		return v.Exit, nil
	}
	environ := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, ruleVariable+"=") })
	if v.HasTurn {
		environ = append(environ, turnVariable+"=1")
	}
	return 0, Become(argv, environ)
}

// Become replaces this process with another program.
func Become(argv, environ []string) error {
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, argv, environ)
}

// isShellFunction reports whether make reads the output itself. From release 4.4 on, $(shell) in a recipe looks like a line in every other way.
func isShellFunction() bool {
	own, err := os.Stdout.Stat()
	makes, unknown := os.Stat(fmt.Sprintf("/proc/%d/fd/1", os.Getppid()))
	return err == nil && unknown == nil && own.Mode().Type() == fs.ModeNamedPipe && !os.SameFile(own, makes)
}
