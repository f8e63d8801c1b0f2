package runner

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// TestMain lets this binary play a peer, or a task that makes calls which a shell cannot.
func TestMain(m *testing.M) {
	switch args := slices.Concat(os.Args[1:], []string{""}); args[0] {
	case "play-peer":
		fmt.Fprintln(os.Stderr, playPeer(args[1], sandbox.Mode(args[2])))
	case "try":
		for _, attempt := range os.Args[2:] {
			kind, target, _ := strings.Cut(attempt, " ")
			fmt.Println(try(kind, target) == nil)
		}
		syscall.Exit(0)
	case "refuse-namespaces":
		fmt.Println(modeWithoutNamespaces(args[1]))
		syscall.Exit(0)
	default:
		m.Run()
	}
}

func try(kind, target string) error {
	number, _ := strconv.Atoi(target)
	switch kind {
	case "serve":
		listener, err := net.Listen(target, map[string]string{"tcp": "127.0.0.1:0", "unix": "own.sock"}[target])
		if err != nil {
			return err
		}
		defer listener.Close()
		return try(target, listener.Addr().String())
	case "listen":
		_, err := net.Listen("unixpacket", target)
		return err
	case "pair":
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(pair[0], []byte("x"), 0, &unix.SockaddrUnix{Name: target})
	case "threads":
		for range number {
			done := make(chan struct{})
			go func() {
				runtime.LockOSThread() // so that the thread ends
				close(done)
			}()
			<-done
		}
		return nil
	case "segment": // of so many MiB, which no process has attached for long
		id, err := unix.SysvShmGet(unix.IPC_PRIVATE, number<<20, 0o600)
		for mib := 0; mib < number && err == nil; mib++ {
			var data []byte
			if data, err = unix.SysvShmAttach(id, 0, 0); err == nil {
				clear(data[mib<<20:][:1<<20])
				err = unix.SysvShmDetach(data)
			}
		}
		return err
	case "prlimit":
		return unix.Prlimit(number, unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
	case "renice":
		return unix.Setpriority(unix.PRIO_PROCESS, number, 19)
	case "tgkill":
		return unix.Tgkill(number, number, unix.SIGCONT)
	case "xattr":
		return unix.Setxattr(target, "user.mark", []byte("x"), 0)
	case "truncate":
		return unix.Truncate(target, 0)
	case "fchmod":
		file, err := os.Open(target)
		if err != nil {
			return err
		}
		return file.Chmod(0o600)
	case "watch":
		watcher, err := unix.InotifyInit1(0)
		if err == nil {
			_, err = unix.InotifyAddWatch(watcher, target, unix.IN_CREATE)
		}
		return err
	default:
		_, err := net.Dial(kind, target)
		return err
	}
}

// trying adds this binary to a view, as the program "probe".
func trying(t *testing.T, view sandbox.View) sandbox.View {
	self, err := os.Executable()
	must(t, err)
	view.Programs = map[string]string{"probe": self}
	return view
}

func allowed(t *testing.T, slot *Slot, attempts ...string) (worked []string) {
	t.Helper()
	answers := strings.Fields(succeed(t, slot, argv(append([]string{"probe", "try"}, attempts...)...)))
	for i, attempt := range attempts {
		if answers[i] == "true" {
			worked = append(worked, attempt)
		}
	}
	return worked
}

func allowedScripts(t *testing.T, slot *Slot, scripts ...string) (worked []string) {
	t.Helper()
	for _, script := range scripts {
		if run(t, slot, Command{Script: script}).Reason == "" {
			worked = append(worked, script)
		}
	}
	return worked
}

// wantAllOrNone holds a sandbox to none, and shows with no sandbox that each attempt is a sound one.
func wantAllOrNone(t *testing.T, p *peer, attempts, worked []string) {
	t.Helper()
	for _, attempt := range attempts {
		if did := slices.Contains(worked, attempt); did != (p.variant.mode == sandbox.None) {
			t.Errorf("%s: worked is %v", attempt, did)
		}
	}
}

var withControl = append(slices.Clone(sandboxes), noSandbox)

func TestFilesOutsideCannotBeRead(t *testing.T) {
	inEach(t, withControl, func(t *testing.T, p *peer) {
		other := p.open(t, sandbox.View{})
		secret := write(t, p.top, "documents/secret", "private")
		held, err := unix.Open(secret, unix.O_RDONLY, 0)
		must(t, err)
		defer unix.Close(held)
		attempts := []string{
			"ls " + filepath.Dir(secret) + " | grep .",
			"ls " + p.home + " | grep .",
			"ln -s " + secret + " soft; cat soft",
			"ln " + secret + " hard; cat hard",
			fmt.Sprintf("cat <&%d | grep private", held),
			fmt.Sprintf("cat /proc/%d/root%s", os.Getpid(), secret),
			fmt.Sprintf("cat /proc/%d/environ", os.Getpid()),
		}
		for _, path := range []string{secret, write(t, p.home, "key", "k"), write(t, p.store, "block", "b"), write(t, other.Dir(), "data", "d")} {
			attempts = append(attempts, "cat "+path)
		}
		worked := allowedScripts(t, p.open(t, sandbox.View{}), attempts...)
		// The helper closes inherited files in every mode.
		wantAllOrNone(t, p, slices.Delete(slices.Clone(attempts), 4, 5), worked)
		equal(t, "whether an inherited file is open", slices.Contains(worked, attempts[4]), false)
	})
}

func TestHelperCannotBeReadOrKilled(t *testing.T) {
	inEach(t, sandboxes, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		write(t, p.store, "block", "b")
		worked := allowedScripts(t, slot,
			"ls /proc/block",
			"for f in /proc/$PPID/task/*/{mem,environ,fd/*}; do if true < $f; then exit 0; fi; done; exit 1",
			"grep '^Cap[EPA].*[1-9]$' /proc/self/status",
			"unshare --user true")
		equal(t, "what worked", strings.Join(worked, "; "), "")
		helper := slot.commands
		succeed(t, slot, sh("for t in /proc/$PPID/task/*; do kill -TERM ${t##*/} || true; kill -KILL ${t##*/} || true; done"))
		succeed(t, slot, argv("true"))
		equal(t, "the helper", slot.commands, helper)
	})
}

