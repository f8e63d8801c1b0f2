// Package gpu finds this machine's NVIDIA cards.
package gpu

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

// detectWithin bounds nvidia-smi, which a broken driver can hang.
const detectWithin = 5 * time.Second

// GPU is one card.
type GPU struct {
	UUID string `xml:"uuid"`
	Name string `xml:"product_name"`
	// Minor numbers its device file on Linux.
	Minor string `xml:"minor_number"`
}

// Detect lists the cards. A machine with no nvidia-smi has none.
func Detect() ([]GPU, error) {
	ctx, cancel := context.WithTimeout(context.Background(), detectWithin)
	defer cancel()
	query := exec.CommandContext(ctx, "nvidia-smi", "-q", "-x")
	query.WaitDelay = time.Second
	output, err := query.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	}
	var log struct {
		GPUs []GPU `xml:"gpu"`
	}
	if err == nil {
		err = xml.Unmarshal(output, &log)
	}
	if err != nil {
		return nil, fmt.Errorf("nvidia-smi: %w", err)
	}
	return log.GPUs, nil
}

// Devices lists the device files that a task needs to use some cards, and no others.
func Devices(gpus []GPU) []string {
	if len(gpus) == 0 {
		return nil
	}
	paths := []string{"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"}
	for _, g := range gpus {
		paths = append(paths, "/dev/nvidia"+g.Minor)
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || info.Mode()&os.ModeCharDevice == 0
	})
}
