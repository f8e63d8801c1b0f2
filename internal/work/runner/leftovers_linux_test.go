package runner

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// spin uses two seconds of CPU time, which is more than idle leftovers are given.
const spin = `while read -a s < /proc/$BASHPID/stat && ((s[13] + s[14] < 200)); do for i in {1..999}; do :; done; done`

func TestLeftovers(t *testing.T) {
	type test struct {
		script, out, stdout string
		timeout             time.Duration
		// reason is part of the failure, and killed is named on stderr.
		reason, killed string
	}
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		tests := []test{
			{script: `seq 3 > >(gzip | gunzip > out)`, out: "1\n2\n3\n"},
			{script: `seq 3 > >(sleep 0.3; sort -r -o out)`, out: "3\n2\n1\n"},
			{script: `(sleep 0.3; echo late) & echo early > out`, out: "early\n", stdout: "late\n"},
			{script: `echo a > out; (sleep 2; echo b >> out) &`, out: "a\nb\n"},
			{script: `setsid bash -c 'sleep 1; echo x > out' > /dev/null 2>&1 &`, out: "x\n"},
			{script: `mkfifo f; (read -t 2 <> f || echo x) > out &`, out: "x\n"},
			{script: `sleep 600 & echo x > out`, out: "x\n", killed: "sleep 600"},
			{script: `sleep 600 > log 2> "$TMPDIR/log" < out & echo x > out`, out: "x\n", killed: "sleep 600"},
			{script: `sleep 600 > out &`, timeout: 2 * time.Second,
				reason: `left "sleep 600" still running in the background with "out" open for writing at the timeout of 2s; add ` + "`wait`"},
			{script: `ln -s real out; setsid sleep 600 > real &`, timeout: 2 * time.Second, reason: `with "out" open for writing`},
			{script: `while sleep 0.1; do echo x >> out; done &`, timeout: 2 * time.Second, reason: "still running in the background"},
			{script: `sleep 600 > out & exit 3`, reason: "exit status 3"},
		}
		if p.variant.mode == sandbox.Namespaces {
			tests = append(tests, test{script: `echo a > out; (` + spin + `; echo b > out) &`, out: "b\n"})
		}
		var all sync.WaitGroup
		for _, c := range tests {
			slot := p.open(t, sandbox.View{})
			write(t, slot.Dir(), "real", "")
			if strings.Contains(c.script, "< out") {
				write(t, slot.Dir(), "out", "")
			}
			all.Go(func() {
				result, err := slot.Run(t.Context(), Command{Script: c.script, Limits: Limits{Time: c.timeout}, Outputs: Outputs{Globs: []string{"o*"}}})
				if err != nil || (result.Reason == "") != (c.reason == "") || !strings.Contains(result.Reason, c.reason) {
					t.Errorf("%s: reason %q, error %v\n%s", c.script, result.Reason, err, result.Stderr)
				} else if c.reason == "" {
					equal(t, c.script+": the output", read(t, slot.Dir(), "out"), c.out)
					equal(t, c.script+": stdout", string(result.Stdout), c.stdout)
					equal(t, c.script+": whether any was killed", result.Abandoned != "", c.killed != "")
					equal(t, c.script+": whether stderr names it", strings.Contains(string(result.Stderr), c.killed), true)
				}
			})
		}
		all.Wait()
	})
}

func TestHowLongLeftoversAreWaitedFor(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "out", "")
	outputs := Outputs{Paths: map[string]bool{"out": true}}.list(dir)
	idle := func(*leftover, time.Duration) {}
	busy := func(p *leftover, at time.Duration) { p.cpu = at }
	for _, c := range []struct {
		name          string
		act           func(p *leftover, at time.Duration)
		holds         bool
		timeout, ends time.Duration
		fails         bool
	}{
		{name: "idle", act: idle, ends: idleGrace},
		{name: "idle past the timeout", act: idle, timeout: time.Second, ends: idleGrace},
		{name: "polls", act: func(p *leftover, at time.Duration) { p.cpu, p.transferred = at/100, at.Milliseconds() }, ends: pollGrace},
		{name: "idle with an output open", act: idle, holds: true, ends: pollGrace, fails: true},
		{name: "busy", act: busy, ends: maxWorkWait, fails: true},
		{name: "busy with a timeout", act: busy, timeout: 5 * time.Minute, ends: 5 * time.Minute, fails: true},
		{name: "busy with an output open", act: busy, holds: true, ends: maxWriteWait, fails: true},
		{name: "copies", act: func(p *leftover, at time.Duration) { p.transferred = at.Microseconds() }, ends: maxWorkWait, fails: true},
		{name: "gets no core", act: func(p *leftover, _ time.Duration) { p.runnable = true }, ends: maxWorkWait, fails: true},
		{name: "works and then idles", act: func(p *leftover, at time.Duration) { p.cpu = min(at, 30*time.Second) }, ends: 30*time.Second + idleGrace},
	} {
		v, at := leftoverWait{timeout: c.timeout}, -leftoverPeriod
		var end *decision
		for end == nil && at < 2*maxWriteWait {
			at += leftoverPeriod
			p := leftover{pid: 2}
			if c.act(&p, at); c.holds {
				p.writing = append(p.writing, outputs["out"])
			}
			end = v.decide(snapshot{at: at, processes: []leftover{p}, outputs: outputs})
		}
		if end == nil || at < c.ends || at > c.ends+leftoverPeriod || (end.problem != "") != c.fails {
			t.Errorf("%s: the decision after %v is %+v", c.name, at, end)
		}
	}
}
