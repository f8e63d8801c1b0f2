package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/job/registry"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

// ran lists the tasks whose receipts were not reused.
func ran(report *jobs.Report) string {
	var names []string
	for _, task := range report.Tasks {
		if !task.Cached {
			names = append(names, task.Step+task.Item)
		}
	}
	return fmt.Sprint(names)
}

func TestResumeRerunsOnlyWhatChanged(t *testing.T) {
	config := Config(t, "me", 0)
	me := Start(t, config)
	tool := filepath.Join(t.TempDir(), "shout")
	install := func(script string) { Must(t, os.WriteFile(tool, []byte("#!/bin/sh\n"+script+"\n"), 0o755)) }
	install("tr a-z A-Z")
	worker := Config(t, "a", 1)
	worker.Programs = map[string]string{"shout": tool}
	Join(t, me, worker)

	job := Job(t, `
steps:
  - {name: "pad ", each: "in/*", run: "(cat {}; seq 5000) > mid/{/}", out: ["mid/{/}"]}
  - {name: heads, run: sh heads.sh > heads, in: [heads.sh, "mid/*"], out: [heads]}
  - {name: loud, run: shout < heads > loud, in: [heads], out: [loud]}
`, "in/x", "x\n", "in/y", "y\n", "heads.sh", "head -qn1 mid/*\n")
	expect := func(resume bool, tasks, result string) {
		t.Helper()
		report, _, err := Run(t, me, job, jobs.Options{Resume: resume})
		Must(t, err)
		equal(t, "tasks that ran", ran(report), tasks)
		equal(t, "result", Read(t, job, "loud"), result)
	}
	const all = "[pad in/x pad in/y heads loud]"
	expect(true, all, "X\nY\n")
	Must(t, os.Remove(filepath.Join(job.Dir, "loud")))
	expect(true, "[]", "X\nY\n")

	Write(t, filepath.Join(job.Dir, "in/y"), "z\n")
	expect(true, "[pad in/y heads loud]", "X\nZ\n")
	Write(t, filepath.Join(job.Dir, "heads.sh"), "head -qn1 mid/x\n")
	expect(true, "[heads loud]", "X\n")
	install("sed 's/$/!!/'")
	expect(true, "[loud]", "x!!\n")
	expect(false, all, "x!!\n")
}

func TestResumeRetriesWhatFailed(t *testing.T) {
	me, _ := Pool(t, "a")
	job := Job(t, `steps: [{name: "s ", each: [good, bad], run: "test {} = good", retries: 0}]`)
	for _, want := range []string{"[s good s bad]", "[s bad]"} {
		report, _, err := Run(t, me, job, jobs.Options{Resume: true})
		failsWith(t, err, jobs.ErrTaskFailed)
		equal(t, "tasks that ran", ran(report), want)
	}
}

func TestResumeAfterAFailedRedoRunsTheTask(t *testing.T) {
	me, _ := Pool(t, "a")
	// A step's limits are not in its key, so all three jobs have the same task.
	job := Job(t, `steps: [{name: s, run: "sleep 0.3; echo > o", out: [o], retries: 0}]`)
	_, _, err := Run(t, me, job, jobs.Options{})
	Must(t, err)
	job.Steps[0].Timeout = time.Millisecond
	redo, err := registry.Of(me).Submit(t.Context(), job, registry.Options{Redo: []string{"s"}})
	Must(t, err)
	_, err = me.Wait(t.Context(), redo.ID, jobs.Watcher{})
	failsWith(t, err, jobs.ErrTaskFailed)
	job.Steps[0].Timeout = 0
	for _, want := range []string{"[s]", "[]"} {
		report, _, err := Run(t, me, job, jobs.Options{Resume: true})
		Must(t, err)
		equal(t, "tasks that ran", ran(report), want)
	}
}

func TestResumeKnowsAFolderByAnyOfItsNames(t *testing.T) {
	me, _ := Pool(t, "a")
	job := Job(t, `steps: [{name: add, run: "echo x >> n", in: [n], out: [n]}, {name: bad, run: "false", retries: 0}]`, "n", "")
	link := filepath.Join(t.TempDir(), "link")
	Must(t, os.Symlink(job.Dir, link))
	for _, dir := range []string{link, job.Dir, link} {
		job.Dir = dir
		_, _, err := Run(t, me, job, jobs.Options{Resume: true})
		failsWith(t, err, jobs.ErrTaskFailed)
		equal(t, "the file that is updated in place", Read(t, job, "n"), "x\n")
	}
}
