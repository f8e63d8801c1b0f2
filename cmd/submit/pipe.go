package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/jobs"
)

// writeBlocks cuts input into files in dir. Each has the header's lines, and
// then as many whole lines as fit in size, or one that is longer.
func writeBlocks(input io.Reader, dir string, size int64, headerLines int) (files []string, err error) {
	lines := bufio.NewScanner(input)
	lines.Buffer(nil, maxItemBytes)
	lines.Split(func(data []byte, atEnd bool) (int, []byte, error) {
		end := bytes.IndexByte(data, '\n') + 1
		if end == 0 && atEnd {
			end = len(data)
		}
		if end == 0 {
			return 0, nil, nil
		}
		return end, data[:end], nil
	})
	var header, block []byte
	flush := func() error {
		if len(block) == 0 {
			return nil
		}
		if len(files) == jobs.MaxTasks {
			return session.Usage("the input makes more than %s\n  give a larger --block", terminal.Count(jobs.MaxTasks, "block"))
		}
		files = append(files, filepath.Join(dir, strconv.Itoa(len(files)+1)))
		if err := os.WriteFile(files[len(files)-1], slices.Concat(header, block), 0o600); err != nil {
			return fmt.Errorf("%w\n  --pipe needs room for all of its input in $TMPDIR", err)
		}
		block = block[:0]
		return nil
	}
	for ; lines.Scan(); headerLines-- {
		if headerLines > 0 {
			header = append(header, lines.Bytes()...)
			continue
		}
		if int64(len(block)+len(lines.Bytes())) > size {
			if err := flush(); err != nil {
				return nil, err
			}
		}
		block = append(block, lines.Bytes()...)
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return nil, session.Usage("--pipe cuts its input between lines, and one is longer than the limit of %s", terminal.Bytes(maxItemBytes))
	} else if err != nil {
		return nil, err
	}
	err = flush()
	return files, err
}
