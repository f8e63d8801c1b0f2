package executor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

const (
	idleLoop = "while :; do sleep 0.05 || true; done"
	// savesWhenTold also ends as if it had succeeded.
	savesWhenTold = "trap 'echo saved > state; touch result; exit 0' TERM; echo ready; " + idleLoop
)

func withState(spec task.Spec, every time.Duration, paths ...string) task.Spec {
	spec.Checkpoint = &task.Checkpointing{Paths: paths, Every: every}
	return spec
}

func (c *coordinator) awaitStdout(key task.Key) {
	c.r.t.Helper()
	for printed := false; !printed; {
		time.Sleep(20 * time.Millisecond)
		c.send(task.Down{Peek: task.PeekAll})
		c.sync()
		printed = slices.ContainsFunc(c.ahead, func(m task.Up) bool {
			return m.Glimpse != nil && m.Glimpse.Key == key && len(m.Glimpse.Stdout.Data) > 0
		})
	}
}

// touch makes a file in the folder of the only running task.
func (r *rig) touch(name string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := os.WriteFile(filepath.Join(r.running[0].slot.dir, name), nil, 0o600); err != nil {
		r.t.Fatal(err)
	}
}

func (c *coordinator) unsaved() string {
	c.r.t.Helper()
	return c.await("a complaint", func(m task.Up) bool { return m.Unsaved != nil }).Unsaved.Reason
}

func TestATaskGoesOnFromItsCheckpoint(t *testing.T) {
	t.Parallel()
	first, second := newRig(t, nil), newRig(t, nil)
	spec := withState(script(`if [ ! -e latest ]; then
		echo before; mkdir -p new/sub; head -c 2000000 /dev/urandom > new/sub/big; ln -s sub/big new/link; mkfifo new/pipe
		touch -d @1000000000 new/sub/big; echo 1 > frame-1; echo changed > config; mv new saved; ln -s saved latest; exec sleep 600
	fi
	echo after $(cat config) $(stat -L -c '%Y %s' latest/link) $(ls -A); echo more >> saved/sub/big; echo 2 > frame-2`), 0, "latest", "frame-*", "config")
	spec.Inputs = []task.File{inline("config", "given\n"), inline("frame-0", "0\n")}
	spec.Outputs, spec.Fresh = []task.Output{{Path: "frame-[1-9]", Glob: true}}, []string{"frame-[1-9]"}
	c := first.saving(alice, runNeed)
	c.assign(spec)
	saved := c.checkpoint()
	for !slices.Contains(paths(saved.Files), "latest") {
		saved = c.checkpoint()
	}
	equal(t, "the files", paths(saved.Files), []string{printedPath, "config", "frame-0", "frame-1", "latest", "saved"})

	d := second.saving(alice, runNeed)
	d.resume(spec, saved)
	lost := d.receipt()
	failed(t, lost, task.InputFault, "could not get")
	equal(t, "what is missing", lost.Failure.Missing[0], saved.Files[5].Entry.CID)

	dir := t.TempDir()
	must(first.config.Store.Stage(t.Context(), dir, []blocks.Entry{saved.Files[5].Entry}, blocks.StageOptions{}))
	if _, _, err := second.holder.store.Import(t.Context(), second.holder.store.NewPin(), filepath.Join(dir, "saved")); err != nil {
		t.Fatal(err)
	}
	receipt := d.success(d.resume(spec, saved))
	equal(t, "stdout", string(receipt.Stdout.Data), "before\nafter changed 1000000000 2000000 config frame-0 frame-1 latest saved\n")
	equal(t, "the outputs", paths(receipt.Outputs), []string{"frame-1", "frame-2"})
}

