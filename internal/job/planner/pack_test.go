package planner_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/jobs"
)

func TestMistakesShowBeforeAnythingIsStored(t *testing.T) {
	const first = `name: build, run: c, in: [ref.fa, {from: "http://localhost/x", as: x}], out: [index, folder]` + "\n"
	const gated = `name: map, run: c, each: "folder/*", out: "sums/{/}"` + "\n"
	for _, test := range []struct{ steps, at, want string }{
		{`name: s, run: c, in: [ref.fa, indx]`, "3:34", `step "s" reads "indx", but no earlier step writes it and ./indx does not exist
  did you mean "index", written by step "build"?`},
		{`name: s, run: c, in: ref.fq`, "3:25", `did you mean "ref.fa"?`},
		{`name: s, run: c, in: raeds/a.fq`, "3:25", `did you mean "reads/a.fq"?`},
		{"name: s, run: c, in: late\nname: t, run: c, out: late", "3:25", `step "t" writes it, but steps run from top to bottom`},
		{`name: s, run: c, each: "raeds/*.fq"`, "3:27", `matches nothing in the job's folder or among the outputs of earlier steps
  did you mean "reads/*.fq"?`},
		{`name: s, run: c, each: "../absent/*"`, "3:27", `reads "../absent/*", which matches nothing`},
		{`name: s, run: c, in: "*.bam"`, "3:25", `reads "*.bam", which matches nothing`},
		{`name: s, run: c, each: "reads/*", in: "{.}.idx"`, "3:42", `reads "reads/b.idx"`},
		{`name: s, run: c, in: ref.fa/x`, "3:25", `"ref.fa/x"`},
		{gated + `name: s, run: c, in: ["sums/*", absent]`, "4:36", `reads "absent"`},
		{`name: s, run: c, each: "reads/*", out: all`, "3:43", `has two tasks that write "all": those for "reads/a.fq" and "reads/a.idx"`},
		{`name: s, run: c, each: [a, a/b], out: [ "log{#}", "{}"]`, "3:54", `writes "a" for "a", and "a/b" inside it for "a/b"`},
		{gated + `name: s, run: c, each: [1, 2], in: "sums/*", out: all`, "4:54", `two tasks that write "all"`},
		{`name: s, run: c, each: [a, ../b], out: "{}.txt"`, "3:43", `writes "../b.txt", which is outside the job's folder`},
		{`name: s, run: c, each: [/etc/hosts], in: "{}"`, "3:45", `reads "/etc/hosts", which is outside the job's folder`},
		{`name: s, run: c, each: [.], out: "{}"`, "3:37", `writes the job's folder itself`},
		{`name: s, run: c, each: [../x], in: [{from: "http://localhost/", as: "{}"}]`, "3:40", `outside the job's folder`},
		{`name: s, run: c, each: "folder/*", in: [{from: "http://localhost/{}", as: y}]`, "3:44", `depends on its item`},
		{`name: s, call: upper, with: {txet: ref.fa, result: r}`, "3:", `did you mean "text"?`},
		{`name: s, call: upper, with: {text: ref.fa}`, "3:", `calls upper without "result"`},
		{`name: s, call: upper, with: {text: reads, result: r}`, "3:", `needs a file, but "reads" is a folder`},
		{`name: s, call: tidy, with: {tree: ref.fa}`, "3:", `needs a folder, but "ref.fa" is a file`},
		{`name: s, call: upper, with: {text: ref.fa, result: ../r}`, "3:", `outside the job's folder`},
		{`name: s, call: scale, each: [1, two], with: {n: "{}", note: x}`, "3:", `"two" is not a whole number`},
		{`name: s, call: scale, with: {n: "@absent", note: x}`, "3:", `reads "absent"`},
		{`name: s, wasm: absent.wasm`, "3:19", `reads "absent.wasm"`},
	} {
		files := newStore()
		_, err := planner.Pack(t.Context(), load(t, named("ref.fa reads/a.fq reads/a.idx reads/b.fq"), first+test.steps), files.sources())
		mistake, ok := errors.AsType[*jobs.Error](err)
		if !ok || !strings.Contains(err.Error(), "job.yaml:"+test.at) || !strings.Contains(err.Error(), test.want) || len(files.taken) > 0 {
			t.Errorf("%s\n got %v, after storing %q\nwant job.yaml:%s and %s", test.steps, err, files.taken, test.at, test.want)
		} else if mistake.Remedy == "" && !strings.Contains(mistake.Message, "cannot read") {
			t.Errorf("%s\nhas no remedy: %v", test.steps, err)
		}
	}
}

