package nodes

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

// work waits as long as its task takes, and writes bytes that follow from
// every byte that it read. A wrong file anywhere thus gives a wrong result.
var work = jobs.Function{Name: "work", Params: []jobs.Param{
	{Name: "step", Mode: jobs.ModeIn, Type: jobs.TypeInt},
	{Name: "item", Mode: jobs.ModeIn, Type: jobs.TypeInt},
	{Name: "to", Mode: jobs.ModeOut, Type: jobs.TypeFile},
}}

type digest = [sha256.Size]byte

// workload turns a world's steps into a job.
type workload struct {
	*scenario.World
	// folders has the folder of each task's output. Outputs that one task reads share one.
	folders [][]int
}

func newWorkload(w *scenario.World) workload {
	l := workload{World: w}
	for step := range w.Steps {
		l.folders = append(l.folders, make([]int, w.Steps[step].Tasks))
		for item := range w.Steps[step].Tasks {
			for first, end := w.Reads(step, item); first < end; end-- {
				l.folders[step-1][end-1] = first
			}
		}
	}
	return l
}

func inputPath(step int, item string) string { return fmt.Sprintf("in%d/%s.dat", step, item) }

func outputPath(step int, folder, item string) string {
	return fmt.Sprintf("out%d/%s/%s.dat", step, folder, item)
}

func (l workload) outputOf(step, item int) string {
	return outputPath(step, strconv.Itoa(l.folders[step][item]), strconv.Itoa(item))
}

// job writes the inputs into dir, and returns the job that reads them.
func (l workload) job(dir string) (*jobs.Job, error) {
	job := &jobs.Job{Name: "simulation", Dir: dir}
	for index, step := range l.Steps {
		table := &jobs.Table{Columns: []string{"item", "folder", "source"}}
		for item := range step.Tasks {
			source, _ := l.Reads(index, item)
			table.Rows = append(table.Rows, []string{strconv.Itoa(item), strconv.Itoa(l.folders[index][item]), strconv.Itoa(source)})
			if step.Input > 0 {
				if err := write(filepath.Join(dir, inputPath(index, strconv.Itoa(item))), l.input(index, item)); err != nil {
					return nil, err
				}
			}
		}
		call := jobs.Step{Name: fmt.Sprint("step", index), Call: work.Name, Each: &jobs.Each{Table: table},
			With: map[string]string{"step": strconv.Itoa(index), "item": "{item}", "to": outputPath(index, "{folder}", "{item}")},
			CPUs: step.CPUs, Copies: step.Copies, Verify: step.Verify, CheckpointEvery: step.Checkpoint.Every}
		if step.Input > 0 {
			call.In = append(call.In, jobs.Input{Path: inputPath(index, "{item}")})
		}
		if index > 0 {
			call.In = append(call.In, jobs.Input{Path: outputPath(index-1, "{source}", "*")})
		}
		job.Steps = append(job.Steps, call)
	}
	return job, nil
}

func noise(size int64, about string) io.Reader {
	return io.LimitReader(rand.NewChaCha8(sha256.Sum256([]byte(about))), size)
}

func (l workload) input(step, item int) io.Reader {
	return noise(l.Steps[step].Input, fmt.Sprint("input", step, item))
}

// output is never so short that it could be right by chance.
func (l workload) output(step, item int, read []digest) io.Reader {
	return noise(max(l.Steps[step].Output, sha256.Size), fmt.Sprint("output", step, item, read))
}

// perform runs one task. It calls wait for the time that the task takes.
func (l workload) perform(t *node.Task, wait func(step, item int) error) error {
	step, stepErr := strconv.Atoi(t.Values["step"])
	item, itemErr := strconv.Atoi(t.Values["item"])
	if err := errors.Join(stepErr, itemErr); err != nil {
		return err
	}
	var paths []string
	if l.Steps[step].Input > 0 {
		paths = append(paths, inputPath(step, strconv.Itoa(item)))
	}
	for from, end := l.Reads(step, item); from < end; from++ {
		paths = append(paths, l.outputOf(step-1, from))
	}
	dir := strings.TrimSuffix(t.Paths["to"], filepath.FromSlash(l.outputOf(step, item)))
	var read []digest
	for _, path := range paths {
		sum, err := sumFile(filepath.Join(dir, path))
		if err != nil {
			return err
		}
		read = append(read, sum)
	}
	if err := wait(step, item); err != nil {
		return err
	}
	return write(t.Paths["to"], l.output(step, item, read))
}

// check compares the results in dir with those of running the steps in order.
func (l workload) check(dir string) error {
	var before []digest
	for index, step := range l.Steps {
		sums := make([]digest, step.Tasks)
		for item := range sums {
			var read []digest
			if step.Input > 0 {
				own, _ := sum(l.input(index, item)) // noise cannot fail
				read = append(read, own)
			}
			first, end := l.Reads(index, item)
			sums[item], _ = sum(l.output(index, item, append(read, before[first:end]...)))
		}
		before = sums
	}
	for item, want := range before {
		path := l.outputOf(len(l.Steps)-1, item)
		if got, err := sumFile(filepath.Join(dir, path)); err != nil || got != want {
			return fmt.Errorf("the result %s is wrong or missing", path)
		}
	}
	return nil
}

func sum(content io.Reader) (digest, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, content)
	return digest(hash.Sum(nil)), err
}

func sumFile(path string) (digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return digest{}, err
	}
	defer file.Close()
	return sum(file)
}

func write(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
