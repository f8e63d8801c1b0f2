package parallel

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// longestRecord bounds what is read of an input in which no record ends.
const longestRecord = 256 << 20

var errLongRecord = fmt.Errorf("the input is cut between records, and one is longer than the limit of %d MiB", longestRecord>>20)

// Records says how an input is cut into blocks. The cuts fall where GNU parallel's do.
type Records struct {
	// A cut lies between an End and a Start. With neither it may lie anywhere.
	Start, End string
	// Size is the bytes of a block, unless Count gives its records.
	Size  int64
	Count int
	// Lines, unless 0, is how many make a record.
	Lines int
	// Header counts the lines that start every block.
	Header int
	// Bare takes Start and End out.
	Bare bool
}

func (r Records) boundary() []byte { return []byte(r.End + r.Start) }

func (r Records) readHeader(input *bufio.Reader) (header []byte, err error) {
	for lines := 0; lines < r.Header; {
		line, err := input.ReadSlice('\n')
		switch header = append(header, line...); {
		case len(header) > longestRecord:
			return nil, errLongRecord
		case err == nil:
			lines++
		case errors.Is(err, io.EOF):
			return header, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
	return header, nil
}

// Cut reads an input of any length, and passes each block on as soon as it is whole.
func (r Records) Cut(from io.Reader, use func(block io.Reader) error) error {
	input := bufio.NewReaderSize(from, 64<<10)
	header, err := r.readHeader(input)
	if err != nil {
		return err
	}
	pass := func(block []byte) error {
		if len(block) == 0 {
			return nil
		}
		if r.Bare {
			block = bytes.ReplaceAll(block, r.boundary(), nil)
			block = bytes.TrimSuffix(bytes.TrimPrefix(block, []byte(r.Start)), []byte(r.End))
		}
		return use(io.MultiReader(bytes.NewReader(header), bytes.NewReader(block)))
	}
	if r.Count > 0 {
		return r.cutByCount(input, pass)
	}
	var buffer bytes.Buffer
	for size := r.Size; ; {
		_, err := io.CopyN(&buffer, input, size-int64(buffer.Len())%size)
		ended := errors.Is(err, io.EOF)
		if err != nil && !ended {
			return err
		}
		cut := r.lastCut(buffer.Bytes(), ended)
		if err := pass(buffer.Next(cut)); err != nil {
			return err
		}
		switch {
		case ended:
			return pass(buffer.Bytes())
		case cut == 0 && buffer.Len() > longestRecord:
			return errLongRecord
		case cut == 0:
			size += (size*3+9)/10 + 1
		}
	}
}

// lastCut is 0 if data has none.
func (r Records) lastCut(data []byte, ended bool) int {
	if r.Lines > 0 {
		cut := bytes.LastIndexByte(data, '\n') + 1
		for range bytes.Count(data, []byte{'\n'}) % r.Lines {
			cut = bytes.LastIndexByte(data[:cut-1], '\n') + 1
		}
		return cut
	}
	if at := bytes.LastIndex(data, r.boundary()); at >= 0 && !ended {
		return at + len(r.End)
	}
	return 0
}

func (r Records) cutByCount(input io.Reader, pass func([]byte) error) error {
	var data []byte
	boundary, wanted := r.boundary(), r.Count*max(r.Lines, 1)
	// The search goes on at from. A boundary at the very start of a block ends no record.
	for found, from, last := 0, 1, 0; ; {
		if at := bytes.Index(data[min(from, len(data)):], boundary); at >= 0 && from <= len(data) {
			last = from + at
			if found, from = found+1, last+1; found == wanted {
				if err := pass(data[:last+len(r.End)]); err != nil {
					return err
				}
				data, found, from, last = data[last+len(r.End):], 0, 1, 0
			}
			continue
		}
		if from = max(from, len(data)-len(boundary)+1); len(data)-last > longestRecord {
			return errLongRecord
		}
		data = slices.Grow(data, 64<<10)
		n, err := input.Read(data[len(data):cap(data)])
		if data = data[:len(data)+n]; n == 0 && errors.Is(err, io.EOF) {
			return pass(data)
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
}

// CutFile cuts a file at the first boundary after every Size bytes, and holds no block in memory.
func (r Records) CutFile(file *os.File, size int64, use func(block io.Reader) error) error {
	header, err := r.readHeader(bufio.NewReader(io.NewSectionReader(file, 0, size)))
	for start := int64(len(header)); start < size && err == nil; {
		var end int64
		if end, err = r.nextCut(file, start+r.Size, size); err == nil {
			err = use(io.MultiReader(bytes.NewReader(header), io.NewSectionReader(file, start, end-start)))
		}
		start = end
	}
	return err
}

func (r Records) nextCut(file *os.File, from, size int64) (int64, error) {
	boundary := r.boundary()
	window := make([]byte, 16<<10+len(boundary))
	for ; from < size; from += int64(len(window) - len(boundary)) {
		n, err := file.ReadAt(window, from)
		if at := bytes.Index(window[:n], boundary); at >= 0 {
			return from + int64(at+len(r.End)), nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	return size, nil
}