func TestPackTakesOnlyWhatIsReadAndEachOnce(t *testing.T) {
	r := start(t, load(t, named("ref unused i/1 i/2 m/stale parts/stale sums/stale total"), `
		name: a, run: c, each: "i/*", in: [ref, ./ref, {from: "http://localhost/db", as: "db{#}"}], out: "m/{/}"
		name: b, run: c, in: ["m/*", i/1, {from: "http://localhost/db", as: db}], out: "parts/*"
		name: c, run: c, each: "parts/*", in: "{}", out: "sums/{/}"
		name: d, run: c, in: "sums/*", out: total
		name: e, run: c, in: total`), makes)
	var names []string
	for _, file := range r.bundle.Files() {
		names = append(names, string(file.Data))
	}
	expect(t, "files", names, "i/1 i/2 ref http://localhost/db")
	if len(r.store.taken) != len(names) {
		t.Errorf("stored %q", r.store.taken)
	}
}

func TestItemsThatNameFiles(t *testing.T) {
	job := load(t, named("a.txt d/x ../far/a.txt ../near/a.txt ../near/a.txt.idx"), `name: s, run: [p, "{}"]`)
	far := filepath.Join(filepath.Dir(job.Dir), "far", "a.txt")
	for item, want := range map[string]string{ // what the task finds at its argument
		"a.txt": "a.txt", "./a.txt": "a.txt", "d/../a.txt": "a.txt", "../job/a.txt": "a.txt", filepath.Join(job.Dir, "a.txt"): "a.txt",
		"../near/a.txt": "../near/a.txt", far: "../far/a.txt", "d/": "d/x", "../far": "../far/a.txt",
		"absent": "", "": "", "/": "", os.DevNull: "", "*": "", strings.Repeat("long", 2000): "",
	} {
		job.Steps[0].Each = &jobs.Each{Values: []string{item, far}, SendFiles: true}
		r := start(t, job, func(spec task.Spec, inputs tree) tree {
			var found []string
			argument := spec.Command.Argv[1]
			for name, content := range inputs {
				if within(name, path.Clean(argument)) {
					found = append(found, content)
				}
			}
			expect(t, fmt.Sprintf("%.40q as %.80q", item, argument), found, want)
			if spec.Item != item || len(inputs) != len(found) || want == "" && argument != item || want != "" && path.Base(argument) != filepath.Base(item) {
				t.Errorf("%.40q is the item %.40q and the argument %.80q, with the inputs %q", item, spec.Item, argument, inputs)
			}
			return tree{}
		})
		r.step(0)
		expect(t, "problems", r.problems, "")
	}
}

func TestGlobOutsideTheFolder(t *testing.T) {
	var seen []string
	r := start(t, load(t, named("../far/a.bam ../far/a.bam.bai ../far/other"), `
		name: a, run: c, each: "../far/*.bam", in: "{}.bai", out: "{/.}.txt"
		name: b, run: c, in: .`), func(spec task.Spec, inputs tree) tree {
		seen = append(seen, spec.Item+":")
		for _, name := range sortedKeys(inputs) {
			seen = append(seen, path.Base(name))
		}
		return makes(spec, inputs)
	})
	r.finish()
	expect(t, "tasks read", seen, "../far/a.bam: a.bam a.bam.bai : a.txt job.yaml")
}

func TestGlobsAndSymlinks(t *testing.T) {
	job := load(t, named("d/a.txt ../far/b.txt"), `name: s, run: c, in: ["d/**/*.txt", "link/*"]`)
	for name, target := range map[string]string{"link": "../far", "d/circle": ".", "d/dangling.txt": "absent"} {
		if err := os.Symlink(target, filepath.Join(job.Dir, name)); err != nil {
			skip.OutsideCI(t, "%v", err)
		}
	}
	spec, _, err := start(t, job, makes).plan.Resolve(0)
	must(t, err)
	var names []string
	for _, input := range spec.Inputs {
		names = append(names, input.Entry.Path)
	}
	expect(t, "inputs", names, "d/a.txt link/b.txt")
}

func TestErrorsOfSources(t *testing.T) {
	job := load(t, named("a"), `name: s, run: c, in: a`)
	failing := func(ctx context.Context, cause error) error {
		sources := newStore().sources()
		sources.Import = func(context.Context, string) (task.File, error) { return task.File{}, cause }
		_, err := planner.Pack(ctx, job, sources)
		return err
	}
	if err := failing(t.Context(), fs.ErrPermission); !strings.HasSuffix(fmt.Sprint(err), `job.yaml:2:25: step "s" cannot read "a": permission denied`) {
		t.Errorf("an unreadable input gives %v", err)
	}
	if err := failing(t.Context(), blocks.ErrNoSpace); !errors.Is(err, blocks.ErrNoSpace) {
		t.Errorf("a full disk gives %v", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := failing(cancelled, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled context gives %v", err)
	}
	if _, err := planner.Pack(t.Context(), load(t, nil, `name: s, call: absent`), newStore().sources()); !errors.Is(err, errNotOffered) {
		t.Errorf("an unknown function gives %v", err)
	}
}