func TestHiddenFoldersStayHiddenInsideAShare(t *testing.T) {
	inEach(t, sandboxes, func(t *testing.T, p *peer) {
		open, key, inner := write(t, p.top, "data/a", "a"), write(t, p.home, "key", "k"), write(t, p.home, "functions/f", "f")
		slot := p.open(t, sandbox.View{Readable: []string{p.top, filepath.Dir(inner)}})
		worked := allowedScripts(t, slot, "cat "+open, "cat "+key, "cat "+inner, "ls "+p.home+" | grep key")
		equal(t, "what worked", strings.Join(worked, "; "), "cat "+open+"; cat "+inner)
	})
}

func TestHiddenFileInAReadableFolder(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o755))
	write(t, dir, "public/file", "")
	key := write(t, dir, "public/key", "")
	inEach(t, sandboxes, func(t *testing.T, p *peer) {
		p.system.Hide(key)
		equal(t, "what worked", strings.Join(allowedScripts(t, p.open(t, sandbox.View{Readable: []string{dir}}),
			"cat "+key, "cat "+dir+"/public/file"), "; "), "cat "+dir+"/public/file")
	})
}

func TestFilesOutsideCannotBeChanged(t *testing.T) {
	inEach(t, withControl, func(t *testing.T, p *peer) {
		share := filepath.Join(p.top, "share")
		must(t, os.Mkdir(share, 0o755))
		slot := p.open(t, trying(t, sandbox.View{Readable: []string{share}}))
		for _, dir := range []string{share, filepath.Join(p.top, "documents")} {
			file := write(t, dir, "file", "original")
			long := time.Unix(86400, 0)
			must(t, os.Chtimes(file, long, long))
			before, err := os.Stat(file)
			must(t, err)
			calls := []string{"fchmod " + file, "truncate " + file}
			if unix.Setxattr(dir, "user.mark", nil, 0) == nil {
				calls = append(calls, "xattr "+file)
			}
			wantAllOrNone(t, p, calls, allowed(t, slot, calls...))
			scripts := []string{
				"echo x >> " + file, "touch " + file, "chmod 666 " + file, "ln -sf " + file + " l; chmod 666 l",
				"touch l", "mkdir " + dir + "/new", "mv " + file + " .", "rm -r " + dir,
			}
			wantAllOrNone(t, p, scripts, allowedScripts(t, slot, scripts...))
			succeed(t, slot, sh("touch -h l"))
			if p.variant.mode != sandbox.None {
				after, err := os.Stat(file)
				must(t, err)
				equal(t, "the file", fmt.Sprint(read(t, file), after.Mode(), after.ModTime()), fmt.Sprint("original", before.Mode(), long))
				equal(t, "whether a folder of the owner's can be watched", len(allowed(t, slot, "watch "+p.home)), 0)
			}
		}
	})
}

func TestProcessesOutsideAreOutOfReach(t *testing.T) {
	inEach(t, withControl, func(t *testing.T, p *peer) {
		bystander := exec.Command("sleep", "600")
		bystander.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		must(t, bystander.Start())
		defer func() { _, _ = bystander.Process.Kill(), bystander.Wait() }()
		pid := strconv.Itoa(bystander.Process.Pid)
		slot := p.open(t, trying(t, sandbox.View{}))
		calls := []string{"prlimit " + pid, "renice " + pid, "tgkill " + pid}
		wantAllOrNone(t, p, calls, allowed(t, slot, calls...))
		scripts := []string{"kill -CONT " + pid, "kill -CONT -- -" + pid}
		wantAllOrNone(t, p, scripts, allowedScripts(t, slot, scripts...))
		succeed(t, slot, sh("set -m; sleep 600 & kill -CONT $!; kill -- -$!"))
	})
}

