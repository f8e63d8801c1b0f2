package runner

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

func saving(script string, every, within time.Duration) Command {
	return Command{Script: script, Saving: &Saving{Files: Outputs{Globs: []string{"state*"}}, Every: every, Within: within}, Frozen: func(Frozen) {}}
}

// stopOnceAlive runs a script, which must write to the FIFO "alive", and then suspends and stops it.
func stopOnceAlive(t *testing.T, slot *Slot, script string, within time.Duration) Result {
	t.Helper()
	alive := newLifeline(t, slot.Dir())
	done := background(t.Context(), slot, saving(script, time.Hour, within))
	alive.awaitStart(t)
	slot.Suspend()
	slot.Stop()
	result := <-done
	must(t, result.err)
	equal(t, "whether it was stopped", result.Stopped && result.Reason != "", true)
	return result.Result
}

func TestATaskIsFrozenWhenItsStateIsWhole(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		// The state is half written for a third of the time, and its log is never closed.
		command := saving(`exec 5>> state.log; setsid sleep 600 &
			for ((n = 1; ; n++)); do echo $n; { echo -n $n; sleep 0.02; echo " whole"; } > state; echo >&5; sleep 0.04; done`, 100*time.Millisecond, time.Minute)
		ctx, enough := context.WithCancel(t.Context())
		defer enough()
		var last time.Duration
		times := 0
		command.Frozen = func(frozen Frozen) {
			data, err := os.ReadFile(filepath.Join(slot.Dir(), "state"))
			if err != nil || ctx.Err() != nil {
				return
			}
			n, whole := strings.CutSuffix(string(data), " whole\n")
			equal(t, "whether "+string(data)+" is whole", whole, true)
			equal(t, "whether stdout has reached "+n, strings.Contains("\n"+string(frozen.Stdout), "\n"+n+"\n"), true)
			equal(t, "whether time has gone on", frozen.Wall > last, true)
			for _, pid := range descendants(slot.commands.process.Process.Pid) {
				if s := state(pid); s != "T" && s != "Z" {
					t.Errorf("a process is in state %s", s)
				}
			}
			if last, times = frozen.Wall, times+1; times == 5 {
				enough()
			}
		}
		if result, err := slot.Run(ctx, command); err == nil {
			t.Fatalf("it ended by itself: %+v", result)
		}
	})
}

func TestSIGTERMReachesTheProgramBehindAScript(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		write(t, slot.Dir(), "program", "trap 'sleep 0.2; echo saving; sleep 0.1; echo saved > state; exit 0' TERM\necho x; while :; do sleep 0.05 || true; done")
		result := stopOnceAlive(t, slot, "bash program | tee log | grep --line-buffered x > alive; rm state", time.Minute)
		equal(t, "the state", read(t, slot.Dir(), "state"), "saved\n")
		equal(t, "the log", read(t, slot.Dir(), "log"), "x\nsaving\n")
		equal(t, "the torn file", result.Torn, "")
	})
}

func TestAScriptDoesNotGoOnAfterItsProgramHasSaved(t *testing.T) {
	t.Parallel()
	p := newPeer(t, noSandbox)
	for _, script := range []string{
		"bash program; touch state.finished",
		"trap 'true' EXIT; bash program && touch state.finished",
		"(bash program; touch state.finished) & wait",
		"sh -c 'for stage in 1 2; do bash program; touch state.finished; done'",
		"echo 1 | xargs sh -c 'bash program; touch state.finished'",
	} {
		slot := p.open(t, sandbox.View{})
		write(t, slot.Dir(), "program", "trap 'sleep 0.1; echo saved > state; exit 0' TERM\necho > alive; while :; do sleep 0.05 || true; done")
		stopOnceAlive(t, slot, script, time.Minute)
		equal(t, "the state after "+script, read(t, slot.Dir(), "state"), "saved\n")
		if _, err := os.Stat(filepath.Join(slot.Dir(), "state.finished")); err == nil {
			t.Errorf("%s went on", script)
		}
	}
}

func TestAnExitAfterSIGTERMIsNoSuccess(t *testing.T) {
	t.Parallel()
	slot := newPeer(t, noSandbox).open(t, sandbox.View{})
	equal(t, "the exit status", stopOnceAlive(t, slot, "trap 'exit 0' TERM; echo > alive; while :; do sleep 0.05 || true; done", time.Minute).Exit, 0)
}

func TestATaskThatIsKilledAsItSavesNamesTheFile(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		result := stopOnceAlive(t, p.open(t, sandbox.View{}),
			"exec 5>> state.log; trap 'exec sleep 600 > state' TERM; sleep 0.5; echo > alive; while :; do sleep 0.05 || true; done", 2*time.Second)
		equal(t, "the torn file", result.Torn, "state")
	})
}

func TestWhichOpenFilesAreLogs(t *testing.T) {
	v := saver{Saving: Saving{Files: Outputs{Globs: []string{"log", "state"}}}}
	for second, look := range []struct {
		open    map[string]int64
		writing string
	}{
		{map[string]int64{"other": 1}, ""},
		{map[string]int64{"log": 1}, "log"},
		{map[string]int64{"log": 2}, "log"},
		{map[string]int64{"log": 2}, ""},
		{map[string]int64{"log": 3, "state": 9}, "state"},
		{map[string]int64{"log": 4, "state": 9}, "state"},
		{map[string]int64{"log": 5, "state": 1}, "state"}, // it has been begun again
		{map[string]int64{"log": 6}, ""},
	} {
		now := time.Duration(second) * time.Second
		equal(t, "what is being written at "+now.String(), v.note(look.open, now, now-2*time.Second), look.writing)
	}
}
