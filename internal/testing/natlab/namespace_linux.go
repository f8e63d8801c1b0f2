package natlab

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// namespace is a network namespace, held by one thread. Sockets and processes
// that the thread makes are inside it.
type namespace struct {
	t      testing.TB
	thread int
	work   chan func()
}

func newNamespace(t testing.TB) (*namespace, error) {
	ns := &namespace{t: t, work: make(chan func())}
	entered := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so that the thread ends with the goroutine
		ns.thread = syscall.Gettid()
		err := syscall.Unshare(syscall.CLONE_NEWNET)
		entered <- err
		if err != nil {
			return
		}
		for work := range ns.work {
			work()
		}
	}()
	if err := <-entered; err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	t.Cleanup(func() { close(ns.work) })
	return ns, nil
}

// inside runs work on the namespace's thread.
func (ns *namespace) inside(work func() error) error {
	done := make(chan error)
	ns.work <- func() { done <- work() }
	return <-done
}

// start starts a process that dies with the namespace's thread.
func (ns *namespace) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return ns.inside(cmd.Start)
}

func (ns *namespace) run(stdin, program string, args ...string) (string, error) {
	var output bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &output, &output
	err := ns.start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s\n%s", cmd, err, stdin, &output)
	}
	return output.String(), nil
}

func (ns *namespace) must(stdin, program string, args ...string) string {
	ns.t.Helper()
	output, err := ns.run(stdin, program, args...)
	if err != nil {
		ns.t.Fatal(err)
	}
	return output
}

// ip runs commands of ip(8), one a line.
func (ns *namespace) ip(format string, args ...any) {
	ns.t.Helper()
	ns.must(fmt.Sprintf(format+"\n", args...), "ip", "-batch", "-")
}

func (ns *namespace) nft(format string, args ...any) {
	ns.t.Helper()
	ns.must(fmt.Sprintf(format+"\n", args...), "nft", "-f", "-")
}

// set writes a setting under /proc/sys/net.
func (ns *namespace) set(setting, value string) {
	ns.t.Helper()
	if err := ns.inside(func() error { return os.WriteFile("/proc/sys/net/"+setting, []byte(value), 0) }); err != nil {
		ns.t.Fatal(err)
	}
}
