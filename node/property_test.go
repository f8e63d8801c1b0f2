package node_test

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

var seeds = flag.Uint64("seeds", 12, "how many random jobs run on real peers")

// oracle runs steps with bash, from top to bottom in one folder.
type oracle struct {
	*testing.T
	*rand.Rand
	dir string
}

func (o oracle) pick(choices ...string) string { return choices[o.IntN(len(choices))] }

func (o oracle) glob(pattern string) []string {
	matches, err := fs.Glob(os.DirFS(o.dir), pattern)
	Must(o, err)
	return matches
}

// step makes up a step from the files that there are now. Every output tells what its task read.
func (o oracle) step(name string) jobs.Step {
	a, b := o.pick(o.glob("*/*")...), o.pick(o.glob("*/*")...)
	siblings := filepath.Dir(a) + "/*"
	// Short files ride in messages, and long ones are fetched.
	padding := "; seq " + o.pick("1", "3000")
	reads := func(paths ...string) (in []jobs.Input) {
		for _, path := range paths {
			in = append(in, jobs.Input{Path: path})
		}
		return in
	}
	return []jobs.Step{
		{Run: fmt.Sprintf("(cksum %s %s%s) > %s/x", a, b, padding, name), In: reads(a, b), Out: []string{name + "/x"}},
		{Run: fmt.Sprintf("sum=$(cksum %s); echo $sum >> %s", b, a), In: reads(a, b), Out: []string{a}},
		{Run: "echo " + name + " > " + a, Out: []string{a}},
		{Run: "(cksum {}" + padding + ") > " + name + "/{/}", Each: &jobs.Each{Glob: siblings}, Out: []string{name + "/{/}"}},
		{Run: "echo " + name + " {#} >> {}", Each: &jobs.Each{Glob: siblings}, Out: []string{"{}"}},
		{Run: fmt.Sprintf("(echo {}; cksum %s) > %s/{}", a, name), Each: &jobs.Each{Values: []string{"p", "q"}}, In: reads(a), Out: []string{name + "/{}"}},
		{Run: fmt.Sprintf("cksum %s %s | split -l 1 - %s/part", a, b, name), In: reads(a, b), Out: []string{name + "/*"}},
		{Run: fmt.Sprintf("mkdir -p %[2]s; cksum %[1]s > %[2]s/all", siblings, name), In: reads(filepath.Dir(a)), Out: []string{name}},
	}[o.IntN(8)]
}

func (o oracle) run(step jobs.Step) {
	items := []string{""}
	if step.Each != nil {
		items = slices.Concat(step.Each.Values, o.glob(step.Each.Glob))
	}
	for i, item := range items {
		fill := strings.NewReplacer("{}", item, "{/}", filepath.Base(item), "{#}", fmt.Sprint(i+1)).Replace
		Must(o, os.MkdirAll(filepath.Join(o.dir, filepath.Dir(fill(step.Out[0]))), 0o755))
		bash := exec.Command("bash", "-e", "-o", "pipefail", "-c", fill(step.Run))
		bash.Dir = o.dir
		Must(o, bash.Run())
	}
}

func (o oracle) files() map[string]string {
	files := map[string]string{}
	for _, name := range o.glob("*/*") {
		files[name] = Read(o, &jobs.Job{Dir: o.dir}, name)
	}
	return files
}

func TestRandomJobsGiveWhatRunningInOrderGives(t *testing.T) {
	me, _ := Pool(t, "a", "b", "c")
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			o, job := oracle{t, rand.New(rand.NewPCG(seed, 0)), t.TempDir()}, &jobs.Job{Dir: t.TempDir()}
			// Inputs have a folder each, since a glob over outputs matches no local file.
			for _, name := range []string{"one/a", "two/b"} {
				Write(t, filepath.Join(o.dir, name), name)
				Write(t, filepath.Join(job.Dir, name), name)
			}
			for i := range 4 + o.IntN(8) {
				name := fmt.Sprint("s", i)
				step := o.step(name)
				if step.Name = name; o.IntN(2) == 0 {
					step.Where = map[string]string{"name": o.pick("a", "b", "c")}
				}
				o.run(step)
				job.Steps = append(job.Steps, step)
				t.Log(step.Run, step.Each)
			}
			_, _, err := Run(t, me, job, jobs.Options{KeepAll: true})
			Must(t, err)
			want, got := o.files(), oracle{T: t, dir: job.Dir}.files()
			equal(t, "files", fmt.Sprint(slices.Sorted(maps.Keys(got))), fmt.Sprint(slices.Sorted(maps.Keys(want))))
			for name := range want {
				if got[name] != want[name] {
					t.Errorf("%s: got %.200q, want %.200q", name, got[name], want[name])
				}
			}
		})
	}
}
