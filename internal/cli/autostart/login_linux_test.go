package autostart_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/testing/testbin"
	"github.com/moyai-net/moyai/internal/work/cgroup"
)

const (
	systemd = "/lib/systemd/systemd"
	// patience is far longer than anything should take, even on an emulated machine.
	patience = 3 * time.Minute
	// manager is the cgroup of the user's systemd, as seen in a login's namespaces.
	manager = "/sys/fs/cgroup/user@65534.service"
)

// boot does what the system's systemd and logind would, in new PID, mount, cgroup and network namespaces.
const boot = `mount --make-rprivate /
	mount -t proc proc /proc
	mount -t tmpfs tmpfs /run
	mount -t tmpfs tmpfs /sys/fs/cgroup # a file system cannot be mounted straight over itself
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	ip link set lo up
	mkdir -p /run/systemd/system
	install -d -m 700 -o 65534 "$XDG_RUNTIME_DIR"
	cd /sys/fs/cgroup
	mkdir user@65534.service
	echo $$ >user@65534.service/cgroup.procs
	for controller in cpu io memory pids; do
		if grep -qw $controller cgroup.controllers; then echo +$controller >cgroup.subtree_control; fi
	done
	(cd user@65534.service; chown 65534:65534 . cgroup.procs cgroup.subtree_control cgroup.threads)
	cd /
	"$@" &
	echo $$ >/sys/fs/cgroup/init.scope/cgroup.procs
	touch "$HOME/booted"
	wait`

var asUser = []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}

// login is an ordinary user with a real "systemd --user", and a login session beside it that runs the test's scripts.
type login struct {
	tb   testing.TB
	home string
	// cgroup is the root of the namespace's cgroups, as seen from outside.
	cgroup string
	init   *os.Process
	ended  chan struct{}
}

func logIn(tb testing.TB) *login {
	tb.Helper()
	if _, err := os.Stat(systemd); err != nil || os.Geteuid() != 0 || cgroup.Dir("/") == "" {
		skip.OutsideCI(tb, "a user's systemd needs %s, root, and version 2 of cgroups", systemd)
	}
	l := &login{tb: tb, ended: make(chan struct{})}
	var err error
	// Unlike the test's own folder, this one can be opened to another user.
	l.home, err = os.MkdirTemp("", "moyai") //nolint:usetesting // see above
	l.check(err)
	tb.Cleanup(func() { _ = os.RemoveAll(l.home) })
	l.check(exec.Command("sh", "-ec", `cd "$0"; mkdir bin; cp "$1" "$2" bin; chown -R 65534:65534 .`,
		l.home, testbin.Path(tb, "peer"), testbin.Path(tb, "submit")).Run())

	l.cgroup, err = os.MkdirTemp(cgroup.Dir("/"), "moyai-test-") //nolint:usetesting // it is a cgroup
	l.check(err)
	tb.Cleanup(l.removeCgroups)
	l.check(errors.Join(os.Chmod(l.cgroup, 0o755), os.Mkdir(l.cgroup+"/init.scope", 0o755), os.Mkdir(l.cgroup+"/session-1.scope", 0o755)))

	var log bytes.Buffer
	first := l.command("", slices.Concat([]string{"sh", "-ec", boot, "sh"}, asUser, []string{systemd, "--user"})...)
	first.SysProcAttr.Cloneflags = syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWCGROUP | syscall.CLONE_NEWNET
	first.Stdout, first.Stderr = &log, &log
	l.check(first.Start())
	l.init = first.Process
	go func() {
		_ = first.Wait()
		close(l.ended)
	}()
	tb.Cleanup(func() {
		_ = l.init.Kill() // which ends every process in the namespaces
		if <-l.ended; tb.Failed() {
			daemons, _ := os.ReadFile(l.home + "/log")
			tb.Logf("systemd said:\n%s\nthe daemons said:\n%s", &log, daemons)
		}
	})
	l.await("the namespaces", func() bool {
		select {
		case <-l.ended:
			tb.Fatal("the namespaces could not be set up")
		default:
		}
		_, err := os.Stat(l.home + "/booted")
		return err == nil
	})
	l.until("systemctl --user is-active default.target", "^active")
	// There is no journal, and no test should wait 10 s for a restart.
	l.run(`mkdir -p .config/systemd/user/moyai.service.d
		printf '[Service]\nRestartSec=0\nStandardError=append:%s/log\n' "$HOME" >.config/systemd/user/moyai.service.d/test.conf`)
	return l
}

