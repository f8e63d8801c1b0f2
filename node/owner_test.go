package node_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/job/results"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// owner runs jobs into a folder, edits it, and holds each change that is not their own to the rule for results.
type owner struct {
	*testing.T
	*machine
	dir string
	// seen is the folder after the last check or edit.
	seen tree
	// count makes each content unique.
	count int
	// current is the job that was submitted last.
	current *order
}

// order is a job, and what it may and must do to the folder.
type order struct {
	id      string
	writers []*writer
	// brings is all its results, and before the folder at its submission.
	brings, before tree
	// cached has the names of the steps that did not run.
	cached map[string]bool
	// edited has the results that the owner changed once they were in place.
	edited map[string]bool
	// asides is what it has set aside.
	asides    []jobs.Move
	delivered bool
}

func newOwner(t *testing.T, m *machine) *owner {
	return &owner{T: t, machine: m, dir: t.TempDir(), seen: tree{}}
}

func (o *owner) unique(prefix string) string {
	o.count++
	return fmt.Sprint(prefix, o.count)
}

// large pads a content, so that it cannot ride in a message.
func large(content string) string { return content + strings.Repeat(" ", 40_000) }

// edit puts a content at a path, or with none removes what is there. A file is
// written over and keeps its time, which is the hardest change to notice.
func (o *owner) edit(name, content string) {
	o.Logf("edit %s: %s", name, brief(content))
	at := filepath.Join(o.dir, name)
	for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
		if old := o.seen[parent]; old != "" && old != aFolder {
			Must(o, os.Remove(filepath.Join(o.dir, parent)))
		}
	}
	old, _ := os.Lstat(at)
	overwrites := isFile(content) && isFile(o.seen[name])
	if !overwrites {
		Must(o, errors.Join(os.RemoveAll(at), os.MkdirAll(filepath.Dir(at), 0o755)))
	}
	if isFile(content) {
		Write(o, at, content)
	} else if content != "" {
		Must(o, os.Symlink(content[len(aLink):], at))
	}
	if overwrites {
		Must(o, os.Chtimes(at, old.ModTime(), old.ModTime()))
	}
	now := readTree(o.T, o.dir)
	if j := o.current; j != nil {
		for name, content := range j.brings {
			j.edited[name] = j.edited[name] || o.seen[name] == content && now[name] != content
		}
	}
	o.seen = now
}

func (o *owner) submit(writers []*writer, resume bool) *order {
	o.Helper()
	j := &order{brings: tree{}, before: o.seen, cached: map[string]bool{}, edited: map[string]bool{}}
	job := &jobs.Job{Name: "job", Dir: o.dir}
	for i, w := range writers {
		own := *w
		own.Name, own.Retries, own.fails = fmt.Sprint("s", i), new(0), w.fails && !resume
		if own.fails {
			own.Run += "false"
		}
		// A folder does not come back without what later steps write into it.
		if !resume && slices.ContainsFunc(writers[i:], func(later *writer) bool { return later.fails && isWithin(later.Out[0], w.Out[0]) }) {
			own.writes, own.sent = nil, nil
		}
		for _, name := range own.writes.paths() {
			j.brings.put(name, w.writes[name])
		}
		o.Logf("step: in %v, out %v, %q", own.In, own.Out, own.Run)
		j.writers, job.Steps = append(j.writers, &own), append(job.Steps, own.Step)
	}
	submitted, err := o.node().Submit(Context(o), job, jobs.Options{Resume: resume})
	Must(o, err)
	o.Logf("submitted %s, resume %v", submitted.ID, resume)
	if j.id, o.current = submitted.ID, j; resume {
		for _, task := range o.letEnd(j).Tasks {
			j.cached[task.Step] = task.Cached
		}
	}
	return j
}

// letEnd waits for a job's tasks, and writes no results.
func (o *owner) letEnd(j *order) *jobs.Report {
	o.Helper()
	if err := o.node().Logs(Context(o), j.id, jobs.Watcher{Output: func(jobs.Output) {}}); !errors.Is(err, jobs.ErrTaskFailed) {
		Must(o, err)
	}
	report, err := o.node().Report(Context(o), j.id)
	Must(o, err)
	return report
}

// mayLose is the rule's one allowance: what was at a path at submission, if
// the job writes that kind of thing there afresh, or updates it in place.
func (j *order) mayLose(name, content string) bool {
	return !j.delivered && j.before[name] == content && slices.ContainsFunc(j.writers, func(w *writer) bool {
		written := w.writes[name]
		afresh := !j.cached[w.Name] && written != "" && written != aFolder && isFile(written) == isFile(content)
		return (afresh || w.sent[name] == content) && written != content
	})
}

func (j *order) writes(name, content string) bool {
	return slices.ContainsFunc(j.writers, func(w *writer) bool { return w.writes[name] == content })
}

var asideMark = regexp.MustCompile(`\.yours(-\d+)?`)

func isDraft(name string) bool { return strings.Contains(name, ".moyai-") }

