package registry_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/work/runner"
	"github.com/moyai-net/moyai/internal/work/sandbox"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

const (
	whoAmI = "result = me"
	large  = 3 << 20
)

var makeLarge = fmt.Sprintf("result = os.environ['MOYAI_PEER'].encode() * %d", large)

func poolWith(t *testing.T, change func(*node.Config)) (me, worker *node.Node) {
	me = nodetest.Start(t, nodetest.Config(t, "me", 0))
	config := nodetest.Config(t, "a", 1)
	change(&config)
	if config.Sandbox != "" {
		if _, err := runner.New(runner.Config{Dir: t.TempDir(), Mode: sandbox.Mode(config.Sandbox)}); err != nil {
			skip.OutsideCI(t, "%v", err)
		}
	}
	return me, nodetest.Join(t, me, config)
}

func TestAResidentServesOneCallAfterAnother(t *testing.T) {
	for _, mode := range []string{"namespaces", "landlock", "none"} {
		t.Run(mode, func(t *testing.T) {
			me, _ := poolWith(t, func(c *node.Config) { c.Sandbox = mode })
			dir := t.TempDir()
			nodetest.Write(t, filepath.Join(dir, "data", "in.txt"), "hello")
			nodetest.Write(t, filepath.Join(dir, "tool", "bin", "greet"), "#!/bin/sh\necho hi")
			nodetest.Must(t, os.Chmod(filepath.Join(dir, "tool", "bin", "greet"), 0o755))
			c, _ := dial(t, me, dir, keys{"in": []string{"data"}, "software": []string{"tool"}})
			first := c.result(c.call(whoAmI))
			c.gives(c.call("result = open('data/in.txt').read()"), "hello")
			c.gives(c.call("result = os.popen('greet').read()"), "hi\n")
			c.gives(c.call(""), "")

			loud := c.end(c.call("print('out'); os.system('echo err >&2'); note = b'raised'"))
			if loud.stdout != "out\n" || loud.stderr != "err\n" || loud.note != "raised" {
				t.Errorf("a call that prints: %+v", loud)
			}
			louder := c.end(c.call("print('o' * 300000, end='', flush=True); time.sleep(0.5); os.write(2, b'e' * 200000)"))
			if louder.stdout != strings.Repeat("o", 300000) || louder.stderr != strings.Repeat("e", 200000) {
				t.Errorf("got %d and %d bytes of a call that prints much", len(louder.stdout), len(louder.stderr))
			}
			if quiet := c.end(c.call(whoAmI)); quiet.stdout+quiet.stderr != "" || quiet.result != first {
				t.Errorf("a later call: %+v, want no output and the program %s", quiet, first)
			}
			other := open(t, me, nil)
			if other.result(other.call(whoAmI)) == first {
				t.Error("two jobs share a program")
			}
			c.gives(c.call(whoAmI), first)

			c.fails(c.call("os.remove('data/in.txt'); os._exit(3)"), "task_failed", "exit status 3")
			c.gives(c.call("result = open('data/in.txt').read() + os.popen('greet').read()"), "hellohi\n")
		})
	}
}

func TestAFailureEndsOnlyItsCall(t *testing.T) {
	me, _ := nodetest.Pool(t, "a")
	c := open(t, me, keys{"retries": 0, "memory": "100MiB", "timeout": "2s"})
	for code, texts := range map[string][]string{
		"print('last words', file=sys.stderr); os.abort()": {"signal: aborted", "last words"},
		"os._exit(0)":                                 {"ended before it had answered"},
		"x = b'x' * (300 << 20); time.sleep(30)":      {"memory limit of 100"},
		"time.sleep(30)":                              {"timeout of 2s"},
		"os.write(4, b'garbage' * 9); time.sleep(30)": {"broke the protocol"},
	} {
		bad := c.call(code)
		dependent, good := c.call("", bad), c.call("result = 1")
		c.fails(bad, "task_failed", texts...)
		c.fails(dependent, "dependency")
		c.fails(c.call("", bad), "dependency")
		c.gives(good, "1")
	}
}

func TestCancellingCalls(t *testing.T) {
	me, _ := nodetest.Pool(t, "a")
	c := open(t, me, nil)
	running := c.running("time.sleep(600)")
	queued, blocked, other := c.call("time.sleep(600)"), c.call("", running), c.call("result = 1")
	c.send('X', queued)
	c.fails(queued, "cancelled")
	c.send('X', running)
	c.fails(running, "cancelled")
	c.fails(blocked, "dependency")
	c.gives(other, "1")
	c.send('X', other)
	c.gives(c.call("result = values[0]", other), "1")
}

func TestValuesStayWhereTheyAreUsed(t *testing.T) {
	me, workers := nodetest.Pool(t, "a")
	c := open(t, me, nil)
	shared := c.put(strings.Repeat("s", large))
	for range 5 {
		c.gives(c.call("result = len(values[0]), fetched", shared), fmt.Sprintf("(%d, 1)", large))
	}
	made := c.call(makeLarge)
	c.gives(c.call("result = len(values[0]) + len(values[1])", made, c.put("abc")), fmt.Sprint(large+3))
	if c.heard[made].hasResult || registry.Of(me).Store.Usage().Bytes >= 2*large {
		t.Errorf("a large result has come unasked; the submitter stores %d bytes", registry.Of(me).Store.Usage().Bytes)
	}
	c.gives(made, strings.Repeat("a", large))
	if h := c.end(c.callWith(1, makeLarge+" + b'!'")); len(h.result) != large+1 {
		t.Errorf("%d bytes of a wanted result came before its end", len(h.result))
	}
	c.gives(c.call("result = 7 #"+strings.Repeat("x", large)), "7")

	c.call(makeLarge + " + b'?'")
	c.end(c.last)
	for id := range c.last {
		c.send('U', id+1)
	}
	c.fails(c.call("", made), "invalid", "released")
	nodetest.Until(t, "the values to be unpinned", func() bool {
		return registry.Of(me).Store.Usage().Pinned+registry.Of(workers[0]).Store.Usage().Pinned < large
	})
}

