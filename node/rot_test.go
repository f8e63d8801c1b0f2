package node_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/blocks"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// bulky has two leaves, and is what `yes abc | head -n 300000` prints.
var bulky = strings.Repeat("abc\n", 300_000)

// rotBulky waits until a peer stores bulky, and changes its copy as a failing disk would.
func rotBulky(t *testing.T, peer node.Config) (path string) {
	t.Helper()
	Until(t, "the file to be stored", func() bool {
		paths, _ := filepath.Glob(filepath.Join(peer.Home, "blocks", "objects", blocks.Sum([]byte(bulky)).String()+"*[0-9]"))
		path = strings.Join(paths, "")
		return path != ""
	})
	info, err := os.Stat(path)
	Must(t, err)
	Write(t, path, bulky[:len(bulky)-4]+"rot\n")
	Must(t, os.Chtimes(path, time.Time{}, info.ModTime()))
	return path
}

// runOnLatecomer submits a job that needs the peer "late", which joins once meanwhile has returned.
func runOnLatecomer(t *testing.T, me *node.Node, job *jobs.Job, meanwhile func()) (string, error) {
	t.Helper()
	submitted, err := me.Submit(Context(t), job, jobs.Options{WaitForPeers: true})
	Must(t, err)
	meanwhile()
	Join(t, me, Config(t, "late", 1))
	var stdout bytes.Buffer
	_, err = me.Wait(Context(t), submitted.ID, jobs.Watcher{Stdout: &stdout})
	return stdout.String(), err
}

const readsLastLine = `steps: [{name: read, run: tail -n 1 data, in: [data], retries: 0}]`

func TestARottenInputIsMadeAgainFromTheUsersFile(t *testing.T) {
	config := Config(t, "me", 0)
	stdout, err := runOnLatecomer(t, Start(t, config), Job(t, readsLastLine, "data", bulky), func() { rotBulky(t, config) })
	Must(t, err)
	equal(t, "stdout", stdout, "abc\n")
}

func TestARottenInputThatTheUserHasChangedIsBlamedOnTheDisk(t *testing.T) {
	config, job := Config(t, "me", 0), Job(t, readsLastLine, "data", bulky)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	Must(t, err)
	t.Cleanup(func() { log.Close() })
	config.Logger = slog.New(slog.NewTextHandler(log, nil))
	me := Start(t, config)
	_, err = runOnLatecomer(t, me, job, func() {
		rotBulky(t, config)
		Write(t, filepath.Join(job.Dir, "data"), "edited\n")
	})
	failsWith(t, err, jobs.ErrTaskFailed)
	listed, err := me.Jobs(Context(t))
	Must(t, err)
	report, err := me.Report(Context(t), listed[0].ID)
	Must(t, err)
	if got := report.Tasks[0].Error; !strings.Contains(got, "damaged on its disk") {
		t.Errorf("the task's error is %q", got)
	}
	if said, _ := os.ReadFile(log.Name()); !bytes.Contains(said, []byte("was damaged, and cannot be made again from "+filepath.Join(job.Dir, "data"))) {
		t.Errorf("the log does not name the file:\n%s", said)
	}

	Write(t, filepath.Join(job.Dir, "data"), bulky)
	_, stdout, err := Run(t, me, job, jobs.Options{})
	Must(t, err)
	equal(t, "stdout of the next job", stdout, "abc\n")
}

func TestARottenOutputIsMadeAgainByItsTask(t *testing.T) {
	me, _ := Pool(t)
	config := Config(t, "maker", 1)
	maker := Join(t, me, config)
	job := Job(t, `
steps:
  - {name: make, run: head -n 300000 <(yes abc) > data, out: [data], where: {name: maker}, retries: 0}
  - {name: read, run: tail -n 1 data, in: [data], where: {name: late}, retries: 0}
`)
	stdout, err := runOnLatecomer(t, me, job, func() { rotBulky(t, config) })
	Must(t, err)
	equal(t, "stdout", stdout, "abc\n")
	log, err := maker.Log(10)
	Must(t, err)
	equal(t, "runs of the maker's task", len(log), 2)
}

func TestAWorkersDamagedCacheIsFetchedAgain(t *testing.T) {
	me, _ := Pool(t)
	config := Config(t, "a", 1)
	Join(t, me, config)
	for _, damage := range []func(){
		func() {},
		func() { Must(t, os.Chtimes(rotBulky(t, config), time.Time{}, time.Now().Add(time.Second))) },
		func() { Must(t, os.Remove(rotBulky(t, config))) },
	} {
		damage()
		_, stdout, err := Run(t, me, Job(t, readsLastLine, "data", bulky), jobs.Options{})
		Must(t, err)
		equal(t, "stdout", stdout, "abc\n")
	}
}

func TestRottenStdoutIsNeverPrinted(t *testing.T) {
	config := Config(t, "me", 1)
	me, job := Start(t, config), Job(t, `steps: [{name: s, run: head -n 300000 <(yes abc)}]`)
	_, _, err := Run(t, me, job, jobs.Options{})
	Must(t, err)
	rotBulky(t, config)
	_, stdout, err := Run(t, me, job, jobs.Options{Resume: true})
	if err == nil {
		t.Error("the job hid the damage")
	}
	equal(t, "what was printed is right", strings.HasPrefix(bulky, stdout), true)

	_, stdout, err = Run(t, me, job, jobs.Options{Resume: true})
	Must(t, err)
	equal(t, "the next job prints it whole", stdout == bulky, true)
}
