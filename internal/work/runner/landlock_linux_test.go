package runner

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

var landlocks = sandboxes[1:]

func TestTmpfileWorksAndCountsAsDisk(t *testing.T) {
	const program = `import ctypes, os, time
c = ctypes.CDLL(None); c.tmpfile.restype = ctypes.c_void_p
fd = c.fileno(ctypes.c_void_p(c.tmpfile()))
print(os.readlink(f"/proc/self/fd/{fd}").startswith(os.path.realpath(os.environ["TMPDIR"])), flush=True)
os.write(fd, bytes(2 << 20))
time.sleep(600)`
	inEach(t, sandboxes, func(t *testing.T, p *peer) {
		needProgram(t, p, "python3")
		command := python(program)
		command.Limits = Limits{Disk: 1 << 20, Time: time.Minute}
		result := run(t, p.open(t, sandbox.View{}), command)
		equal(t, "whether it lies in $TMPDIR", string(result.Stdout)+string(result.Stderr), "True\n")
		equal(t, "the limit that ends it", result.Passed, DiskLimit)
	})
}

func TestSocketFitsInTheTempOfALongHome(t *testing.T) {
	t.Parallel()
	p := newPeer(t, landlocks[1], func(c *Config) { c.Dir = filepath.Join(c.Dir, strings.Repeat("long", 25)) })
	needProgram(t, p, "python3")
	shortcutOf := func(slot *Slot) string {
		return filepath.Dir(succeed(t, slot, python(`import multiprocessing as m, os; m.Manager(); print(os.environ["TMPDIR"])`)))
	}
	closed, err := p.Open(sandbox.View{})
	must(t, err)
	crashed, err := p.Open(sandbox.View{})
	must(t, err)
	shortcuts := []string{shortcutOf(closed), shortcutOf(crashed)}
	must(t, closed.Close())
	crashed.forget(crashed.commands)
	_, err = New(p.config)
	must(t, err)
	for _, shortcut := range shortcuts {
		_, err := os.Lstat(shortcut)
		equal(t, "whether "+shortcut+" is gone", os.IsNotExist(err), true)
	}
}

func TestTasksServeThemselvesOnTheSamePort(t *testing.T) {
	const program = `import asyncio, os, socket, sys, time
async def main():
    async def answer(_, writer): writer.write(sys.argv[1].encode()); writer.close()
    await asyncio.start_server(answer, "", 29500, backlog=100)
    open("up", "w")
    while not os.path.exists("go"): time.sleep(0.01)
    clients = await asyncio.gather(*[asyncio.open_connection("localhost", 29500) for _ in range(20)])
    print(*{(await reader.read()).decode() for reader, _ in clients})
asyncio.run(main())`
	inEach(t, sandboxes, func(t *testing.T, p *peer) {
		needProgram(t, p, "python3")
		slots := []*Slot{p.open(t, sandbox.View{}), p.open(t, sandbox.View{})}
		var ends []<-chan outcome
		for i, slot := range slots {
			ends = append(ends, background(t.Context(), slot, argv("python3", "-c", program, fmt.Sprint(i))))
			eventually(t, "the listener", func() bool {
				_, err := os.Stat(filepath.Join(slot.Dir(), "up"))
				return err == nil || len(ends[i]) > 0
			})
		}
		for i, slot := range slots {
			write(t, slot.Dir(), "go", "")
			end := <-ends[i]
			must(t, end.err)
			equal(t, "who answers", string(end.Stdout)+string(end.Stderr), fmt.Sprintln(i))
		}
	})
}

// The owner's services listen on the loopback only, and the test looks at what they were sent.
func TestOwnSocketsLeadNowhereElse(t *testing.T) {
	const prelude = `from socket import *
import os, sys
port, path, name = int(sys.argv[1]), sys.argv[2], "\0" + sys.argv[3]
service, s, u = ("127.0.0.1", port), socket(), socket(AF_UNIX)
`
	inEach(t, landlocks, func(t *testing.T, p *peer) {
		needProgram(t, p, "python3")
		short, err := os.MkdirTemp("", "")
		must(t, err)
		defer os.RemoveAll(short)
		var services []net.Listener
		for _, address := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", short + "/s"}, {"unix", "@" + short}} {
			listener, err := net.Listen(address[0], address[1])
			must(t, err)
			defer listener.Close()
			services = append(services, listener)
		}
		slot := p.open(t, sandbox.View{})
		try := func(code string) Result {
			must(t, slot.Wipe())
			return run(t, slot, argv("python3", "-c", prelude+code, fmt.Sprint(services[0].Addr().(*net.TCPAddr).Port), short+"/s", short))
		}
		refused := []string{
			"s.connect(service)",
			"s.connect(('0.0.0.0', port))",
			"s.bind(service); socket().connect(service)",
			"s.sendto(b'x', MSG_FASTOPEN, service)",
			"s.sendmsg([b'x'], [], MSG_FASTOPEN, service)",
			fmt.Sprintf("s.setsockopt(IPPROTO_TCP, %d, 1)", unix.TCP_FASTOPEN_CONNECT),
			"s.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b'lo')",
			"socket(AF_INET, SOCK_DGRAM)",
			fmt.Sprintf("socket(AF_INET, SOCK_STREAM, %d)", unix.IPPROTO_MPTCP),
			"socket(AF_INET6)",
			"u.connect(path)",
			"u.connect(name)",
			"os.symlink(path, 'l'); u.connect('l')",
			"os.link(path, 'l'); u.connect('l')",
			"u.bind(path + '2')",
			"u.bind(''); u.listen()",
		}
		for _, code := range refused {
			if stderr := string(try(code).Stderr); !strings.Contains(stderr, "[Errno ") {
				t.Errorf("%s was not refused\n%s", code, stderr)
			}
		}
		for _, code := range []string{
			"s.listen(); assert s.getsockname()[0].startswith('127.')",
			"s.bind(('', 0)); assert s.getsockname()[0].startswith('127.')",
			"u.bind(name); u.listen(); assert u.getsockname() != name.encode(); [socket(AF_UNIX).connect(to) for to in (name, u.getsockname())]",
			"s.bind(service); s.listen(); c = create_connection(service); c.send(b'x'); assert s.accept()[0].recv(1) == b'x'",
		} {
			equal(t, "the trouble with "+code, string(try(code).Stderr), "")
		}
		for _, service := range services {
			raw, err := service.(syscall.Conn).SyscallConn()
			must(t, err)
			must(t, raw.Control(func(fd uintptr) {
				_, _, err := unix.Accept(int(fd))
				equal(t, "what waits at "+service.Addr().String(), err, error(unix.EAGAIN))
			}))
		}
	})
}
