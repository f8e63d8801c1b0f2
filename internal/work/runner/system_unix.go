//go:build unix

package runner

import (
	"io/fs"
	"os"
	"syscall"
)

// ordersFD is the first of exec.Cmd.ExtraFiles.
const ordersFD = 3

func inheritedOrders() (*os.File, error) {
	syscall.CloseOnExec(ordersFD)
	return os.NewFile(ordersFD, "orders"), nil
}

// diskSize shares a file's blocks among its hard links.
func diskSize(info fs.FileInfo) int64 {
	stat := info.Sys().(*syscall.Stat_t)
	if info.IsDir() || stat.Nlink == 0 {
		return stat.Blocks * 512
	}
	return stat.Blocks * 512 / int64(stat.Nlink)
}

func (e *exit) setStatus(status syscall.WaitStatus) {
	e.status = status.ExitStatus()
	if status.Signaled() {
		e.status, e.signal = 128+int(status.Signal()), status.Signal().String()
	}
}
