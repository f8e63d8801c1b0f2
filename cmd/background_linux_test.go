package cmd_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

type backgroundKey struct{}

// background holds a script's processes by name.
type background map[string]*process

type process struct {
	cmd            *exec.Cmd
	stdout, stderr transcript
	ended          chan struct{}
	err            error
	// terminal is the far end of its pseudo-terminal.
	terminal *os.File
}

// transcript can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func processOf(ts *testscript.TestScript, name string) *process {
	p := ts.Value(backgroundKey{}).(background)[name]
	if p == nil {
		ts.Fatalf("nothing was started as %s", name)
	}
	return p
}

// newProcess goes through env, which finds the program on the script's PATH and then becomes it.
func newProcess(ts *testscript.TestScript, argv []string) *process {
	ts.Check(ts.Exec("env", "-0"))
	p := &process{cmd: exec.Command("env", argv...), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = ts.MkAbs("."), strings.FieldsFunc(ts.ReadFile("stdout"), func(r rune) bool { return r == 0 })
	return p
}

// launch calls drain to take the last of the output.
func (p *process) launch(ts *testscript.TestScript, name string, drain func()) {
	ts.Check(p.cmd.Start())
	ts.Value(backgroundKey{}).(background)[name] = p
	go func() {
		drain()
		p.err = p.cmd.Wait()
		close(p.ended)
	}()
	ts.Defer(func() {
		_ = p.cmd.Process.Kill()
		<-p.ended
	})
}

func start(ts *testscript.TestScript, args []string) {
	p := newProcess(ts, args[1:])
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	p.launch(ts, args[0], func() {})
}

func screen(ts *testscript.TestScript, args []string) {
	outside, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	ts.Check(err)
	ts.Defer(func() { outside.Close() })
	// Fd would make reads block, and so keep Close from hanging up.
	raw, err := outside.SyscallConn()
	ts.Check(err)
	var number uint32
	ts.Check(raw.Control(func(fd uintptr) {
		number, err = unix.IoctlGetUint32(int(fd), unix.TIOCGPTN)
		err = errors.Join(err, unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0),
			unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 100}))
	}))
	ts.Check(err)
	inside, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	ts.Check(err)
	defer inside.Close()

	p := newProcess(ts, args[1:])
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = inside, inside, inside
	p.terminal, p.cmd.SysProcAttr = outside, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	// Reading fails once the other end is closed.
	p.launch(ts, args[0], func() { _, _ = io.Copy(&p.stdout, outside) })
}

func hangUp(ts *testscript.TestScript, args []string) {
	ts.Check(processOf(ts, args[0]).terminal.Close())
}

func says(ts *testscript.TestScript, args []string) {
	p, pattern := processOf(ts, args[0]), regexp.MustCompile("(?m)"+args[1])
	await(ts, args[0]+" to say "+args[1], func() bool {
		ended := p.hasEnded()
		text := p.stdout.String() + p.stderr.String()
		said := pattern.MatchString(text)
		if ended && !said {
			ts.Fatalf("%s ended (%v), having said:\n%s", args[0], p.err, text)
		}
		return said
	})
}

func signal(ts *testscript.TestScript, args []string) {
	ts.Check(processOf(ts, args[0]).cmd.Process.Signal(unix.SignalNum("SIG" + args[1])))
}

func ends(ts *testscript.TestScript, args []string) {
	p := processOf(ts, args[0])
	await(ts, args[0]+" to end", p.hasEnded)
	fmt.Fprint(ts.Stdout(), &p.stdout)
	fmt.Fprint(ts.Stderr(), &p.stderr)
	checkStatus(ts, p.err, args[1])
}
