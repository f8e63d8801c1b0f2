package node_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func failsWith(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error %q does not say %q", err, word)
		}
	}
}

func exists(job *jobs.Job, name string) bool {
	_, err := os.Lstat(filepath.Join(job.Dir, name))
	return err == nil
}

func TestAnIntermediateGoesFromExecutorToExecutor(t *testing.T) {
	me, workers := Pool(t, "a", "b")
	const size = 3 << 20
	job := Job(t, fmt.Sprintf(`
steps:
  - {name: make, run: head -c %d /dev/urandom > big; cksum < big > made, out: [big, made], where: {name: a}}
  - {name: read, run: cksum < big > got, in: [big], out: [got], where: {name: b}}
`, size))
	report, _, err := Run(t, me, job, jobs.Options{})
	Must(t, err)
	equal(t, "checksum", Read(t, job, "got"), Read(t, job, "made"))
	equal(t, "intermediates", fmt.Sprint(report.Intermediates), "[big]")
	equal(t, "the intermediate came back", exists(job, "big"), false)
	equal(t, "block bytes through the submitter", me.Status().BytesReceived, 0)
	if got := workers[1].Status().BytesReceived; got < size {
		t.Errorf("b received %d bytes, want %d", got, size)
	}
}

func TestAStepStaysWithItsInput(t *testing.T) {
	me, _ := Pool(t, "a", "b", "c")
	report, _, err := Run(t, me, Job(t, `
steps:
  - {name: one, run: head -c 2000000 /dev/urandom > x, out: [x]}
  - {name: two, run: cat x x > y, in: [x], out: [y]}
  - {name: three, run: wc -c < y, in: [y]}
`), jobs.Options{})
	Must(t, err)
	for _, task := range report.Tasks {
		equal(t, "peer of "+task.Step, task.Peer, report.Tasks[0].Peer)
	}
}

func TestAJobFindsItsWorkersByEitherRoute(t *testing.T) {
	for name, gossip := range map[string]bool{"gossip alone": true, "the DHT alone": false} {
		t.Run(name, func(t *testing.T) {
			me := Start(t, Config(t, "me", 0).WithRoutes(gossip, !gossip))
			Join(t, me, Config(t, "a", 1).WithRoutes(gossip, !gossip))
			_, stdout, err := Run(t, me, Job(t, `steps: [{name: s, run: echo $MOYAI_PEER}]`), jobs.Options{WaitForPeers: true})
			Must(t, err)
			equal(t, "stdout", stdout, "a\n")
		})
	}
}

func TestStdoutKeepsTheOrderOfStepsAndItems(t *testing.T) {
	me, _ := Pool(t, "a", "b")
	_, stdout, err := Run(t, me, Job(t, `
steps:
  - {name: first, each: [3, 0, 1], run: "sleep 0.{}; echo {}"}
  - {name: long, run: seq 5000}
`), jobs.Options{KeepOrder: true})
	Must(t, err)
	want := "3\n0\n1\n"
	for n := 1; n <= 5000; n++ {
		want += fmt.Sprintln(n)
	}
	equal(t, "stdout is in order", stdout == want, true)
}

func TestAFailureStopsOnlyWhatDependsOnIt(t *testing.T) {
	me, _ := Pool(t, "a")
	job := Job(t, `
steps:
  - {name: bad, run: "echo new > kept; echo partial; echo oops >&2; exit 9", out: [kept], keep: true, retries: 1}
  - {name: after, run: cp kept copy, in: [kept], out: [copy]}
  - {name: apart, run: echo fine > fine, out: [fine]}
`, "kept", "precious")
	report, stdout, err := Run(t, me, job, jobs.Options{})
	failsWith(t, err, jobs.ErrTaskFailed)
	bad := report.Tasks[0]
	equal(t, "failure", fmt.Sprint(bad.State, " ", bad.Peer, " ", bad.Exit, " ", bad.Attempts, " ", bad.Stderr), "failed a 9 2 oops\n")
	equal(t, "dependent", report.Tasks[1].State, jobs.Skipped)
	equal(t, "stdout", stdout, "partial\n")
	equal(t, "existing file", Read(t, job, "kept"), "precious")
	equal(t, "independent result", Read(t, job, "fine"), "fine\n")
}

func TestAJobThatNoPeerCanRunSaysWhatIsMissing(t *testing.T) {
	me, _ := Pool(t, "a")
	for text, missing := range map[string]string{
		`{name: s, run: "true", needs: [no-such-tool]}`: "no-such-tool",
		`{name: s, run: "true", where: {site: /tokyo}}`: "/tokyo",
		`{name: s, call: no-such-function}`:             "no-such-function",
		`{name: s, run: "true", verify: 2}`:             "verify: 2",
	} {
		t.Run(missing, func(t *testing.T) {
			t.Parallel()
			_, _, err := Run(t, me, Job(t, "steps: ["+text+"]"), jobs.Options{})
			failsWith(t, err, jobs.ErrNoPeer, missing)
		})
	}
}

