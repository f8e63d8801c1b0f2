package runner

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

var onlyNamespaces = sandboxes[:1]

func needProgram(t *testing.T, p *peer, name string) {
	t.Helper()
	if _, ok := p.LookPath(sandbox.View{}, name); !ok {
		skip.OutsideCI(t, "%s is not installed", name)
	}
}

func python(program string) Command { return argv("python3", "-c", program) }

func TestNoTwoTasksShareAPID(t *testing.T) {
	inEach(t, onlyNamespaces, func(t *testing.T, p *peer) {
		seen := map[string]bool{}
		for _, runner := range []*peer{p, newPeer(t, p.variant)} {
			for range 3 {
				slot := runner.open(t, sandbox.View{})
				for range 3 {
					for pid := range strings.FieldsSeq(succeed(t, slot, sh("echo $$; sh -c 'echo $$'; true"))) {
						equal(t, "whether PID "+pid+" was seen before", seen[pid], false)
						seen[pid] = true
					}
				}
				slot.forget(slot.commands) // the next slot comes after this one has ended
			}
		}
	})
}

func TestPIDsStayInTheSlotsRange(t *testing.T) {
	inEach(t, onlyNamespaces, func(t *testing.T, p *peer) {
		slot := p.open(t, trying(t, sandbox.View{}))
		pid := func() int {
			number, err := strconv.Atoi(succeed(t, slot, sh("echo $$")))
			must(t, err)
			return number
		}
		first := pid()
		equal(t, "whether a task can choose its PIDs", len(allowedScripts(t, slot, "echo 500 > /proc/sys/kernel/ns_last_pid")), 0)
		equal(t, "whether the threads ran", len(allowed(t, slot, "threads 17000")), 1)
		if next := pid(); next >= first+16000 || next <= first-16000 {
			t.Errorf("the PIDs went from %d to %d", first, next)
		}
	})
}

func TestAccountHasANameAndAHome(t *testing.T) {
	inEach(t, sandboxes, func(t *testing.T, p *peer) {
		needProgram(t, p, "python3")
		slot := p.open(t, sandbox.View{})
		equal(t, "Python's idea", succeed(t, slot, python(`import getpass, os
print(getpass.getuser(), os.access(os.path.expanduser("~"), os.W_OK))`)), "moyai True")
		name := succeed(t, slot, sh("id > /dev/null; id -gn > /dev/null; whoami"))
		// Under Landlock, an account that is in /etc/passwd stays as it is.
		if p.variant.mode == sandbox.Namespaces || os.Geteuid() == strangerID {
			equal(t, "the name", name, "moyai")
			succeed(t, slot, sh(`touch ~moyai/a; test -e "$HOME/a"; getent passwd root`))
		}
		equal(t, "whether the files can be changed", len(allowedScripts(t, slot, "echo >> /etc/passwd", "chmod 666 /etc/group")), 0)
	})
}

func TestTerminalsAreTheSlotsOwn(t *testing.T) {
	inEach(t, onlyNamespaces, func(t *testing.T, p *peer) {
		needProgram(t, p, "python3")
		owners, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
		must(t, err)
		defer owners.Close()
		slot := p.open(t, sandbox.View{})
		equal(t, "the terminal", succeed(t, slot, sh(`script -qec 'tty; echo own > /dev/tty' /dev/null | tr -d '\r'`)), "/dev/pts/0\nown")
		equal(t, "the most that a task gets", succeed(t, slot, python(`import os
try:
    for n in range(400): os.openpty()
except OSError: print(n)`)), "128")
		equal(t, "what is left", succeed(t, slot, argv("ls", "/dev/pts")), "ptmx")
		for _, request := range []string{"TIOCSETD, bytes(4)", "TIOCSTI, b'x'"} {
			result := run(t, slot, python("import os, fcntl, termios; fcntl.ioctl(os.openpty()[1], termios."+request+")"))
			equal(t, "whether "+request+" is refused", strings.Contains(string(result.Stderr), "not permitted"), true)
		}
	})
}

