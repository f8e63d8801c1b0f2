package web

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// fromAnotherUser looks up who owns the socket that a request came from. Root
// counts as the daemon's user, since it can read the home anyway.
func fromAnotherUser(r *http.Request) bool {
	here, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	there, err := netip.ParseAddrPort(r.RemoteAddr)
	if here == nil || err != nil {
		return true
	}
	from, to := asInProc(there), asInProc(here.AddrPort())
	// The table can skip a line if sockets close while it is read.
	for range 3 {
		v4, _ := os.ReadFile("/proc/net/tcp")
		if strings.Count(string(v4), "\n") < 2 {
			return false // it lacks even the page's own socket, so this system does not tell
		}
		v6, _ := os.ReadFile("/proc/net/tcp6")
		for line := range strings.Lines(string(v4) + string(v6)) {
			// A socket that its program has closed has no inode, and is listed as root's.
			const local, remote, user, inode = 1, 2, 7, 9
			if f := strings.Fields(line); len(f) > inode && f[inode] != "0" &&
				strings.TrimPrefix(f[local], mapped) == from && strings.TrimPrefix(f[remote], mapped) == to {
				return f[user] != "0" && f[user] != strconv.Itoa(os.Getuid())
			}
		}
	}
	return true
}

// mapped comes before an IPv4 address in the table for IPv6.
var mapped = fmt.Sprintf("%024X", binary.NativeEndian.Uint32([]byte{0, 0, 0xff, 0xff}))

func asInProc(address netip.AddrPort) string {
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(address.Addr().Unmap().AsSlice()), address.Port())
}
