package executor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moyai-net/moyai/internal/home"
)

const (
	logName    = "tasks.log"
	logVersion = 1
	// The log is two files of about maxLogSize at most: the current one, and the one before.
	maxLogSize = 2 << 20
	// logHeaderSize leaves room for the header to be rewritten in place.
	logHeaderSize = 64
	// Entries are written after logDelay, or once they fill logBatch bytes.
	logDelay, logBatch = time.Second, 64 << 10
	// maxShown bounds each text from a peer that is logged for the owner to read.
	maxShown = 1000
)

// Running is a task that has a slot.
type Running struct {
	Job       string    `json:"job"`
	JobName   string    `json:"job_name,omitempty"`
	Submitter string    `json:"submitter"`
	Step      string    `json:"step"`
	Item      string    `json:"item,omitempty"`
	Since     time.Time `json:"since"`
}

// LogEntry is a task that has run.
type LogEntry struct {
	Running
	Command string        `json:"command"`
	Outcome string        `json:"outcome"`
	Wall    time.Duration `json:"wall_ns"`
	CPU     time.Duration `json:"cpu_ns"`
}

type logHeader struct {
	Version int `json:"version"`
	// Given is the CPU time of all tasks that ever ran here for others.
	Given time.Duration `json:"cpu_given_ns"`
}

// taskLog is a header and then a line of JSON for each entry. Every write
// starts a new line, so a crash damages only the entry that it cuts short.
type taskLog struct {
	path   string
	logger *slog.Logger

	mu      sync.Mutex
	given   time.Duration
	pending []byte
	timer   *time.Timer
}

func openLog(dir string, logger *slog.Logger) (*taskLog, error) {
	l := &taskLog{path: filepath.Join(dir, logName), logger: logger}
	for _, path := range l.files() {
		header, err := readLogHeader(path)
		if errors.Is(err, home.ErrDamaged) {
			err = home.SetAside(path, logger, err, "peer log no longer shows the tasks in it")
		}
		if err != nil {
			return nil, err
		}
		if header.Version > logVersion {
			return nil, fmt.Errorf("%s was written by a newer Moyai; upgrade, or move the file away", path)
		}
		l.given = max(l.given, header.Given)
	}
	return l, nil
}

// files lists the older file and then the current one.
func (l *taskLog) files() []string { return []string{l.path + ".1", l.path} }

// readLogHeader returns the zero header for a file that is absent.
func readLogHeader(path string) (header logHeader, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return header, nil
	} else if err != nil {
		return header, err
	}
	defer file.Close()
	err = json.NewDecoder(file).Decode(&header)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return header, err
	} else if header.Version < 1 {
		return logHeader{}, home.Damaged(path, errors.New("it has no header"))
	}
	return header, nil
}

func (l *taskLog) add(entry LogEntry, given time.Duration) {
	line, _ := json.Marshal(entry) // fails only for a year past 9999
	l.mu.Lock()
	defer l.mu.Unlock()
	l.given += given
	l.pending = append(append(l.pending, '\n'), line...)
	if len(l.pending) >= logBatch {
		l.flushLocked()
	} else if l.timer == nil {
		l.timer = time.AfterFunc(logDelay, l.flush)
	}
}

func (l *taskLog) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushLocked()
}

func (l *taskLog) flushLocked() {
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	if len(l.pending) == 0 {
		return
	}
	if err := l.write(); err != nil {
		l.logger.Warn("cannot write the log of tasks", "error", err)
	}
	l.pending = nil
}

func (l *taskLog) write() error {
	end := int64(logHeaderSize)
	if info, err := os.Stat(l.path); err == nil && info.Size() < maxLogSize {
		end = max(end, info.Size())
	} else if err == nil {
		if err := os.Rename(l.path, l.files()[0]); err != nil {
			return err
		}
	}
	header, err := json.Marshal(logHeader{Version: logVersion, Given: l.given})
	if err != nil {
		return err
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, headerErr := fmt.Fprintf(file, "%-*s", logHeaderSize, header)
	_, err = file.WriteAt(l.pending, end)
	if err == nil && end == logHeaderSize { // so that a power cut leaves no file without a header
		err = file.Sync()
	}
	return errors.Join(headerErr, err, file.Close())
}

func (l *taskLog) cpuGiven() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.given
}

// Log returns the latest tasks that ran here, oldest first. A limit of 0 gives the whole log.
func (e *Executor) Log(limit int) ([]LogEntry, error) {
	lines, err := e.log.lines()
	var entries []LogEntry
	for _, line := range slices.Backward(lines) {
		if limit > 0 && len(entries) == limit {
			break
		}
		var entry LogEntry
		if json.Unmarshal(line, &entry) == nil {
			entries = append(entries, entry)
		}
	}
	slices.Reverse(entries)
	return entries, err
}

func (l *taskLog) lines() ([][]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushLocked()
	var lines [][]byte
	for _, path := range l.files() {
		data, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read the log of tasks: %w", err)
		}
		lines = append(lines, bytes.Split(data, []byte("\n"))[1:]...)
	}
	return lines, nil
}

// clip shortens a text that a peer chose.
func clip(text string) string {
	if len(text) <= maxShown {
		return text
	}
	return strings.ToValidUTF8(text[:maxShown], "") + "…"
}
