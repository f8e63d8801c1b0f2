//go:build unix

package runner

import (
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ordersFD is the first of exec.Cmd.ExtraFiles.
const ordersFD = 3

func inheritedOrders() (*os.File, error) {
	syscall.CloseOnExec(ordersFD)
	return os.NewFile(ordersFD, "orders"), nil
}

func (e *exit) setStatus(status syscall.WaitStatus) {
	e.status = status.ExitStatus()
	if status.Signaled() {
		e.status, e.signal = 128+int(status.Signal()), status.Signal().String()
		e.signalName = strings.TrimPrefix(unix.SignalName(status.Signal()), "SIG")
	}
}