func TestCallsOutliveAPeer(t *testing.T) {
	me, workers := nodetest.Pool(t, "a")
	c := open(t, me, nil)
	made := c.call(makeLarge)
	c.end(made)
	running := c.running("time.sleep(600 if os.environ['MOYAI_PEER'] == 'a' else 0); result = 1")
	_, err := me.Revoke(nodetest.Context(t), "a") // it then hands nothing over
	nodetest.Must(t, err)
	nodetest.Must(t, workers[0].Close())
	nodetest.Join(t, me, nodetest.Config(t, "b", 1))
	c.gives(running, "1")
	c.gives(made, strings.Repeat("b", large))
}

func TestALongSessionPassesFromJobToJob(t *testing.T) {
	t.Cleanup(registry.ShortenRounds(20))
	me, _ := nodetest.Pool(t, "a", "b")
	c := open(t, me, nil)
	if slots := c.slots(); slots != 2 {
		t.Errorf("%d slots, want 2", slots)
	}
	const links = 70
	early, chain := c.call("result = b'e' * 5000"), c.put(strings.Repeat("x", 5000))
	for range links {
		next := c.call("result = values[0] + b'y'", chain)
		c.send('U', chain)
		chain = next
	}
	c.gives(chain, strings.Repeat("x", 5000)+strings.Repeat("y", links))
	c.gives(early, strings.Repeat("e", 5000))
	nodetest.Until(t, "the earlier jobs to end", func() bool {
		states := statesOf(t, me)
		return len(states) == 4 && slices.Equal(states[:3], []jobs.State{jobs.Done, jobs.Done, jobs.Done})
	})
}

func statesOf(t *testing.T, n *node.Node) (states []jobs.State) {
	all, err := n.Jobs(nodetest.Context(t))
	nodetest.Must(t, err)
	for _, job := range all {
		states = append(states, job.State)
	}
	return states
}

func TestTheJobEndsWithItsClient(t *testing.T) {
	me, workers := nodetest.Pool(t, "a")
	c := open(t, me, nil)
	c.result(c.call(""))
	c.conn.Close()
	c = open(t, me, nil)
	c.running("time.sleep(600)")
	c.conn.Close()
	nodetest.Until(t, "both jobs to end", func() bool {
		return slices.Equal(statesOf(t, me), []jobs.State{jobs.Done, jobs.Cancelled}) && len(workers[0].Status().Tasks) == 0
	})

	c = open(t, me, nil)
	all, err := me.Jobs(nodetest.Context(t))
	nodetest.Must(t, err)
	nodetest.Must(t, me.Cancel(nodetest.Context(t), all[2].ID))
	c.fails(0, "cancelled")
}

func TestBadSessionsAndCalls(t *testing.T) {
	me, _ := nodetest.Pool(t, "a")
	if _, refusal := dial(t, me, t.TempDir(), keys{"out": []string{"x"}}); !strings.Contains(refusal, `cannot have the key \"out\"`) {
		t.Errorf("a step with out: %s", refusal)
	}
	c := open(t, me, keys{"cpus": 2})
	if slots := c.slots(); slots != 0 {
		t.Errorf("%d slots, want none", slots)
	}
	c.fails(c.call(""), "no_peer", "too few slots")
	c.fails(c.call("", 999), "invalid", "999")
	c.fails(c.call("", make([]uint64, 10_001)...), "invalid", "10000")
	c.send('V', c.put("taken"))
	c.fails(0, "invalid", "in use")
}

func TestAResidentGivesWay(t *testing.T) {
	me, worker := poolWith(t, func(c *node.Config) { c.MaxMemory = 1 << 30 })
	c := open(t, me, keys{"timeout": "3s", "retries": 0})
	first := c.result(c.call(whoAmI))
	_, _, err := nodetest.Run(t, me, nodetest.Job(t, "steps: [{run: 'true'}]"), jobs.Options{})
	nodetest.Must(t, err)
	second := c.result(c.call(whoAmI))
	if second == first {
		t.Error("an idle resident has kept memory that another task was given")
	}
	nodetest.Must(t, worker.Pause(time.Hour))
	nodetest.Until(t, "the pause", func() bool { return c.slots() == 0 })
	nodetest.Must(t, worker.Resume())
	if c.result(c.call(whoAmI)) == second {
		t.Error("an idle resident has outlasted a pause")
	}
}

func TestCallsAreCredited(t *testing.T) {
	me, workers := nodetest.Pool(t, "a")
	c := open(t, me, nil)
	for range 100 {
		c.call("until = time.process_time() + 0.005\nwhile time.process_time() < until: pass")
	}
	for id := range c.last {
		c.result(id + 1)
	}
	if given := workers[0].Status().CPUSecondsGiven; given < 0.4 || given > 1.5 {
		t.Errorf("%v s were credited for 0.5 s of calls", given)
	}
}
