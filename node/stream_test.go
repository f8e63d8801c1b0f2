package node_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func TestStreamsOfCommands(t *testing.T) {
	me, _ := Pool(t, "a", "b")
	for name, test := range map[string]struct {
		steps, stdout string
		failure       error
	}{
		"one writer carries any bytes": {steps: `
- {run: "head -c 3000000 /dev/urandom | tee copy", out: [copy], to: s, where: {name: a}}
- {run: cat > got, from: s, out: [got], where: {name: b}}
- {run: cmp copy got && echo same, in: [copy, got]}`, stdout: "same\n"},
		"several writers are merged by whole lines, however long or unfinished": {steps: `
- {each: [a, b, c], run: "for n in 1 2; do head -c 300000 /dev/zero | tr '\\0' {}; echo; done; printf {}{}", to: s}
- {run: "awk '{n = length; c = substr($0, 1, 1); gsub(c, \"\"); print c n $0}' | sort | uniq -c | tr -d ' '", from: s}`,
			stdout: "1a2\n2a300000\n1b2\n2b300000\n1c2\n2c300000\n"},
		"a chain is longer than the slots, and two steps write one stream": {steps: `
- {each: 1..3, run: seq 1000, to: raw}
- {run: "true", to: raw}
- {each: [7, 8], run: "grep {}", from: raw, to: some}
- {run: sort -u, from: some, to: sorted}
- {run: wc -l, from: sorted}`, stdout: "488\n"},
		"a reader need not read to the end": {steps: `
- {run: seq 1000000, to: s}
- {run: head -n 1, from: s}`, stdout: "1\n"},
		"the writers are known only at run time": {steps: `
- {run: seq 6 | split -l 2 - part, out: ["part*"]}
- {each: "part*", run: "cat {}", to: s}
- {run: sort, from: s}`, stdout: "1\n2\n3\n4\n5\n6\n"},
		"replicas read the same": {steps: `
- {each: 1..4, run: "seq {}000", to: s, verify: 2}
- {run: "sed -n '1000,1001p'", from: s, verify: 2}`, stdout: "1000\n1\n"},
		"a writer that fails takes its readers with it": {steps: `
- {run: "echo half; sleep 0.1; exit 3", to: s, retries: 0}
- {run: cat, from: s}`, failure: jobs.ErrTaskFailed},
		"unless it may fail, and then none of its lines count": {steps: `
- {each: [0, 3], run: "echo {}; sleep 0.{}; exit {}", to: s, retries: 0, allow_failure: true}
- {run: cat, from: s}`, stdout: "0\n", failure: jobs.ErrTaskFailed},
	} {
		t.Run(name, func(t *testing.T) {
			_, stdout, err := Run(t, me, Job(t, "steps:"+test.steps), jobs.Options{})
			if test.failure != nil {
				failsWith(t, err, test.failure)
			} else {
				Must(t, err)
			}
			equal(t, "stdout", stdout, test.stdout)
		})
	}
	equal(t, "bytes through the submitter", me.Status().BytesReceived, 0)
}

func TestResumeRerunsAReaderOnlyIfItsStreamChanged(t *testing.T) {
	me, _ := Pool(t, "a")
	job := Job(t, `
steps:
  - {name: write, run: sort list, in: [list], to: s}
  - {name: read, run: tail -n 1, from: s}
`)
	for _, round := range []struct {
		list, stdout string
		cached       bool
	}{{"a\nb\n", "b\n", false}, {"a\nb\n", "b\n", true}, {"a\nc\n", "c\n", false}} {
		Write(t, job.Dir+"/list", round.list)
		report, stdout, err := Run(t, me, job, jobs.Options{Resume: true})
		Must(t, err)
		equal(t, "stdout", stdout, round.stdout)
		equal(t, "the reader was reused", report.Tasks[1].Cached, round.cached)
	}
}

type emission struct {
	Word  string
	Lines int
	// Fickle writers put the number of their run in each line.
	Fickle bool
}

type sink struct {
	Word string
	To   node.File `moyai:"to,out"`
}

// streaming adds a peer with two more functions: "emit" prints ten lines a second, and "sink" copies its stdin.
func (w *world) streaming(name string, adjust ...func(*node.Config)) *simPeer {
	p := w.add(name, 1, adjust...)
	Must(w.t, node.Register(p.Node, "emit", func(ctx context.Context, in emission) (none struct{}, _ error) {
		run := w.note(w.started, in.Word, name)
		if !in.Fickle {
			run = 0
		}
		for line := range in.Lines {
			fmt.Fprintln(node.TaskOf(ctx).Stdout, in.Word, run, line, strings.Repeat(".", 2000))
			select {
			case <-time.After(100 * time.Millisecond):
			case <-ctx.Done():
				return none, ctx.Err()
			}
		}
		w.note(w.ended, in.Word, name)
		return none, nil
	}))
	Must(w.t, node.Register(p.Node, "sink", func(ctx context.Context, in sink) (none struct{}, _ error) {
		w.note(w.started, in.Word, name)
		var got bytes.Buffer
		lines := bufio.NewReader(io.TeeReader(node.TaskOf(ctx).Stdin, &got))
		if _, err := lines.ReadString('\n'); err == nil {
			w.note(w.started, in.Word+" reading", name)
		}
		if _, err := io.Copy(io.Discard, lines); err != nil {
			return none, err
		}
		return none, os.WriteFile(string(in.To), got.Bytes(), 0o644)
	}))
	return p
}