func (l *login) check(err error) {
	l.tb.Helper()
	if err != nil {
		l.tb.Fatal(err)
	}
}

func (l *login) removeCgroups() {
	l.await("the cgroups to empty", func() bool {
		var dirs []string
		_ = filepath.WalkDir(l.cgroup, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
		for _, dir := range slices.Backward(dirs) {
			_ = os.Remove(dir)
		}
		return len(dirs) == 0
	})
}

// has reports whether the kernel gives a controller to version 2 of cgroups.
func (l *login) has(controller string) bool {
	text, err := os.ReadFile(l.cgroup + "/cgroup.controllers")
	l.check(err)
	return slices.Contains(strings.Fields(string(text)), controller)
}

func (l *login) command(scope string, argv ...string) *exec.Cmd {
	dir, err := os.Open(filepath.Join(l.cgroup, scope))
	l.check(err)
	l.tb.Cleanup(func() { _ = dir.Close() })
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(dir.Fd()), Pdeathsig: syscall.SIGKILL}
	cmd.Env = []string{"PATH=" + l.home + "/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME=" + l.home, "XDG_RUNTIME_DIR=/run/user/65534",
		"MOYAI_LISTEN=/ip4/127.0.0.1/tcp/0", "MOYAI_WHEN=always"}
	return cmd
}

// try runs a bash script in the login session, and returns all that it printed.
func (l *login) try(script string) (string, error) {
	output, err := l.command("session-1.scope", slices.Concat(
		[]string{"nsenter", "--target", strconv.Itoa(l.init.Pid), "--pid", "--mount", "--cgroup", "--net"}, asUser,
		[]string{"timeout", "--foreground", strconv.Itoa(int(patience.Seconds())), "bash", "-eo", "pipefail", "-c", "cd; " + script})...).CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

// run wants the script to succeed, and to print what matches each pattern.
func (l *login) run(script string, patterns ...string) string {
	l.tb.Helper()
	output, err := l.try(script)
	if err != nil {
		l.tb.Fatalf("%s\nended with %v:\n%s", script, err, output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			l.tb.Fatalf("%s\nprinted nothing like %s:\n%s", script, pattern, output)
		}
	}
	return output
}

// until runs a script again and again, until it succeeds and prints what matches the pattern.
func (l *login) until(script, pattern string) {
	l.tb.Helper()
	l.await(script+" to print "+pattern, func() bool {
		output, err := l.try(script)
		return err == nil && regexp.MustCompile("(?m)"+pattern).MatchString(output)
	})
}

func (l *login) await(what string, holds func() bool) {
	l.tb.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.tb.Fatalf("waited in vain for %s", what)
		}
	}
}

// install installs the service with these settings, and waits for its daemon.
func (l *login) install(settings string) {
	l.tb.Helper()
	l.run(settings + " peer service install")
	l.until("peer status", "^sandbox")
}

// addSubmitter starts a second peer with no slots. Its home and its unit are both called "other".
func (l *login) addSubmitter() {
	l.tb.Helper()
	l.run(`peer join --home other "$(peer invite)"
		systemd-run --user --unit other -E MOYAI_LISTEN peer run --home "$HOME/other" --slots 0`)
	l.until("peer status --home other", "1 other peer")
}

func (l *login) show(unit, property string) string {
	l.tb.Helper()
	return l.run("systemctl --user show --value -p " + property + " " + unit)
}
