package runner

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/work/procfs"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// scatter leaves processes that ignore signals, have a session of their own or
// have lost their parent. All hold the FIFO "alive" open, and one says so on it.
const scatter = `exec 5> alive; trap '' TERM HUP INT; echo x > "$TMPDIR/left"
sleep 600 & setsid sleep 600 & (setsid bash -c 'sleep 600 & exec sleep 600' &) ; echo >&5
`

// lifeline is the reading end of a FIFO in a task's folder.
type lifeline struct{ *os.File }

func newLifeline(t *testing.T, dir string) lifeline {
	t.Helper()
	path := filepath.Join(dir, "alive")
	must(t, unix.Mkfifo(path, 0o600))
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return lifeline{file}
}

func (l lifeline) awaitStart(t *testing.T) {
	t.Helper()
	eventually(t, "the task to start", func() bool {
		n, _ := l.Read(make([]byte, 1))
		return n == 1
	})
}

// cut reports whether no process holds the FIFO now.
func (l lifeline) cut() bool {
	raw, _ := l.SyscallConn()
	polled := []unix.PollFd{{}}
	_ = raw.Control(func(fd uintptr) {
		polled[0].Fd = int32(fd)
		for _, err := unix.Poll(polled, 0); errors.Is(err, unix.EINTR); {
			_, err = unix.Poll(polled, 0)
		}
	})
	return polled[0].Revents&unix.POLLHUP != 0
}

// eventually is for the states of other processes, which send no event.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

type outcome struct {
	Result
	err error
}

func background(ctx context.Context, slot *Slot, command Command) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		result, err := slot.Run(ctx, command)
		done <- outcome{result, err}
	}()
	return done
}

func TestNoProcessOutlivesItsTask(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		alive := newLifeline(t, slot.Dir())
		succeed(t, slot, Command{Script: scatter})
		equal(t, "whether all are gone after a success", alive.cut(), true)

		must(t, slot.Wipe())
		alive = newLifeline(t, slot.Dir())
		ctx, cancel := context.WithCancelCause(t.Context())
		done := background(ctx, slot, Command{Script: scatter + "wait"})
		alive.awaitStart(t)
		equal(t, "whether all are gone while it runs", alive.cut(), false)
		slot.Suspend()
		cancel(io.ErrClosedPipe)
		equal(t, "the error", (<-done).err, io.ErrClosedPipe)
		equal(t, "whether all are gone after a cancel", alive.cut(), true)
		slot.Resume()
		must(t, slot.Wipe())
		equal(t, "what the next task finds", succeed(t, slot, sh(`ls -A; ls -A "$TMPDIR"`)), "")

		// On a busy machine a short timeout may pass before the task has begun.
		for timeout := 100 * time.Millisecond; ; timeout *= 2 {
			must(t, slot.Wipe())
			alive = newLifeline(t, slot.Dir())
			result := run(t, slot, Command{Script: scatter + "wait", Limits: Limits{Time: timeout}})
			equal(t, "the reason", result.Reason, "ran past its timeout of "+timeout.String())
			if n, _ := alive.Read(make([]byte, 1)); n == 1 || timeout > time.Minute {
				break
			}
		}
		equal(t, "whether all are gone after a timeout", alive.cut(), true)
	})
}

// playPeer is a peer to kill. It prints its slot's folder, and starts a task when its stdin closes.
func playPeer(home string, mode sandbox.Mode) error {
	r, err := New(configIn(home, variant{mode: mode}))
	if err != nil {
		return err
	}
	slot, err := r.Open(sandbox.View{})
	if err != nil {
		return err
	}
	_, _ = os.Stdout.WriteString(slot.Dir() + "\n")
	_, _ = io.ReadAll(os.Stdin)
	_, err = slot.Run(context.Background(), Command{Script: scatter + "wait"})
	return err
}

func TestNothingOutlivesAKilledPeer(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		daemon := exec.CommandContext(t.Context(), "/proc/self/exe", "play-peer", p.home, string(p.variant.mode))
		stdin, err := daemon.StdinPipe()
		must(t, err)
		stdout, err := daemon.StdoutPipe()
		must(t, err)
		must(t, daemon.Start())
		dir, err := bufio.NewReader(stdout).ReadString('\n')
		must(t, err)
		dir = strings.TrimSpace(dir)
		alive := newLifeline(t, dir)
		must(t, stdin.Close())
		alive.awaitStart(t)
		helper := children(daemon.Process.Pid)[0]
		must(t, daemon.Process.Kill())
		_ = daemon.Wait()
		eventually(t, "the helper to end", func() bool { return state(helper) == "" || state(helper) == "Z" })
		equal(t, "whether the task's processes are gone", alive.cut(), true)
		left, err := filepath.Glob(filepath.Join(dir, "..", "*", "*"))
		must(t, err)
		equal(t, "the files left", strings.Join(left, " "), "")
	})
}

func children(pid int) (pids []int) {
	lists, _ := filepath.Glob(procfs.Dir(pid) + "/task/*/children")
	for _, list := range lists {
		for word := range strings.FieldsSeq(string(procfs.Read(list))) {
			child, _ := strconv.Atoi(word)
			pids = append(pids, child)
		}
	}
	return pids
}

func descendants(pid int) (pids []int) {
	for _, child := range children(pid) {
		pids = append(append(pids, child), descendants(child)...)
	}
	return pids
}

func state(pid int) string {
	_, rest, _ := strings.Cut(string(procfs.Read(procfs.Dir(pid)+"/status")), "\nState:\t")
	return rest[:min(1, len(rest))]
}

