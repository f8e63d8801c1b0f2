// Package snakemake starts the user's Snakemake with a driver that hands its jobs to the pool.
//
// The driver is Python, in moyai_snakemake. For each job it starts a submit, which calls [Relay].
package snakemake

import (
	"bufio"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/cli/errand"
)

//go:embed start.py moyai_snakemake/*.py
var driver embed.FS

// settings are described in the driver's __init__.py.
type settings struct {
	RunJob  []string `json:"run_job"`
	Slots   int      `json:"slots"`
	Widest  int      `json:"widest"`
	Passed  []string `json:"passed"`
	Cache   string   `json:"cache"`
	Private string   `json:"private"`
}

// Python returns the words that start the interpreter of the snakemake on the PATH.
func Python() ([]string, error) {
	program, err := exec.LookPath("snakemake")
	if err != nil {
		return nil, fmt.Errorf("%w\n  install Snakemake on this machine, or activate its environment; the peers need none", err)
	}
	file, err := os.Open(program)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	const longestLine = 4096
	line, _ := bufio.NewReader(io.LimitReader(file, longestLine)).ReadString('\n')
	if command, ok := strings.CutPrefix(line, "#!"); ok {
		words := strings.Fields(command)
		if slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(filepath.Base(word), "python") }) {
			return words, nil
		}
	}
	// The script is a version manager's shim, or an environment's whose path would not fit into a first line.
	if beside, err := exec.LookPath(filepath.Join(filepath.Dir(program), "python3")); err == nil {
		return []string{beside}, nil
	}
	return nil, fmt.Errorf("cannot tell which Python runs %s\n  put the bin folder of Snakemake's environment first on your PATH", program)
}

// Start has a host take Snakemake's jobs, and returns the command that runs Snakemake under the driver.
func Start(h *errand.Host, python, args []string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	s := settings{RunJob: []string{self, JobCommand}, Passed: slices.AppendSeq([]string{}, maps.Keys(h.Step.Env)), Cache: filepath.Join(cache, "moyai", "snakemake")}
	s.Slots, s.Widest = h.Slots()
	s.Private = errand.Private().String()
	encoded, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(h.Dir(), "driver")
	if err := os.CopyFS(dir, driver); err != nil {
		return nil, err
	}
	err = errand.Listen(h, socket, func(ctx context.Context, j job, stdout, stderr io.Writer) (answer, error) {
		return j.run(ctx, h, stdout, stderr)
	})
	return exec.Command(python[0], slices.Concat(python[1:], []string{filepath.Join(dir, "start.py"), string(encoded)}, args)...), err
}
