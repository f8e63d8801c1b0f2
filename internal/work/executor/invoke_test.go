package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

func idle(context.Context, *Invocation) error { return nil }

func TestGoFunctionFailsItsTaskAndNothingElse(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		for i, fault := range []struct {
			run            func(context.Context, *Invocation) error
			reason, stderr string
		}{
			{func(context.Context, *Invocation) error { return errors.New("no luck") }, "no luck", ""},
			{func(context.Context, *Invocation) error { panic("oops") }, "panic: oops", "invoke_test.go"},
			{func(context.Context, *Invocation) error { runtime.Goexit(); return nil }, "without returning", ""},
			{func(ctx context.Context, _ *Invocation) error { <-ctx.Done(); return nil }, "ran past its timeout of 5s", ""},
		} {
			f := jobs.Function{Name: fmt.Sprint("f", i)}
			r.register(f, fault.run)
			receipt := r.open(alice, f.Name, needOf(f)).run(task.Spec{Timeout: 5 * time.Second})
			failed(t, receipt, task.TaskFault, fault.reason)
			contains(t, "stderr", string(receipt.Stderr), fault.stderr)
		}
		if err := r.Register(nap, idle); err == nil {
			t.Error("a name was registered twice")
		}
	})
}

func TestGoFunctionPrintsAnyAmount(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		f := jobs.Function{Name: "count", Params: []jobs.Param{
			{Name: "n", Mode: jobs.ModeIn, Type: jobs.TypeInt}, {Name: "sum", Mode: jobs.ModeOut, Type: jobs.TypeInt}}}
		r.register(f, func(_ context.Context, in *Invocation) error {
			var n int
			_, _ = fmt.Sscan(in.Values["n"], &n)
			for range n {
				fmt.Fprint(in.Stdout, "123456789\n")
				fmt.Fprint(in.Stderr, "abcdefg\n")
			}
			in.Values["sum"] = "42"
			return nil
		})
		c := r.open(alice, "j", needOf(f))
		for _, n := range []int{0, 1, 1000, 20_000, 1} {
			receipt := c.succeed(task.Spec{Outputs: []task.Output{{Path: "value", Print: true}},
				Command: task.Command{Args: []task.Arg{{Name: "n", Value: fmt.Sprint(n)}, {Name: "sum", Path: "value"}}}})
			equal(t, "stdout is whole", r.read(receipt.Stdout) == strings.Repeat("123456789\n", n)+"42\n", true)
			equal(t, "stdout is inline", receipt.Stdout.Inline(), n <= 1)
			equal(t, "stderr", len(receipt.Stderr), min(8*n, task.MaxStderr))
			equal(t, "outputs", receipt.Outputs, nil)
		}
	})
}

func TestAFunctionsInputsAreWritable(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		f := jobs.Function{Name: "modes"}
		r.register(f, func(_ context.Context, in *Invocation) error {
			return fs.WalkDir(os.DirFS(in.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					fmt.Fprintln(in.Stdout, name, must(entry.Info()).Mode()&0o200 != 0)
				}
				return err
			})
		})
		receipt := r.open(alice, "j", needOf(f)).succeed(task.Spec{
			Inputs:  []task.File{inline("a", "1"), inline("b", "2"), inline("c.log", "3"), r.folder("d", "x"), r.folder("e", "x")},
			Outputs: []task.Output{{Path: "b"}, {Path: "*.log", Glob: true}, {Path: "d"}},
		})
		equal(t, "writable", r.read(receipt.Stdout), "a true\nb true\nc.log true\nd/x true\ne/x true\n")
	})
}

// folder stores on the holder a folder whose files hold their own names.
func (r *rig) folder(path string, names ...string) task.File {
	dir := r.t.TempDir()
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600); err != nil {
			r.t.Fatal(err)
		}
	}
	entry, _, err := r.holder.store.Import(r.t.Context(), r.holder.store.NewPin(), dir)
	entry.Path = path
	return task.File{Entry: must(entry, err)}
}

func TestBadTasksAreRefusedBeforeTheyRun(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		forged := inline("in", "true")
		forged.Data = []byte("fake")
		for reason, change := range map[string]func(*task.Spec){
			"bad input":              func(s *task.Spec) { s.Inputs = []task.File{inline("../in", "x")} },
			"does not match its CID": func(s *task.Spec) { s.Inputs = []task.File{forged} },
			`output "/etc/passwd"`:   func(s *task.Spec) { s.Outputs = []task.Output{{Path: "/etc/passwd"}} },
			`output "../*"`:          func(s *task.Spec) { s.Outputs = []task.Output{{Path: "../*", Glob: true}} },
			`output "/*"`:            func(s *task.Spec) { s.Outputs = []task.Output{{Path: "/*", Glob: true}} },
			"too intricate":          func(s *task.Spec) { s.Outputs = []task.Output{{Path: strings.Repeat("{a,b}", 30), Glob: true}} },
			"variable":               func(s *task.Spec) { s.Env = []string{"=x"} },
			"gives 0 arguments":      func(s *task.Spec) { s.Command.Args = nil },
			`in the place of "for"`:  func(s *task.Spec) { s.Command.Args[0].Name = "four" },
			"no path inside":         func(s *task.Spec) { s.Command.Args[0] = task.Arg{Name: "for", Path: "../x"} },
		} {
			spec := napFor(0, "")
			change(&spec)
			failed(t, c.run(spec), task.TaskFault, reason)
		}
		equal(t, "runs", r.started.Load(), 0)
	})
}
