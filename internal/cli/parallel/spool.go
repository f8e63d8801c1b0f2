package parallel

import (
	"bytes"
	"io"
	"os"
)

const mostInMemory = 256 << 10

// spool holds what a task has printed until it is its turn, in a file if that is much.
type spool struct {
	memory bytes.Buffer
	file   *os.File
	size   int64
}

func (s *spool) Write(p []byte) (n int, err error) {
	if s.file == nil && s.memory.Len()+len(p) <= mostInMemory {
		return s.memory.Write(p)
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "moyai-output-"); err != nil {
			return 0, err
		}
	}
	n, err = s.file.Write(p)
	s.size += int64(n)
	return n, err
}

func (s *spool) reader() io.Reader {
	if s.file == nil {
		return &s.memory
	}
	return io.MultiReader(&s.memory, io.NewSectionReader(s.file, 0, s.size))
}

func (s *spool) discard() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	*s = spool{}
}
