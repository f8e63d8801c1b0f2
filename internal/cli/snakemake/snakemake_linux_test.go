package snakemake_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/testing/testbin"
)

func TestAWorkerWithNoSnakemakeGivesTheFilesOfALocalRun(t *testing.T) {
	if _, err := exec.LookPath("snakemake"); err != nil {
		skip.OutsideCI(t, "snakemake is not installed")
	}
	pool := testbin.NewPool(t, true)
	if seen := pool.Run(`submit exec -- sh -c 'ls -d /usr/bin/snakemake /usr/lib/python3/dist-packages/snakemake /usr/bin/sort || true'`); seen != "/usr/bin/sort\n" {
		t.Fatalf("the worker has %q", seen)
	}
	workflow, err := txtar.ParseFile("testdata/everything.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range workflow.Files {
		pool.Run(`mkdir -p "source/${0%/*}"; printf %s "$1" > "source/$0"`, file.Name, string(file.Data))
	}
	// Both runs have the same absolute paths, which some outputs hold.
	const run = `export DECLARED=declared UNDECLARED=undeclared PYTHONDONTWRITEBYTECODE=1; [ -d run ] || cp -r source run; cd run/project
		"$@" --configfile config/more.yaml --config factor=3 2>&1`
	pool.Run(run, "", "snakemake", "--cores", "2")
	pool.Run(`mv run local`)
	said := pool.Run(run, "", "submit", "snakemake")
	pool.Run(`diff -r -x .snakemake -x benchmarks local run; cd run/project
		[ "$(wc -l < "benchmarks/sort/y z")" = 3 ] && [ ! -w out/joined ] && [ -z "$(ls .snakemake/moyai)" ]`)

	sent := strings.Fields(pool.Run(`submit status last --json | python3 -c 'import json, sys; print(*{step["name"] for step in json.load(sys.stdin)["steps"]})'`))
	slices.Sort(sent)
	if want := "absolute find index join lines listed long missing piece produce-consume scaled shadowed sort split total up"; strings.Join(sent, " ") != want {
		t.Errorf("the pool ran %q, want %s", sent, want)
	}
	for _, notice := range []string{
		"rule here_class runs on this machine, since its run block uses an object of the class Pair",
		"rule here_variable runs on this machine, since it reads the variable UNDECLARED",
		"rule here_append runs on this machine, since it appends to tally",
		"rule here_open runs on this machine, since it appends to opened",
		"rule scaled is also sent what it mentions without declaring: data/",
		"rule listed runs again on this machine, as will its later jobs, since it wrote a path that only its peer has into out/listed",
		"rule missing runs again on this machine, as will its later jobs, since it reads extra/table.txt",
		"rule total is also sent what it mentions without declaring: extra/table.txt, workflow/scripts/summing.py, workflow/scripts/template.txt\n",
	} {
		if !strings.Contains(said, notice) {
			t.Errorf("it did not say %q, but\n%s", notice, said)
		}
	}
	if strings.Contains(said, "never-read") {
		t.Errorf("a job was sent the files of others:\n%s", said)
	}
	if again := pool.Run(run, "", "snakemake", "--cores", "2"); !strings.Contains(again, "Nothing to be done") {
		t.Errorf("plain Snakemake then said\n%s", again)
	}
}
