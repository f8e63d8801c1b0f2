package runner

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
)

// heldStderr is how much of the end of a stderr is always in memory. Up to
// twice as much needs no file, and a file that is cut ends with this much.
const heldStderr = 64 << 10

// cutNotice stands for the middle of a stderr that is too long to save.
const cutNotice = "\n[moyai: %d bytes of stderr were cut here]\n"

// Stderr collects a task's stderr. No write fails: after a disk error, only the
// end is left. It is safe for concurrent use.
type Stderr struct {
	// Create makes the file for a long stderr, and says how many bytes it may hold. If it is nil, only the end is saved.
	Create func() (file *os.File, limit int64, err error)

	mu    sync.Mutex
	total int64
	// held is the end. What came before it is in the file, as far as that has room.
	held         []byte
	file         *os.File
	filed, limit int64
	finished     bool
}

func (s *Stderr) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finished {
		return len(p), nil
	}
	s.total += int64(len(p))
	for chunk := range slices.Chunk(p, heldStderr) {
		if s.held = append(s.held, chunk...); len(s.held) > 2*heldStderr {
			older := len(s.held) - heldStderr
			s.save(s.held[:older])
			s.held = append(s.held[:0], s.held[older:]...)
		}
	}
	return len(p), nil
}

func (s *Stderr) save(p []byte) {
	if s.Create == nil {
		return
	}
	var err error
	if s.file == nil {
		s.file, s.limit, err = s.Create()
		s.limit = max(s.limit, 2*heldStderr) // room for a start, the notice and an end
	}
	if p = p[:min(int64(len(p)), s.limit-s.filed)]; err == nil && len(p) > 0 {
		_, err = s.file.Write(p)
	}
	if s.filed += int64(len(p)); err != nil {
		s.dropFile()
	}
}

// dropFile gives the disk space back, since the task may need it.
func (s *Stderr) dropFile() {
	if s.file != nil {
		_ = s.file.Truncate(0)
		_ = s.file.Close()
	}
	s.file, s.Create = nil, nil
}

// cut puts the notice and the end in place of the last bytes of a full file.
func (s *Stderr) cut() error {
	start := s.limit - heldStderr - int64(len(fmt.Sprintf(cutNotice, s.total)))
	rest := append(fmt.Appendf(nil, cutNotice, s.total-start-heldStderr), s.held[len(s.held)-heldStderr:]...)
	_, err := s.file.WriteAt(rest, start)
	return errors.Join(err, s.file.Truncate(start+int64(len(rest))))
}

// tail is valid until the next write.
func (s *Stderr) tail() Tail {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Tail{lastStderr(s.held), s.total}
}

func lastStderr(data []byte) []byte { return data[max(0, len(data)-MaxStderr):] }

// Finish fills in the three fields of a result that tell of stderr. Later writes are dropped.
func (s *Stderr) Finish(result *Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished = true
	result.Stderr, result.StderrBytes = lastStderr(s.held), s.total
	if s.file == nil && s.Create != nil {
		result.Stderr = s.held
		return
	}
	if s.save(s.held); s.file == nil {
		return
	}
	if s.total > s.limit && s.cut() != nil {
		s.dropFile()
	} else if s.file.Close() == nil {
		result.StderrFile = s.file.Name()
	}
}