func TestSystemVIPCIsPrivateCountedAndCleared(t *testing.T) {
	const objects = "tail -qn +2 /proc/sysvipc/{shm,sem,msg} | wc -l"
	inEach(t, sandboxes, func(t *testing.T, p *peer) {
		slot := p.open(t, trying(t, sandbox.View{}))
		if p.variant.mode == sandbox.Landlock {
			equal(t, "what worked", len(allowedScripts(t, slot, "ipcmk -M 4096", "ipcmk -S 1", "ipcmk -Q")), 0)
			return
		}
		equal(t, "the objects", succeed(t, slot, sh("for p in 0 0600; do ipcmk -p $p -M 4096 -S 1 -Q; done >&2; "+objects)), "6")
		equal(t, "the next task's", succeed(t, slot, sh(objects)), "0")
		for _, script := range []string{"probe try 'segment 80'", "for i in {1..40}; do ipcmk -S 32000; done"} {
			result := run(t, slot, Command{Script: script + "; sleep 600", Limits: Limits{Memory: 64 << 20, Time: time.Minute}})
			equal(t, "the limit that ends "+script, result.Passed, MemoryLimit)
		}
		equal(t, "those left by a killed task", succeed(t, slot, sh(objects)), "0")
	})
}

func TestMappedFilesAreNotMemory(t *testing.T) {
	const program = `import mmap, time
with open("big", "r+b") as f: m = mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_COPY)
for i in range(0, len(m), 4096): %s
time.sleep(%s)`
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		needProgram(t, p, "python3")
		slot := p.open(t, sandbox.View{})
		if succeed(t, slot, argv("stat", "-fc%T", ".")) == "tmpfs" {
			skip.OutsideCI(t, "the task's files are in memory")
		}
		must(t, os.Truncate(write(t, slot.Dir(), "big", ""), 128<<20))
		try := func(access, seconds string) Result {
			command := python(fmt.Sprintf(program, access, seconds))
			command.Limits = Limits{Memory: 48 << 20, Time: time.Minute}
			return run(t, slot, command)
		}
		equal(t, "the end of a brief reader", try("m[i]", "0").Reason, "")
		if result := try("m[i]", "2.2"); result.Reason != "" || result.PeakMemory > 48<<20 {
			t.Errorf("a reader has a peak of %d; %s", result.PeakMemory, result.Reason)
		}
		equal(t, "the limit that ends a writer", try("m[i] = 1", "600").Passed, MemoryLimit)
	})
}

func TestThreadPoolsAreToldTheirShare(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		const show = "echo $(nproc) ${OPENBLAS_NUM_THREADS-follows} $RAYON_NUM_THREADS"
		for want, command := range map[string]Command{
			"3 3 3":       {Script: show},
			"3 5 7":       {Script: show, Env: []string{"OPENBLAS_NUM_THREADS=5", "RAYON_NUM_THREADS=7"}},
			"5 follows 3": {Script: show, Env: []string{"OMP_NUM_THREADS=5"}},
			"1 follows 3": {Script: "export OMP_NUM_THREADS=1; " + show},
		} {
			command.CPUs = 3
			equal(t, "the threads", succeed(t, slot, command), want)
		}
	})
}

func TestJavaIsToldItsShareInSilence(t *testing.T) {
	const program = `class A { public static void main(String[] a) throws Exception {
	java.io.File.createTempFile("abc", null).delete();
	java.io.File.createTempFile("abc", null, new java.io.File(System.getProperty("user.home")));
	Runtime r = Runtime.getRuntime();
	System.out.println(System.getProperty("user.name") + " " + r.availableProcessors() + " " + Math.round(r.maxMemory() / 1e8));
} }`
	inEach(t, []variant{sandboxes[0], sandboxes[2]}, func(t *testing.T, p *peer) {
		needProgram(t, p, "java")
		slot := p.open(t, sandbox.View{})
		write(t, slot.Dir(), "A.java", program)
		command := Command{Script: "java A.java 2>&1", CPUs: 3, Limits: Limits{Memory: 1 << 30}}
		equal(t, "all that it prints", succeed(t, slot, command), "moyai 3 7")
		if p.CanOverlay() {
			// A folder in a layer brings a new guard.
			must(t, slot.Wipe())
			write(t, p.store, "tree/kit/A.java", program)
			command.Script, command.Layers = "mv kit k; java k/A.java 2>&1", []string{p.store + "/tree"}
			equal(t, "all that it prints beside a layer", succeed(t, slot, command), "moyai 3 7")
		}
		for length := 996; length < 999; length++ {
			equal(t, "the length of another write", len(run(t, slot, sh("head -c %d /dev/zero >&2", length)).Stderr), length)
		}
	})
}