func TestSuspensionStopsEveryProcessAndTheClock(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		succeed(t, slot, argv("true"))
		helper := slot.commands.process.Process.Pid
		stopped := func() bool {
			pids := descendants(helper)
			for _, pid := range pids {
				if s := state(pid); s != "T" && s != "Z" {
					return false
				}
			}
			return len(pids) > 0
		}
		alive := newLifeline(t, slot.Dir())
		must(t, unix.Mkfifo(filepath.Join(slot.Dir(), "go"), 0o600))
		start := time.Now()
		done := background(t.Context(), slot, Command{Script: scatter + "read < go; echo resumed"})
		alive.awaitStart(t)
		slot.Suspend()
		eventually(t, "every process to stop", stopped)
		paused := time.Now()
		time.Sleep(3 * watchPeriod)
		equal(t, "whether they stay stopped", stopped(), true)
		pause := time.Since(paused)
		slot.Resume()
		write(t, slot.Dir(), "go", "\n")
		result := <-done
		must(t, result.err)
		equal(t, "stdout", string(result.Stdout), "resumed\n")
		if total := time.Since(start); result.Wall > total-pause {
			t.Errorf("%v of %v count, though %v were spent suspended", result.Wall, total, pause)
		}

		slot.Suspend()
		done = background(t.Context(), slot, Command{Argv: []string{"sleep", "600"}, Limits: Limits{Time: time.Minute}})
		eventually(t, "a task that starts later to stop", stopped)
		must(t, unix.Kill(children(helper)[0], unix.SIGKILL))
		equal(t, "its exit status", (<-done).Exit, 137)
	})
}

func TestTasksHaveTheLowestPriority(t *testing.T) {
	for _, v := range everyMode {
		slot := newPeer(t, v, func(c *Config) { c.KeepPriority = false }).open(t, sandbox.View{})
		// A process at this priority may take long on a busy machine, so it does very little.
		equal(t, "the niceness under "+v.name, succeed(t, slot, Command{Argv: []string{"nice"}, Env: []string{"LANG=C"}}), "19")
	}
}

func TestSlotOutlivesItsHelper(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		succeed(t, slot, argv("true"))
		helper := slot.commands.process.Process
		alive := newLifeline(t, slot.Dir())
		done := background(t.Context(), slot, sh("exec 5> alive; echo >&5; exec sleep 600"))
		alive.awaitStart(t)
		must(t, helper.Kill())
		if err := (<-done).err; err == nil || !strings.Contains(err.Error(), "helper process ended: signal: killed") {
			t.Errorf("the error is %v", err)
		}
		eventually(t, "the task to end", alive.cut)
		equal(t, "the next task's output", succeed(t, slot, argv("echo", "again")), "again")
	})
}

func TestLimits(t *testing.T) {
	const mib = 1 << 20
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		// dd holds its buffer for as long as nobody reads the pipe.
		const hold = "dd if=/dev/zero bs=12M count=1 status=none | sleep 600"
		cases := []struct {
			script string
			limits Limits
			passed Limit
			reason string
		}{
			{hold + " & " + hold + " & " + hold, Limits{Memory: 32 * mib}, MemoryLimit, "used more than its memory limit of 32 MiB"},
			{"for i in {1..12}; do sleep 600 & done; wait", Limits{Processes: 8}, ProcessLimit, "started more than its limit of 8 processes and threads"},
			{`head -c 700K /dev/zero | tee "$TMPDIR/a" > b; sleep 600`, Limits{Disk: mib}, DiskLimit, "wrote more than its disk limit of 1.0 MiB"},
			{"mkdir d; head -c 2M /dev/zero > d/a; chmod 0 d; sleep 600", Limits{Disk: mib}, DiskLimit, "wrote more than its disk limit of 1.0 MiB"},
			{"exec 5> a; rm a; head -c 2M /dev/zero >&5; sleep 600", Limits{Disk: mib}, DiskLimit, "wrote more than its disk limit of 1.0 MiB"},
			{"head -c 2M /dev/zero > a", Limits{Disk: mib}, DiskLimit, "wrote more than its disk limit of 1.0 MiB"},
			{"head -c 64M /dev/zero; sleep 600", Limits{Stdout: mib}, StdoutLimit, "printed more than its output limit of 1.0 MiB"},
			{"echo 12345; echo 12345 >&2", Limits{Stdout: 6, Stderr: 5}, StderrLimit, "wrote more to stderr than its limit of 5 B"},
			{"echo 12345; echo 12345 >&2; head -c 512K /dev/zero > a; ln a b; ln a c; sleep 0.2",
				Limits{Stdout: 6, Stderr: 6, Disk: mib, Memory: 32 * mib, Processes: 8, Time: time.Hour}, NoLimit, ""},
		}
		if p.variant.mode == sandbox.Namespaces {
			shared := cases[0]
			shared.script = "head -c 40M /dev/zero > /dev/shm/a; sleep 600"
			cases = append(cases, shared)
		}
		for _, c := range cases {
			must(t, slot.Wipe())
			result := run(t, slot, Command{Script: c.script, Limits: c.limits})
			if result.Passed != c.passed || result.Reason != c.reason {
				t.Errorf("%s: limit %d, reason %q\n%s", c.script, result.Passed, result.Reason, result.Stderr)
			}
		}
	})
}

func TestCPUTimeIncludesOrphans(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		// The orphan works until the kernel has charged it five hundredths of a second.
		result := run(t, p.open(t, sandbox.View{}), sh(`mkfifo done
			( (while read -a s < /proc/$BASHPID/stat && ((s[13] + s[14] < 5)); do :; done; echo > done; sleep 600) & ); read < done`))
		if result.Reason != "" || result.CPU < 50*time.Millisecond {
			t.Errorf("CPU time %v, reason %q", result.CPU, result.Reason)
		}
	})
}