func TestAWorkerCannotSubmit(t *testing.T) {
	me, _ := Pool(t)
	invitation, err := me.Invite(node.InviteOptions{Role: "worker"})
	Must(t, err)
	worker := Start(t, Config(t, "w", 1))
	Must(t, worker.Join(Context(t), invitation.Token))
	_, _, err = Run(t, worker, Job(t, `steps: [{name: s, run: "true"}]`), jobs.Options{})
	failsWith(t, err, nil, "may not submit")
}

func TestAnOfferedFunctionIsCalledByName(t *testing.T) {
	me, _ := Pool(t)
	config := Config(t, "a", 1)
	config.Offers = []string{filepath.Join(t.TempDir(), "append.yaml")}
	Write(t, config.Offers[0], `
name: append
params: [{name: text, mode: inout, type: file}, {name: word, mode: in, type: string}]
run: echo {word} >> {text}
`)
	Join(t, me, config)
	offered, err := me.Functions(Context(t), "append")
	Must(t, err)
	equal(t, "providers", fmt.Sprint(offered[0].Providers), "[a]")
	equal(t, "advertised command", offered[0].Run, "")

	job := Job(t, `
steps:
  - {name: one, call: append, with: {text: notes, word: "it's; $HOME"}}
  - {name: two, call: append, with: {text: notes, word: 007}}
`, "notes", "start\n")
	_, _, err = Run(t, me, job, jobs.Options{})
	Must(t, err)
	equal(t, "notes", Read(t, job, "notes"), "start\nit's; $HOME\n007\n")

	_, _, err = Run(t, me, Job(t, `steps: [{name: s, call: apend}]`), jobs.Options{})
	failsWith(t, err, jobs.ErrNoPeer, `did you mean "append"`)
}

func TestAPlanSendsAndRunsNothing(t *testing.T) {
	me, _ := Pool(t)
	plan, err := me.Plan(Context(t), Job(t, `
steps:
  - {name: count, each: "texts/*", run: "wc -w < {} > counts/{/}", in: [texts], out: ["counts/{/}"]}
  - {name: sum, run: cat counts/* > all, in: ["counts/*", {from: "http://127.0.0.1:1/x", as: x}], out: [all]}
`, "texts/a", "one two", "texts/b", strings.Repeat("x", 2<<20), "texts/c", ""), jobs.Options{})
	Must(t, err)
	equal(t, "tasks", plan.Steps[0].Tasks, 3)
	equal(t, "order", fmt.Sprint(plan.Steps[1].After), "[count]")
	equal(t, "input bytes", plan.InputBytes, 7+2<<20)
	equal(t, "bytes stored", me.Status().DiskUsed, 0)
}

func TestAResultThatCannotBeWrittenIsNotLost(t *testing.T) {
	me, _ := Pool(t, "a")
	job := Job(t, `steps: [{name: s, run: seq 10000 > out/x, out: [out/x]}]`)
	outside := t.TempDir()
	_, err := me.Submit(Context(t), job, jobs.Options{})
	Must(t, err)
	Must(t, os.Symlink(outside, filepath.Join(job.Dir, "out")))
	_, err = me.Wait(Context(t), "last", jobs.Watcher{})
	failsWith(t, err, nil, `"out/x"`, "submit wait")
	entries, _ := os.ReadDir(outside)
	equal(t, "files written through the symlink", len(entries), 0)

	Must(t, os.Remove(filepath.Join(job.Dir, "out")))
	_, err = me.Wait(Context(t), "last", jobs.Watcher{})
	Must(t, err)
	equal(t, "lines", strings.Count(Read(t, job, "out/x"), "\n"), 10000)
}

func TestJobsAreNamedByIDPrefixOrLast(t *testing.T) {
	me, _ := Pool(t, "a")
	_, err := me.Report(Context(t), "last")
	failsWith(t, err, node.ErrUnknownJob)
	var ids []string
	for _, word := range []string{"one", "two"} {
		report, _, err := Run(t, me, Job(t, "steps: [{name: s, run: echo "+word+"}]"), jobs.Options{})
		Must(t, err)
		ids = append(ids, report.ID)
	}
	for name, want := range map[string]string{ids[0]: "one\n", ids[0][:8]: "one\n", "last": "two\n"} {
		var stdout strings.Builder
		Must(t, me.Logs(Context(t), name, jobs.Watcher{Stdout: &stdout}))
		equal(t, "logs of "+name, stdout.String(), want)
	}
	listed, err := me.Jobs(Context(t))
	Must(t, err)
	equal(t, "listing", slices.EqualFunc(listed, ids, func(s jobs.Summary, id string) bool { return s.ID == id && s.State == jobs.Done }), true)
	failsWith(t, me.Cancel(Context(t), "zz"), node.ErrUnknownJob)
}
