package sandbox

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/work/procfs"
)

// Under Landlock a task is on the machine's network. So that its processes can talk to each other
// and to nobody else, the guard binds, listens and connects for them. It does so on its own copy
// of the socket and the address, since the task could swap either after a check.
//
// A slot has one address in 127.0.0.0/8, which stands in for all of them. The kernel
// prefers a listener there to one of the owner's that listens on every address.
// Abstract Unix sockets likewise get names of the slot's own.

const (
	// backlog is long so that no connection has to wait.
	backlog = 4096
	// connectPatience ends a connection attempt before the kernel repeats it, when another might be listening.
	connectPatience = 500 * time.Millisecond
)

var loopback = [4]byte{127, 0, 0, 1}

// ownAddress differs between slots, since a PID has at most 22 bits.
func ownAddress() [4]byte {
	pid := os.Getpid()
	return [4]byte{127, 128 | byte(pid>>16), byte(pid >> 8), byte(pid)}
}

func ownNames() string { return fmt.Sprintf("@moyai-slot-%d-", os.Getpid()) }

// ownName stands in for an abstract name, unless that is a stand-in already.
func ownName(abstract string) *unix.SockaddrUnix {
	name := "@" + abstract[1:]
	if !strings.HasPrefix(name, ownNames()) {
		name = fmt.Sprintf("%s%.16x", ownNames(), sha256.Sum256([]byte(abstract)))
	}
	return &unix.SockaddrUnix{Name: name}
}

// canTakeSockets is false in some containers.
func canTakeSockets() bool {
	self, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return false
	}
	defer unix.Close(self)
	copied, err := unix.PidfdGetfd(self, self, 0)
	return err == nil && unix.Close(copied) == nil
}

// ownSocketRules go before [socketRules]. They allow only sockets that send nothing until they are connected.
func ownSocketRules() []rule {
	option := func(v verdict, level, name uint32) rule { return on("setsockopt", v, is(1, level), is(2, name)) }
	return slices.Concat(each(ask, "bind", "listen", "connect"), []rule{
		on("socket", allow, is(0, unix.AF_UNIX), ofKind(unix.SOCK_STREAM)),
		on("socket", allow, is(0, unix.AF_UNIX), ofKind(unix.SOCK_SEQPACKET)),
		on("socket", allow, is(0, unix.AF_INET), ofKind(unix.SOCK_STREAM), is(2, 0)),
		on("socket", allow, is(0, unix.AF_INET), ofKind(unix.SOCK_STREAM), is(2, unix.IPPROTO_TCP)),
		// Programs take this for a machine with no IPv6.
		on("socket", pretend|verdict(unix.EAFNOSUPPORT), is(0, unix.AF_INET6)),

		// These connect behind the guard's back.
		on("sendto", unsupported, hasAny(3, unix.MSG_FASTOPEN)),
		on("sendmsg", unsupported, hasAny(2, unix.MSG_FASTOPEN)),
		on("sendmmsg", unsupported, hasAny(3, unix.MSG_FASTOPEN)),
		option(unsupported, unix.IPPROTO_TCP, unix.TCP_FASTOPEN_CONNECT),
		// These would lead off the loopback.
		option(forbidden, unix.SOL_SOCKET, unix.SO_BINDTODEVICE),
		option(forbidden, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX),
		option(forbidden, unix.IPPROTO_IP, unix.IP_UNICAST_IF),
		option(forbidden, unix.IPPROTO_IP, unix.IP_OPTIONS),
		// This would share a port with a service of the owner's.
		option(pretend, unix.SOL_SOCKET, unix.SO_REUSEPORT),
	})
}

// socketCall answers a bind, listen or connect.
func (g *guard) socketCall(name string, n *notice, answer *response) error {
	socket, err := takeFile(n)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	bound, err := unix.Getsockname(socket)
	if err != nil {
		return err
	}
	if name == "listen" {
		return listenOwn(socket, bound)
	}
	_, local := bound.(*unix.SockaddrUnix)
	address := make([]byte, min(uint32(n.args[2]), unix.SizeofSockaddrAny))
	if len(address) < 2 || !local && len(address) < unix.SizeofSockaddrInet4 {
		return unix.EINVAL
	}
	if readMemory(n, n.args[1], address) < len(address) {
		return unix.EFAULT
	}
	switch path := string(address[2:]); {
	case local && name == "connect":
		return g.connectLocal(n, socket, path)
	case local && strings.HasPrefix(path, "\x00"):
		return unix.Bind(socket, ownName(path))
	case local:
		// Landlock sees to where the file is made. Whatever else the task swaps in cannot listen.
		answer.proceed()
		return nil
	}
	wanted := (*unix.RawSockaddrInet4)(unsafe.Pointer(&address[0]))
	own := &unix.SockaddrInet4{Addr: ownAddress(), Port: int(binary.BigEndian.Uint16(address[2:]))}
	switch here := wanted.Addr[0] == loopback[0] || wanted.Addr == [4]byte{}; {
	case wanted.Family != unix.AF_INET:
		return unix.EAFNOSUPPORT
	case name == "bind" && here:
		return unix.Bind(socket, own)
	case name == "bind":
		return unix.EADDRNOTAVAIL
	case here:
		return connectOwn(socket, own)
	}
	return unix.ENETUNREACH
}