func TestAResumedTaskFindsItsStateAsItLeftIt(t *testing.T) {
	t.Parallel()
	c := newRig(t, nil).saving(alice, runNeed)
	spec := withState(script(`if [ ! -e saved ]; then
		rm todo-1 queue/a; mkdir models; echo weights > models/3; ln -s 3 models/best; ln -s models/best saved; echo ready; exec sleep 600
	fi
	echo todo-* queue/* other $(cat saved other)`), time.Hour, "todo-*", "queue", "saved")
	spec.Inputs = []task.File{inline("other", "kept"), inline("queue/a", "a"), inline("queue/b", "b"), inline("todo-1", "1"), inline("todo-2", "2")}
	key := c.assign(spec)
	c.awaitStdout(key)
	c.send(task.Down{Yield: []task.Key{key}})
	c.awaitReturn(key)
	equal(t, "complaints", slices.IndexFunc(c.ahead, func(m task.Up) bool { return m.Unsaved != nil }), -1)
	equal(t, "stdout", string(c.success(c.resume(spec, c.earlierCheckpoint())).Stdout.Data), "ready\ntodo-2 queue/b other weights kept\n")
}

// stoppedAfter returns the key of a task that has run a script, saved its state and been given back.
func (c *coordinator) stoppedAfter(writes string) (task.Spec, task.Key) {
	spec := withState(script(writes+"; echo 1 > state; echo ready; sleep 600", "log", "dir", "updated", "named"), time.Hour, "state", "named", "dir/*.state")
	spec.Inputs, spec.Outputs = []task.File{inline("updated", "0\n")}, append(spec.Outputs, task.Output{Path: "frame-*", Glob: true})
	key := c.assign(spec)
	c.awaitStdout(key)
	c.send(task.Down{Yield: []task.Key{key}})
	return spec, key
}

func TestBegunOutputsTravelWithTheState(t *testing.T) {
	t.Parallel()
	for writes, want := range map[string]string{
		"echo 1 >> log":                                  "log:1\nupdated:0\n",
		"echo 1 > frame-1":                               "frame-1:1\nupdated:0\n",
		"mkdir -p dir/a; echo 1 > dir/a/b":               "dir/a/b:1\nupdated:0\n",
		"echo 1 >> updated":                              "updated:0\nupdated:1\n",
		"touch log; echo 1 > scratch":                    "updated:0\n",
		"mkdir dir; seq 1 | tee dir/{a.state,b} > named": "dir/a.state:1\ndir/b:1\nnamed:1\nupdated:0\n",
	} {
		t.Run(writes, func(t *testing.T) {
			t.Parallel()
			c := newRig(t, nil).saving(alice, runNeed)
			spec, key := c.stoppedAfter("sleep 2; " + writes)
			saved := c.checkpoint()
			c.awaitReturn(key)
			spec.Command.Script, spec.Outputs = "grep -r --exclude=state . | sort", nil
			receipt := c.success(c.resume(spec, saved))
			equal(t, "what it finds", string(receipt.Stdout.Data), "ready\n"+want)
			equal(t, "what is in doubt", receipt.LeftOut, "")
		})
	}
}

func TestACheckpointNamesAnOutputThatItLacks(t *testing.T) {
	t.Parallel()
	c := newRig(t, nil).saving(alice, runNeed)
	spec, key := c.stoppedAfter("echo 1 > log; touch -d @1000 log")
	saved := c.checkpoint()
	equal(t, "what is left out", saved.LeftOut, "log")
	c.awaitReturn(key)

	// It is remembered, though the next run writes no output.
	spec.Command.Script, spec.Outputs = "echo 2 > state", nil
	equal(t, "what the receipt says", c.success(c.resume(spec, saved)).LeftOut, "log")
}

func TestNoCheckpointIsTakenThatWouldLoseARedirectedOutput(t *testing.T) {
	t.Parallel()
	c := newRig(t, nil).saving(alice, runNeed)
	_, key := c.stoppedAfter("exec 5> log; sleep 2; echo 1 >&5")
	contains(t, "the complaint", c.unsaved(), `would empty "log"`)
	c.awaitReturn(key)
	equal(t, "whether one came", slices.ContainsFunc(c.ahead, func(m task.Up) bool { return m.Checkpoint != nil }), false)
}