// check holds what a job has done since the folder was last seen to the rule.
func (o *owner) check(j *order) {
	o.Helper()
	before, now := o.seen, readTree(o.T, o.dir)
	o.seen = now
	fail := func(format string, args ...any) {
		o.Helper()
		o.Fatalf("%s\nbefore:%v\nnow:%v", fmt.Sprintf(format, args...), before, now)
	}
	moved := map[string]bool{}
	for _, name := range now.paths() {
		from := name
		if marks := asideMark.FindAllStringIndex(name, -1); before[name] == "" && marks != nil {
			// The first part of the path that is new is the one that was renamed.
			mark := marks[slices.IndexFunc(marks, func(mark []int) bool { return before[name[:mark[1]]] == "" || mark[1] == marks[len(marks)-1][1] })]
			if from = name[:mark[0]] + name[mark[1]:]; mark[1] == len(name) && !j.writes(name, now[name]) {
				if j.asides = append(j.asides, jobs.Move{From: from, To: name}); j.brings[from] == "" || j.delivered {
					fail("%s was set aside, and was in no result's way", from)
				}
			}
		}
		if from != name && before[from] == now[name] {
			moved[from] = true
		} else if now[name] != before[name] && now[name] != aFolder && !isDraft(name) && !j.writes(from, now[name]) && !j.writes(name, now[name]) {
			fail("%s is neither what it was nor a whole result", name)
		}
	}
	for name, content := range before {
		precious := strings.Contains(content, "user") || j.delivered
		if precious && now[name] != content && !isDraft(name) && !moved[name] && !j.mayLose(name, content) {
			fail("%s is lost: %s", name, brief(content))
		}
	}
}

// wait delivers a job. If there is a meddler, that gets a turn at each step, and says whether it made an edit.
func (o *owner) wait(j *order, meddle func() bool) {
	o.Helper()
	o.Logf("wait for %s", j.id)
	meddled := false
	if meddle != nil {
		results.AtStep = func() {
			o.check(j)
			meddled = meddle() || meddled
		}
		defer func() { results.AtStep = func() {} }()
	}
	report, err := o.node().Wait(Context(o), j.id, jobs.Watcher{})
	o.check(j)
	if meddled && err != nil && strings.Contains(err.Error(), "to try again") { // a folder was taken from under it
		meddle = func() bool { return false }
		report, err = o.node().Wait(Context(o), j.id, jobs.Watcher{})
		o.check(j)
	}
	if fails := slices.ContainsFunc(j.writers, func(w *writer) bool { return w.fails }); fails != (err != nil) || err != nil && err.Error() != jobs.ErrTaskFailed.Error() {
		o.Fatalf("the job ended with %v%v", err, o.seen)
	}
	for _, aside := range j.asides {
		if o.seen[aside.To] != "" && !slices.Contains(report.SetAside, aside) {
			o.Fatalf("the report does not name %v: %v", aside, report.SetAside)
		}
	}
	for name, content := range j.brings {
		if j == o.current && o.seen[name] != content && !j.edited[name] {
			o.Fatalf("%s is not the result, %s%v", name, brief(content), o.seen)
		}
	}
	if j.delivered = true; slices.ContainsFunc(slices.Collect(maps.Keys(o.seen)), isDraft) {
		o.Fatalf("a draft is left%v", o.seen)
	}
}

// crash delivers a job in another process, which is killed at a step. It reports whether there were that many.
func (o *owner) crash(j *order, step int) bool {
	o.Helper()
	o.Logf("kill the delivery of %s at step %d", j.id, step)
	report, err := o.node().Report(Context(o), j.id)
	Must(o, err)
	o.stop()
	child := exec.CommandContext(Context(o), os.Args[0], "-test.run=^"+strings.Split(o.Name(), "/")[0]+"$")
	child.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "DOOMED_HOME="+o.config.Home, "DOOMED_JOB="+j.id,
		fmt.Sprint("DOOMED_STEP=", step), fmt.Sprint("DOOMED_WORKS=", report.Ended.IsZero()))
	said, err := child.CombinedOutput()
	killed := string(said) == "killed\n"
	if err != nil && !killed {
		o.Fatalf("%v: %s", err, said)
	}
	o.check(j)
	return killed
}

// machine has a home, and starts a node on it when one is needed.
type machine struct {
	t       *testing.T
	config  node.Config
	running *node.Node
}

// newMachine returns nil in the process that [owner.crash] starts, if that lives.
func newMachine(t *testing.T) *machine {
	m := &machine{t: t}
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	home := os.Getenv("DOOMED_HOME")
	if home != "" {
		t.Setenv("TMPDIR", filepath.Dir(home)) // for the parent to clear away
	}
	m.config = Config(t, "me", 2)
	m.config.Sandbox = "none"
	if t.Cleanup(m.stop); home == "" {
		return m
	}
	if m.config.Home = home; os.Getenv("DOOMED_WORKS") != "true" {
		m.config.Slots = 0
	}
	steps, err := strconv.Atoi(os.Getenv("DOOMED_STEP"))
	Must(t, err)
	self, err := os.FindProcess(os.Getpid())
	Must(t, err)
	results.AtStep = func() {
		if steps--; steps < 0 {
			fmt.Println("killed")
			Must(t, self.Kill())
			select {}
		}
	}
	if _, err := m.node().Wait(Context(t), os.Getenv("DOOMED_JOB"), jobs.Watcher{}); !errors.Is(err, jobs.ErrTaskFailed) {
		Must(t, err)
	}
	return nil
}

func (m *machine) node() *node.Node {
	if m.running == nil {
		var err error
		// A process that a killed node was just starting may hold its lock a moment longer.
		Until(m.t, "the home's lock", func() bool {
			m.running, err = node.Start(Context(m.t), m.config)
			return !errors.Is(err, node.ErrHomeInUse)
		})
		Must(m.t, err)
	}
	return m.running
}

func (m *machine) stop() {
	if m.running != nil {
		Must(m.t, m.running.Close())
		m.running = nil
	}
}
