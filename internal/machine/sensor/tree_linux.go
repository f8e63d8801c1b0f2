package sensor

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
)

// OwnCPU returns the CPU time of this process and all its descendants, living
// or dead. A process that ends during the call may be missed by that call.
func OwnCPU() (time.Duration, error) {
	ticks, err := treeTicks("self")
	return seconds(float64(ticks) / cpu.ClocksPerSec), err
}

func treeTicks(pid string) (int64, error) {
	dir := "/proc/" + pid
	stat, err := os.ReadFile(dir + "/stat")
	if err != nil {
		return 0, err
	}
	// The program's name may hold anything, and ends at the last bracket.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const utime, cstime = 11, 14
	if len(fields) <= cstime {
		return 0, fmt.Errorf("%s/stat has no CPU times", dir)
	}
	var ticks int64
	for _, field := range fields[utime : cstime+1] {
		n, err := strconv.ParseInt(string(field), 10, 64)
		if err != nil {
			return 0, err
		}
		ticks += n
	}
	// From here on, what cannot be read has just ended.
	threads, _ := os.ReadDir(dir + "/task")
	for _, thread := range threads {
		children, _ := os.ReadFile(dir + "/task/" + thread.Name() + "/children")
		for child := range bytes.FieldsSeq(children) {
			n, _ := treeTicks(string(child))
			ticks += n
		}
	}
	return ticks, nil
}
