package awake

import (
	"os"
	"os/exec"
	"strconv"
)

// hold is a caffeinate that ends with this process.
type hold struct{ caffeinate *exec.Cmd }

func newHold() *hold { return &hold{} }

func (h *hold) renew() (string, error) {
	if h.caffeinate == nil {
		cmd := exec.Command("/usr/bin/caffeinate", "-i", "-w", strconv.Itoa(os.Getpid()))
		if err := cmd.Start(); err != nil {
			return "", err
		}
		h.caffeinate = cmd
	}
	return "caffeinate", nil
}

func (h *hold) release() {
	if h.caffeinate != nil {
		_, _ = h.caffeinate.Process.Kill(), h.caffeinate.Wait() // It is gone either way.
		h.caffeinate = nil
	}
}