// takeFile copies the descriptor that is a call's first argument.
func takeFile(n *notice) (int, error) {
	process, err := unix.PidfdOpen(int(procfs.Sum(procfs.Read(procfs.Dir(int(n.thread))+"/status"), "Tgid:")), 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, int(int32(n.args[0])), 0)
}

func listenOwn(socket int, bound unix.Sockaddr) error {
	switch bound := bound.(type) {
	case *unix.SockaddrUnix:
		// Another abstract name could be one that the desktop's programs try, such as the display's.
		if strings.HasPrefix(bound.Name, "@") && !strings.HasPrefix(bound.Name, ownNames()) {
			return unix.EACCES
		}
	case *unix.SockaddrInet4:
		if bound.Addr != ownAddress() && unix.Bind(socket, &unix.SockaddrInet4{Addr: ownAddress()}) != nil {
			return unix.EACCES
		}
	default:
		return unix.EACCES
	}
	return unix.Listen(socket, backlog)
}

// connectLocal connects only to a socket with the slot's own name, or with its file in the task's folders.
func (g *guard) connectLocal(n *notice, socket int, path string) error {
	if strings.HasPrefix(path, "\x00") {
		return unix.Connect(socket, ownName(path))
	}
	if path, _, _ = strings.Cut(path, "\x00"); !strings.HasPrefix(path, "/") {
		path = procfs.Dir(int(n.thread)) + "/cwd/" + path
	}
	file, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	held, own := g.inScratch(file)
	if !own {
		return unix.ENOENT // as under namespaces, and as NVIDIA's driver expects
	}
	return unix.Connect(socket, &unix.SockaddrUnix{Name: held})
}

// connectOwn returns once the attempt is over, even for a socket that does not block.
func connectOwn(socket int, to *unix.SockaddrInet4) error {
	if !listening(to) {
		return unix.ECONNREFUSED
	}
	// An address that the kernel chose would be forgotten after a disconnect, which [listenOwn] must not meet.
	_ = unix.Bind(socket, &unix.SockaddrInet4{Addr: loopback}) // it may be bound already
	aborted := make(chan struct{})
	abort := time.AfterFunc(connectPatience, func() {
		defer close(aborted)
		if _, err := unix.Getpeername(socket); err != nil {
			_ = unix.Shutdown(socket, unix.SHUT_RDWR)
		}
	})
	err := unix.Connect(socket, to)
	if _, pending := unix.Getpeername(socket); pending != nil && (errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EINTR)) {
		for polled := error(unix.EINTR); errors.Is(polled, unix.EINTR); {
			_, polled = unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLOUT}}, int(2*connectPatience.Milliseconds()))
		}
	}
	if !abort.Stop() {
		<-aborted
	}
	return err
}

// listening reports whether a socket listens at that very address.
func listening(at *unix.SockaddrInet4) bool {
	table, err := os.Open("/proc/net/tcp")
	if err != nil {
		return false
	}
	defer table.Close()
	const listens = "0A"
	wanted := fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(at.Addr[:]), at.Port)
	lines := bufio.NewScanner(table)
	// After the heading come the listeners, and then the connections.
	for lines.Scan(); lines.Scan(); {
		if fields := strings.Fields(lines.Text()); len(fields) < 4 || fields[3] != listens {
			return false
		} else if fields[1] == wanted {
			return true
		}
	}
	return false
}

// inScratch reports whether an open file lies in the task's folders. It returns a path that will always lead to it.
func (g *guard) inScratch(fd int) (held string, own bool) {
	held = pathOf(fd)
	path, err := os.Readlink(held)
	return held, err == nil && slices.ContainsFunc(g.scratch, func(dir string) bool { return within(path, dir) })
}