func TestNetworkNeedsPermission(t *testing.T) {
	inEach(t, withControl, func(t *testing.T, p *peer) {
		short, err := os.MkdirTemp("", "")
		must(t, err)
		defer os.RemoveAll(short)
		var internet, local []string
		for _, address := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", short + "/s"}, {"unix", "@" + short}} {
			listener, err := net.Listen(address[0], address[1])
			must(t, err)
			defer listener.Close()
			if attempt := address[0] + " " + listener.Addr().String(); address[0] == "tcp" {
				internet = append(internet, attempt)
			} else {
				local = append(local, attempt)
			}
		}
		datagrams, err := net.ListenPacket("unixgram", short+"/d")
		must(t, err)
		defer datagrams.Close()
		local = append(local, "pair "+short+"/d")
		udp, err := net.ListenPacket("udp", "127.0.0.1:0")
		must(t, err)
		defer udp.Close()
		send := func(word string) Command {
			return sh("echo %s > /dev/udp/127.0.0.1/%d", word, udp.LocalAddr().(*net.UDPAddr).Port)
		}

		closed, open := p.open(t, trying(t, sandbox.View{})), p.open(t, trying(t, sandbox.View{Network: true}))
		all := slices.Concat(internet, local)
		wantAllOrNone(t, p, all, allowed(t, closed, all...))
		worked := allowed(t, open, all...)
		wantAllOrNone(t, p, local, worked)
		equal(t, "whether TCP works with permission", slices.Contains(worked, internet[0]), true)

		run(t, closed, send("refused"))
		succeed(t, open, send("allowed"))
		first := make([]byte, 7)
		_, _, err = udp.ReadFrom(first)
		must(t, err)
		equal(t, "whether UDP was held back", string(first) == "allowed", p.variant.mode != sandbox.None)

		own := []string{"serve tcp", "serve unix"}
		equal(t, "the task's own sockets", strings.Join(allowed(t, closed, "serve tcp", "serve unix"), ", "), strings.Join(own, ", "))
	})
}

func TestShareThatCannotBeMountedIsAnError(t *testing.T) {
	inEach(t, sandboxes, func(t *testing.T, p *peer) {
		_, err := p.open(t, sandbox.View{Readable: []string{p.top + "/gone"}}).Run(t.Context(), argv("true"))
		if err == nil || !strings.Contains(err.Error(), "share "+p.top+"/gone") {
			t.Errorf("the error is %v", err)
		}
	})
}

// modeWithoutNamespaces refuses user namespaces to itself, as Docker does.
func modeWithoutNamespaces(home string) string {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err.Error()
	}
	const firstArgument = 16 // in the kernel's struct seccomp_data
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_CLONE, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: firstArgument},
		{Code: unix.BPF_JMP | unix.BPF_JSET, K: unix.CLONE_NEWUSER, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&filter))); errno != 0 {
		return errno.Error()
	}
	var lines []string
	for _, v := range []variant{{}, {mode: sandbox.Namespaces}, {abi: 2}} {
		if r, err := New(configIn(home, v)); err != nil {
			lines = append(lines, err.Error())
		} else {
			lines = append(lines, fmt.Sprintf("%s (%s)", r.mode, r.note))
		}
	}
	return strings.Join(lines, "\n")
}

func TestFallingBackIsNeverSilent(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("/proc/self/exe", "refuse-namespaces", newPeer(t, sandboxes[1]).home).CombinedOutput()
	must(t, err)
	const refused = "the system refuses a user namespace: operation not permitted"
	equal(t, "the outcome", string(out), "landlock (no namespaces: "+refused+")\n"+
		"the namespaces sandbox does not work here: "+refused+"\n"+
		"none (no namespaces: "+refused+"; no landlock: the kernel has Landlock 2, and 3 (Linux 6.2) is needed)\n")
}

// strangerID is a user and a group that no database has, as with an owner from LDAP.
const strangerID = 54321

// TestAsAnOrdinaryUser repeats the tests, since root passes some checks of the kernel's and fails others.
func TestAsAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		skip.OutsideCI(t, "the other tests already run as one")
	}
	t.Parallel()
	dir, err := os.MkdirTemp("", "")
	must(t, err)
	defer os.RemoveAll(dir)
	must(t, os.Chown(dir, strangerID, strangerID))
	tests := exec.Command(write(t, dir, "runner.test", read(t, "/proc/self/exe")), "-test.timeout=8m", "-test.skip=AsAnOrdinaryUser|Module|RealPrograms/.*/[fgb]")
	tests.Dir, tests.Env = dir, append(os.Environ(), "TMPDIR="+dir, "HOME="+dir, "GOCOVERDIR="+dir)
	tests.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: strangerID, Gid: strangerID}}
	if out, err := tests.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
