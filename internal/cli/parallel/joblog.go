package parallel

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/jobs"
)

const joblogHeader = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand"

// Joblog has a line for each task that ends, in GNU parallel's format.
type Joblog struct{ file *os.File }

// OpenJoblog adds to the file if a + stands before its name.
func OpenJoblog(name string) (*Joblog, error) {
	mode := os.O_WRONLY | os.O_TRUNC
	if rest, add := strings.CutPrefix(name, "+"); add {
		name, mode = rest, os.O_WRONLY|os.O_APPEND
	}
	file, err := os.OpenFile(name, os.O_CREATE|mode, 0o666)
	if err != nil {
		return nil, err
	}
	if info, statErr := file.Stat(); statErr != nil || info.Size() == 0 {
		_, err = file.WriteString(joblogHeader + "\n")
	} else if !endsLine(name, info.Size()) {
		_, err = file.WriteString("\n")
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Joblog{file}, nil
}

// endsLine is false for a log whose writer was killed within a line.
func endsLine(name string, size int64) bool {
	last := []byte{'\n'}
	if file, err := os.Open(name); err == nil {
		defer file.Close()
		_, _ = file.ReadAt(last, size-1)
	}
	return last[0] == '\n'
}

// fieldsOf are the columns of the log.
func fieldsOf(number int, r jobs.TaskReport, command string) []string {
	if r.State != jobs.Done {
		r.Exit = cmp.Or(r.Exit, -1)
	}
	return []string{strconv.Itoa(number), cmp.Or(terminal.Clean(r.Peer), ":"), fmt.Sprintf("%.3f", float64(max(r.Started.UnixMilli(), 0))/1000),
		fmt.Sprintf("%.3f", r.Seconds), "0", strconv.FormatInt(r.StdoutBytes, 10), strconv.Itoa(r.Exit), "0", command}
}

func (l *Joblog) add(number int, r jobs.TaskReport, command string) error {
	fields := fieldsOf(number, r, strings.ReplaceAll(command, "\n", "\x00"))
	fields[3] = fmt.Sprintf("%10s", fields[3])
	_, err := l.file.WriteString(strings.Join(fields, "\t") + "\n")
	return err
}

// Succeeded reads which tasks a log of either program shows to have succeeded. A log that is not there shows none.
func Succeeded(name string) (map[int]bool, error) {
	succeeded := map[int]bool{}
	file, err := os.Open(strings.TrimPrefix(name, "+"))
	if errors.Is(err, fs.ErrNotExist) {
		return succeeded, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := bufio.NewScanner(io.LimitReader(file, 4<<30))
	lines.Buffer(nil, 1<<20)
	for first := true; lines.Scan(); first = false {
		line := strings.TrimPrefix(lines.Text(), "\ufeff")
		if first && line != joblogHeader {
			return nil, fmt.Errorf("%s is no log of --joblog: its first line does not name the columns", file.Name())
		}
		fields := strings.SplitN(line, "\t", 9)
		if number, err := strconv.Atoi(fields[0]); err == nil && len(fields) == 9 {
			succeeded[number] = fields[6] == "0" && fields[7] == "0"
		}
	}
	return succeeded, lines.Err()
}
