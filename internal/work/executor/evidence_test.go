//go:build unix

package executor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// openRecording starts a job whose coordinator is of this release.
func (r *rig) openRecording(job string, needs ...task.Need) *coordinator {
	r.t.Helper()
	announcement := r.newAnnouncement(alice, job, needs...)
	announcement.Features = task.Understood
	return r.coordinate(alice, announcement)
}

func (c *coordinator) release(keys ...task.Key) {
	c.send(task.Down{Release: keys})
	c.sync()
}

func counting(bytes int) string {
	var text strings.Builder
	for n := 1; text.Len() < bytes; n++ {
		fmt.Fprintln(&text, n)
	}
	return text.String()[:bytes]
}

func TestOffersNameFeaturesAndRefuseUnknownOnes(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		known, unknown := needOf(nap), needOf(nap)
		known.Features, unknown.Features = task.Features{task.FeatureRecords, task.FeatureCheckpoint}, task.Features{task.FeatureRecords, "teleport"}
		c := r.open(alice, "j", known, unknown)
		equal(t, "features", c.offer.Features, task.Understood)
		equal(t, "the verdict on known features", c.offer.Verdicts[0].Lacks, "")
		contains(t, "the verdict", c.offer.Verdicts[1].Lacks, `must upgrade Moyai: its release lacks the feature "teleport"`)
		c.assignFor(1, napFor(0, "a"))
		failed(t, c.receipt(), task.PeerFault, "must upgrade")
	})
}

func TestWholeStderrIsSaved(t *testing.T) {
	r := newRig(t, nil)
	chat := jobs.Function{Name: "chat", Params: []jobs.Param{{Name: "how", Mode: jobs.ModeIn, Type: jobs.TypeString}}}
	r.register(chat, func(_ context.Context, in *Invocation) error {
		var size, exit int
		_, _ = fmt.Sscan(in.Values["how"], &size, &exit)
		if fmt.Fprint(in.Stderr, counting(size)); exit != 0 {
			return os.ErrInvalid
		}
		return nil
	})
	c, old := r.openRecording("new", runNeed, needOf(chat)), r.open(alice, "old", runNeed, needOf(chat))
	for _, size := range []int{0, task.MaxInline, task.MaxInline + 1, 100_000, 3_000_000, 200_000} {
		for exit, end := range []int{task.ShortStderr, task.MaxStderr} {
			for need, spec := range []task.Spec{
				script(fmt.Sprintf("head -c %d <(seq 999999) >&2; exit %d", size, exit)),
				{Command: task.Command{Args: []task.Arg{{Name: "how", Value: fmt.Sprint(size, exit)}}}},
			} {
				what, want := fmt.Sprintf("%d bytes, exit %d, need %d: ", size, exit, need), counting(size)
				key := c.assignFor(need, spec)
				got := c.receipt()
				equal(t, what+"length", got.StderrBytes, int64(size))
				if size <= task.MaxInline {
					equal(t, what+"stderr", string(got.Stderr), want)
					equal(t, what+"file", got.WholeStderr, blocks.Entry{})
				} else {
					equal(t, what+"end", string(got.Stderr), want[max(size-end, 0):])
					equal(t, what+"file", got.WholeStderr, blocks.Entry{CID: blocks.Sum([]byte(want)), Size: int64(size)})
					equal(t, what+"it is served", r.read(task.File{Entry: got.WholeStderr}) == want, true)
				}
				equal(t, what+"pinned", r.pinned() > 0, size > task.MaxInline)
				c.release(key)
				equal(t, what+"pinned after a release", r.pinned(), 0)

				old.assignFor(need, spec)
				got = old.receipt()
				equal(t, what+"a first-release receipt", got, task.Receipt{Key: got.Key, Failure: got.Failure, Tools: got.Tools, Wall: got.Wall, CPU: got.CPU, Stderr: got.Stderr})
				equal(t, what+"its stderr", string(got.Stderr), want[max(size-task.MaxStderr, 0):])
			}
		}
	}
}

func TestStderrBeyondTheDiskFailsNoTask(t *testing.T) {
	r := newRig(t, func(r *rig, _ *Config) { r.maxDisk = 2 << 20 })
	c := r.openRecording("j", runNeed)
	want := counting(5_000_000)
	got := c.succeed(script("head -c 5000000 <(seq 999999) >&2"))
	equal(t, "length", got.StderrBytes, 5_000_000)
	start, rest, _ := strings.Cut(r.read(task.File{Entry: got.WholeStderr}), "\n[moyai: ")
	notice, end, _ := strings.Cut(rest, "]\n")
	equal(t, "the notice", notice, fmt.Sprintf("%d bytes of stderr were cut here", len(want)-len(start)-len(end)))
	equal(t, "it has the start and the end", len(start) > 1e5 && strings.HasPrefix(want, start) && len(end) > 1e4 && strings.HasSuffix(want, end), true)
	c.release(got.Key)

	got = c.succeed(script("head -c 500000 <(seq 999999) >&2; head -c 1900000 /dev/zero > big", "big"))
	equal(t, "the file, with no room for it", got.WholeStderr, blocks.Entry{})
	equal(t, "the end in its place", string(got.Stderr), want[500_000-task.MaxStderr:500_000])
}