func TestWhatAResumedTaskMakesOfItsOutputs(t *testing.T) {
	t.Parallel()
	c := newRig(t, nil).saving(alice, runNeed)
	resume := func(command string, every time.Duration, stateSaved int64) task.Key {
		spec, log, state := withState(script(command, "log"), every, "state"), inline("log", "1\n"), inline("state", "1\n")
		log = withTimes(log, map[string]task.Time{"log": task.TimeOf(task.Exact, time.Unix(2000, 0))})
		state = withTimes(state, map[string]task.Time{"state": task.TimeOf(task.Exact, time.Unix(stateSaved, 0))})
		return c.resume(spec, task.Checkpoint{Task: task.KeyOf(spec, runNeed), Files: []task.File{log, state}, Worked: time.Minute})
	}
	for command, want := range map[string]string{
		"echo 2 > log":        "log",
		"sed -i s/1/2/ log":   "log",
		"echo 2 >> log":       "",
		"echo 2 | tee -a log": "",
		"seq 2 > log":         "",
		"[ -e state ] || echo 0 > log; echo 2 >> log": "",
	} {
		equal(t, "what is in doubt after "+command, c.success(resume(command, time.Hour, 3000)).LeftOut, want)
	}
	equal(t, "what may repeat", c.success(resume("echo 3 >> log", time.Hour, 1000)).LeftOut, "log")

	// A run that is known to have lost rows fails, at its end or else at its first checkpoint.
	for command, every := range map[string]time.Duration{
		"echo head >'./log'; echo 2 >> log":                           time.Hour,
		"echo head | tee log; echo 2 | tee -a log > state; sleep 600": 0,
	} {
		resume(command, every, 3000)
		failed(t, c.receipt(), task.TaskFault, `emptied "log"`)
	}
	equal(t, "whether a checkpoint came", slices.ContainsFunc(c.ahead, func(m task.Up) bool { return m.Checkpoint != nil }), false)
}

func TestPythonHoldsNothingBackFromACheckpoint(t *testing.T) {
	t.Parallel()
	c := newRig(t, nil).saving(alice, runNeed)
	spec := withState(script("echo $PYTHONUNBUFFERED"), time.Hour, "state")
	equal(t, "the default", string(c.run(spec).Stdout.Data), "1\n")
	spec.Env = []string{"PYTHONUNBUFFERED="}
	equal(t, "the step's own", string(c.run(spec).Stdout.Data), "\n")
}

func TestOnlyNewStateIsSentAndLittleIsHeld(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	c := r.saving(alice, runNeed)
	// It makes each state once the last has been seen.
	spec := withState(script(`mkdir empty; sleep 0.3; rmdir empty; for n in 1 2 3 4 5; do
		yes $n | head -c 102400 > new || true; mv new state; until [ -e seen-$n ]; do sleep 0.05; done; sleep 0.2; done`), 0, "state", "empty")
	spec.Inputs = []task.File{inline("state", "0")}
	key := c.assign(spec)
	var last task.Checkpoint
	for n := 1; n <= 5; n++ {
		saved := c.checkpoint()
		equal(t, "the state", r.read(saved.Files[0])[:1], fmt.Sprint(n))
		equal(t, "whether it has worked longer", saved.Worked > last.Worked, true)
		equal(t, "what is pinned", r.pinned(), int64(min(n, maxGenerations))*102400)
		if last = saved; n == 5 {
			c.stream.Close()
			c = r.saving(alice, runNeed)
			equal(t, "what the next coordinator hears", c.checkpoint(), last)
		}
		r.touch(fmt.Sprint("seen-", n))
	}
	c.success(key)
	c.sync()
	equal(t, "what is pinned at the end", r.pinned(), 0)
}

func TestATaskSavesBeforeItIsGivenBack(t *testing.T) {
	t.Parallel()
	for name, dismiss := range map[string]func(*rig, *coordinator, task.Key){
		"the owner stays": func(r *rig, _ *coordinator, _ task.Key) { r.Suspend("busy"); r.Park("busy"); r.Evict("paused") },
		"it must yield":   func(_ *rig, c *coordinator, key task.Key) { c.send(task.Down{Yield: []task.Key{key}}) },
		"the peer stops":  func(r *rig, _ *coordinator, _ task.Key) { go r.Leave(context.Background()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, nil)
			c := r.saving(alice, runNeed)
			key := c.assign(withState(script(savesWhenTold, "result"), time.Hour, "state"))
			c.awaitStdout(key)
			dismiss(r, c, key)
			c.awaitReturn(key)
			equal(t, "whether a receipt or Leaving came first", slices.ContainsFunc(c.ahead, func(m task.Up) bool { return m.Receipt != nil || m.Leaving }), false)
			equal(t, "the state", string(c.earlierCheckpoint().Files[1].Data), "saved\n")
			if name == "the peer stops" {
				c.await("its leaving", func(m task.Up) bool { return m.Leaving })
				return
			}
			r.Resume()
			c.succeed(withState(script("sleep 0.2"), time.Hour, "state"))
		})
	}
}