// readEachLineOnce checks that a file has each writer's lines, in order and from one run, and returns those runs.
func readEachLineOnce(t *testing.T, job *jobs.Job, name string, writers, lines int) string {
	t.Helper()
	next, runs := map[string]int{}, map[string]int{}
	for line := range strings.Lines(Read(t, job, name)) {
		var word string
		var run, number int
		_, err := fmt.Sscan(line, &word, &run, &number)
		Must(t, err)
		if number != next[word] || number > 0 && run != runs[word] {
			t.Fatalf("%s has line %d of run %d of %s, want line %d of run %d", name, number, run, word, next[word], runs[word])
		}
		next[word], runs[word] = number+1, run
	}
	equal(t, "writers", len(next), writers)
	for word, count := range next {
		equal(t, "lines of "+word, count, lines)
	}
	return fmt.Sprint(runs)
}

func TestWhenAWriterDies(t *testing.T) {
	for fickle, readerRuns := range map[bool]int{false: 1, true: 2} {
		t.Run(fmt.Sprint("its output differs: ", fickle), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				me := w.add("me", 0)
				w.streaming("a", labelled("writer"))
				w.streaming("b", labelled("writer"))
				w.streaming("c")
				job := me.submit(fmt.Sprintf(`
steps:
  - {call: emit, with: {word: w, lines: 100, fickle: %t}, to: s, where: {kind: writer}}
  - {call: sink, with: {word: r, to: got}, from: s, where: {name: c}}
`, fickle), jobs.Options{})
				w.awaitRun("r reading", 1)
				equal(t, "writers that had ended when the reader began", w.count(w.ended, "w"), 0)
				time.Sleep(3 * time.Second)
				w.awaitRun("w", 1).crash()
				me.wait()
				readEachLineOnce(t, job, "got", 1, 100)
				equal(t, "runs of the reader", w.count(w.started, "r"), readerRuns)
			})
		})
	}
}

func TestAReaderGivesWayToTheWriterThatItWaitsFor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		w.streaming("a")
		w.streaming("b")
		job := me.submit(`
steps:
  - {call: emit, with: {word: w, lines: 100, fickle: true}, to: s}
  - {call: sink, with: {word: r, to: got}, from: s}
`, jobs.Options{})
		w.awaitRun("r reading", 1)
		w.awaitRun("w", 1).crash() // the reader holds the only slot that is left
		me.wait()
		readEachLineOnce(t, job, "got", 1, 100)
	})
}

func TestAStreamCrossesIntoASiteOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me, writer := w.add("me", 0), w.streaming("writer")
		for i := range 4 {
			w.streaming(fmt.Sprint("far", i), func(c *node.Config) { c.Labels = map[string]string{"site": "far"} })
		}
		w.settle()
		job := me.submit(`
steps:
  - {call: emit, with: {word: w, lines: 100, fickle: false}, to: s, where: {name: writer}}
  - {each: 1..6, call: sink, with: {word: "r{}", to: "got{}"}, from: s, where: {site: far}}
`, jobs.Options{})
		me.wait()
		for i := range 6 {
			readEachLineOnce(t, job, fmt.Sprint("got", i+1), 1, 100)
		}
		size := int64(len(Read(t, job, "got1")))
		if sent := writer.Status().BytesSent; sent < size || sent > size*11/10 {
			t.Errorf("the writer sent %d bytes of a stream of %d", sent, size)
		}
	})
}

func TestStreamsSurviveRandomCrashes(t *testing.T) {
	for seed := range *seeds / 2 {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				random, me := rand.New(rand.NewPCG(seed, 0)), w.add("me", 0)
				var workers []*simPeer
				for i := range 3 + random.IntN(4) {
					workers = append(workers, w.streaming(fmt.Sprint("p", i)))
				}
				job := me.submit(fmt.Sprintf(`
steps:
  - {each: 1..3, call: emit, with: {word: "w{}", lines: 60, fickle: %t}, to: s}
  - {each: 1..2, call: sink, with: {word: "r{}", to: "got{}"}, from: s}
`, seed%2 == 0), jobs.Options{})
				for _, i := range random.Perm(len(workers))[:2] {
					time.Sleep(time.Duration(random.IntN(5000)) * time.Millisecond)
					workers[i].machine.Cut()
				}
				me.wait()
				equal(t, "the runs that the second reader saw", readEachLineOnce(t, job, "got2", 3, 60), readEachLineOnce(t, job, "got1", 3, 60))
			})
		})
	}
}
