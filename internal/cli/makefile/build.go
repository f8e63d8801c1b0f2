// Package makefile runs the recipes of GNU make on the pool. make itself runs here, unchanged
// but for hook.mk, and still decides what is out of date, echoes lines and heeds their
// prefixes. Each line that it would give to a shell is either an errand, or run here after all.
package makefile

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/moyai-net/moyai/internal/cli/errand"
	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/internal/syntax/shell"
)

var (
	//go:embed hook.mk
	hook string
	//go:embed phony.awk
	phonyScript string
	//go:embed line.sh
	lineScript string
)

const (
	hookName = "hook.mk"
	// mostJobs bounds the default of -j, since each line that is under way is a process here.
	mostJobs = 256
)

// Program is a GNU make.
type Program struct {
	Path string
	// namedJobserver is true if it would give its jobserver to every line, and not only to those with a + or $(MAKE).
	namedJobserver bool
}

// Find looks for GNU make 4 or later.
func Find(ctx context.Context) (Program, error) {
	if runtime.GOOS == "windows" {
		return Program{}, errors.New("submit make does not run on Windows; use it under WSL")
	}
	for _, name := range []string{"make", "gmake"} {
		var major, minor int
		version, _ := exec.CommandContext(ctx, name, "--version").Output()
		if _, err := fmt.Sscanf(string(version), "GNU Make %d.%d", &major, &minor); err == nil && major >= 4 {
			return Program{Path: name, namedJobserver: major > 4 || minor >= 4}, nil
		}
	}
	return Program{}, errors.New("this needs GNU make 4 or later on the PATH, as make or gmake")
}

// Hooked reports whether a recipe of submit make has started this process. Any make that it runs uses that job.
func Hooked() bool {
	dir := os.Getenv(errand.DirVariable)
	return dir != "" && slices.Contains(strings.Fields(os.Getenv("MAKEFILES")), filepath.Join(dir, hookName))
}

// Build is one invocation, with all the makes that it starts.
type Build struct {
	// Runs are to be started one after the other.
	Runs []*exec.Cmd

	host *errand.Host
	// environ is this process's, which tasks do not get.
	environ map[string]string
	// cores is nil if the user chose -j. Otherwise it keeps a number that suits the pool from swamping this machine.
	cores    *turns
	archives turns
	headers  headers
	// noSamePaths is set once no peer could show a task its files at their absolute paths.
	noSamePaths atomic.Bool

	mu      sync.Mutex
	makes   map[string]*instance
	problem error
}

var plainPath = lazy.Regexp(`^[\w./+-]+$`)

// Start has a host answer the lines of a make with these arguments.
func Start(h *errand.Host, program Program, args []string) (*Build, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if !plainPath().MatchString(h.Dir()) || !filepath.IsAbs(h.Dir()) {
		return nil, fmt.Errorf("make cannot read a file in %q; set TMPDIR to an absolute path with no spaces or signs in it", filepath.Dir(h.Dir()))
	}
	line := fmt.Sprintf("%sexec %s %s \"$@\"\n", lineScript, shell.Quote(self), LineCommand)
	for name, text := range map[string]string{hookName: hook, "phony.awk": phonyScript, "line.sh": line} {
		if err := os.WriteFile(filepath.Join(h.Dir(), name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	b := &Build{host: h, environ: mapOf(os.Environ()), makes: map[string]*instance{}, archives: turns{width: 1}}
	var own []string
	if program.namedJobserver {
		own = append(own, "--jobserver-style=pipe")
	}
	typed := readArguments(args)
	runs := [][]string{args}
	if !typed.jobs && !readArguments(inheritedFlags()).jobs {
		slots, _ := h.Slots()
		own = append(own, "-j"+strconv.Itoa(min(max(2*slots/max(h.Step.CPUs, 1), 2), mostJobs)))
		b.cores, runs = &turns{width: runtime.NumCPU()}, typed.inTurn()
	}
	for _, args := range runs {
		run := exec.Command(program.Path, slices.Concat(own, args)...) //nolint:noctx // its caller passes signals on
		run.Env = append(os.Environ(), "MAKEFILES="+strings.TrimSpace(filepath.Join(h.Dir(), hookName)+" "+os.Getenv("MAKEFILES")))
		b.Runs = append(b.Runs, run)
	}
	return b, errand.Listen(h, lineSocket, b.answer)
}

// Problem is why a line could not be run. It must fail the build even if make was told to ignore that line's errors.
func (b *Build) Problem() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.problem
}

func (b *Build) fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.problem == nil {
		b.problem = err
	}
}

func mapOf(environ []string) map[string]string {
	variables := map[string]string{}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	return variables
}
