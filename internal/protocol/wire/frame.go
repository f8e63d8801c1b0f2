package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// frameHead is the size of a [Frame] on the wire.
const frameHead = 17

// Frame is the head of a message to or from a program that need not be in Go, nor know CBOR.
// It is written little-endian, and Size bytes follow it.
type Frame struct {
	Kind byte
	ID   uint64
	Size int64
}

// ErrFrameSize means that a frame claims more bytes than there can be.
var ErrFrameSize = errors.New("a frame's length is out of range")

// ReadFrame reads a head, and leaves what follows it to the caller.
func ReadFrame(r *bufio.Reader) (Frame, error) {
	head, err := r.Peek(frameHead)
	if errors.Is(err, io.EOF) && len(head) > 0 {
		return Frame{}, io.ErrUnexpectedEOF
	} else if err != nil {
		return Frame{}, err
	}
	size := binary.LittleEndian.Uint64(head[9:])
	if size > math.MaxInt64 {
		return Frame{}, ErrFrameSize
	}
	f := Frame{Kind: head[0], ID: binary.LittleEndian.Uint64(head[1:]), Size: int64(size)}
	_, err = r.Discard(frameHead)
	return f, err
}

// WriteHead leaves a failure to the writer, which reports it when it is flushed.
func (f Frame) WriteHead(w *bufio.Writer) {
	head := binary.LittleEndian.AppendUint64(append(w.AvailableBuffer(), f.Kind), f.ID)
	_, _ = w.Write(binary.LittleEndian.AppendUint64(head, uint64(f.Size)))
}

// WriteFrame writes a whole frame, as [Frame.WriteHead] does its head.
func WriteFrame(w *bufio.Writer, kind byte, id uint64, payload []byte) {
	Frame{Kind: kind, ID: id, Size: int64(len(payload))}.WriteHead(w)
	_, _ = w.Write(payload)
}