func TestReceiptsSayHowLongAgoTheRunBegan(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		age := func(c *coordinator) time.Duration {
			return c.await("a receipt", func(m task.Up) bool { return m.Receipt != nil }).Age
		}
		c := r.openRecording("j", needOf(nap))
		c.assign(napFor(2*time.Second, "first"))
		c.assign(napFor(time.Second, "queued behind it"))
		equal(t, "ages", []time.Duration{age(c), age(c)}, []time.Duration{2 * time.Second, time.Second})
		c.stream.Close()
		time.Sleep(time.Minute)
		c = r.openRecording("j", needOf(nap))
		equal(t, "ages when sent again", []time.Duration{age(c), age(c)}, []time.Duration{63 * time.Second, 61 * time.Second})
	})
}

func TestFailureListsWhatWasWritten(t *testing.T) {
	r := newRig(t, nil)
	c := r.openRecording("j", runNeed)
	partial := func(receipt task.Receipt) map[string]string {
		files := map[string]string{}
		for _, entry := range receipt.Failure.Partial {
			files[entry.Path] = r.read(task.File{Entry: entry})
		}
		return files
	}
	spec := script("mkdir d/sub; echo 1 > d/sub/new; echo C > d/changed; echo 2 > a.txt; echo 3 > undeclared; mkfifo d/pipe; ln -s /etc d/link; exit 3", "d", "absent")
	spec.Outputs = append(spec.Outputs, task.Output{Path: "*.txt", Glob: true})
	spec.Inputs = []task.File{inline("d/same", "s\n"), inline("d/changed", "c\n"), inline("in.txt", "i\n")}
	equal(t, "after an exit status", partial(c.run(spec)), map[string]string{"a.txt": "2\n", "d/changed": "C\n", "d/sub/new": "1\n"})
	equal(t, "after a missing output", partial(c.run(script("echo 4 > a", "a", "b"))), map[string]string{"a": "4\n"})
	c.send(task.Down{End: true})
	c.awaitHangUp()
	equal(t, "pinned after the end", r.pinned(), 0)

	c = r.openRecording("k", runNeed)
	retried := script("head -c 5000 /dev/urandom > a; exit 1", "a")
	first := c.run(retried)
	c.run(retried)
	r.config.Store.Evict(unlimited)
	equal(t, "the first attempt's, after a retry", len(partial(first)["a"]), 5000)
	c.release(first.Key)
	equal(t, "pinned after a release", r.pinned(), 0)

	many := c.run(script("mkdir d; touch d/{1..1100}; exit 1", "d"))
	equal(t, "how many of many", len(many.Failure.Partial), maxPartialFiles)
	huge := c.run(script("echo 5 > small; dd if=/dev/null of=huge bs=1048576 seek=1025; exit 1", "huge", "small"))
	equal(t, "beside a huge file", partial(huge), map[string]string{"small": "5\n"})
	old := r.open(alice, "old", runNeed).run(script("echo why > a.log; exit 1", "a.log"))
	equal(t, "for the first release", *old.Failure, task.Failure{Exit: 1, Reason: "exit status 1"})
}

func TestPartialOutputsLeaveRoomForOtherTasks(t *testing.T) {
	r := newRig(t, func(r *rig, _ *Config) { r.maxDisk = 3 << 20 })
	c := r.openRecording("j", runNeed)
	for n := range 12 {
		failed(t, c.run(script(fmt.Sprintf("head -c 300000 /dev/urandom > a; exit %d", n+1), "a")), task.TaskFault, "exit status")
	}
	equal(t, "some are pinned", r.pinned() > 0, true)
	c.succeed(script("head -c 1900000 /dev/urandom > a", "a"))
}

func TestFailureShowsItsLog(t *testing.T) {
	c := newRig(t, nil).openRecording("j", runNeed)
	for _, test := range []struct{ script, path, log string }{
		{"(echo why; false) > out/log/a.log 2>&1", "out/log/a.log", "why\n"},
		{"echo no > out/a.err; echo why 2> 'out/my notes' >&2", "out/my notes", "why\n"},
		{`echo no > out/a.err; n=7; echo why &>> "./out/run-$n.txt"`, "out/run-7.txt", "why\n"},
		{"echo no > out/a.err; cd out; echo why 2>&1 | tee -a notes", "out/notes", "why\n"},
		{"echo no > out/a.out; echo why > out/a.log; : > out/a.err", "out/a.log", "why\n"},
		{"printf 'a\\0b' > out/a.log; echo why > out/log/a", "out/log/a", "why\n"},
		{"printf 'é%.0s' {1..3000} > out/a.log; echo >> out/a.log", "out/a.log", strings.Repeat("é", task.MaxLog/2-1) + "\n"},
		{"echo no > out/catalog; echo no > out/data.csv 2>/dev/null; echo no > undeclared.log", "", ""},
		{"echo no > out/a.log; echo why >&2", "", ""},
		{"ln -s " + filepath.Join(c.r.config.Home, logName) + " out/a.log", "", ""},
	} {
		failure := c.run(script("mkdir -p out/log; "+test.script+"; exit 1", "out")).Failure
		equal(t, test.script, [2]string{failure.LogPath, string(failure.Log)}, [2]string{test.path, test.log})
	}
}

func TestReceiptGivesPeakMemory(t *testing.T) {
	c := newRig(t, nil).openRecording("j", runNeed)
	if peak := c.succeed(script("dd if=/dev/zero of=/dev/null bs=67108864 count=1; true")).PeakMemory; peak < 64<<20 || peak > 80<<20 {
		t.Errorf("a child with a buffer of 64 MiB gave a peak of %d", peak)
	}
}