func TestATaskSavesAtItsTimeout(t *testing.T) {
	t.Parallel()
	c := newRig(t, nil).saving(alice, runNeed)
	spec := withState(script(savesWhenTold, "result"), time.Hour, "state")
	spec.Timeout = 2 * time.Second
	receipt := c.run(spec)
	failed(t, receipt, task.TaskFault, "timeout of 2s")
	equal(t, "whether it timed out", receipt.Failure.TimedOut, true)
	equal(t, "the state", string(c.earlierCheckpoint().Files[1].Data), "saved\n")
}

func TestACheckpointHoldsNothingFromOutside(t *testing.T) {
	t.Parallel()
	r, outside := newRig(t, nil), t.TempDir()
	if err := os.WriteFile(filepath.Join(outside, "file"), []byte("the owner's"), 0o600); err != nil {
		t.Fatal(err)
	}
	c := r.saving(alice, runNeed)
	key := c.assign(withState(script("ln -s "+outside+" folder; ln -s "+outside+"/file state; sleep 600"), 0, "state", "folder/*"))
	contains(t, "the complaint", c.unsaved(), "may lie outside its folder")
	c.send(task.Down{Yield: []task.Key{key}})
	c.awaitReturn(key)
	equal(t, "whether more came", slices.ContainsFunc(c.ahead, func(m task.Up) bool { return m.Checkpoint != nil || m.Unsaved != nil }), false)
	failed(t, c.run(withState(script("true"), 0, "../*")), task.TaskFault, "outside its folder")
}

func TestCheckpointsNeverCostATaskItsDisk(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig, _ *Config) { r.maxDisk = 10 << 20 })
	c := r.saving(alice, runNeed)
	key := c.assign(withState(script(`await() { until [ -e $1 ]; do sleep 0.05; done; }
		head -c 3M /dev/urandom > new; touch -d @1000 new; mv new state
		await grow; head -c 5M /dev/urandom > more; await change; touch state; sleep 600`), 0, "state"))
	c.checkpoint()
	equal(t, "the MiB that are pinned", r.pinned()>>20, 3)
	for r.touch("grow"); r.pinned() > 0; {
		time.Sleep(20 * time.Millisecond)
	}
	r.touch("change")
	contains(t, "the complaint", c.unsaved(), "no disk space")
	c.send(task.Down{Cancel: []task.Key{key}})
	c.awaitReturn(key)
	equal(t, "whether it failed", slices.ContainsFunc(c.ahead, func(m task.Up) bool { return m.Receipt != nil }), false)
}

func TestALongTaskIsParked(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(_ *rig, c *Config) { c.Slots = 3 })
	c, old := r.saving(alice, runNeed), r.open(bob, "old", runNeed)
	waits := func(name string) task.Spec {
		return script("echo " + name + "; until [ -e seen ]; do sleep 0.05; done")
	}
	long, short, unraced := c.assign(waits("long")), c.assign(waits("short")), old.assign(waits("long"))
	c.awaitStdout(long)
	c.awaitStdout(short)
	old.awaitStdout(unraced)
	r.Suspend("busy")
	r.Age(time.Hour, "long")
	r.mu.Lock()
	for _, task := range r.running {
		must(0, os.WriteFile(filepath.Join(task.slot.dir, "seen"), nil, 0o600))
	}
	r.mu.Unlock()
	r.Park("busy")
	c.awaitReturn(short)
	old.awaitReturn(unraced)
	equal(t, "what is parked", c.await("the parking", func(m task.Up) bool { return m.Parked != nil }).Parked, []task.Key{long})
	r.Resume()
	c.success(long)
}
