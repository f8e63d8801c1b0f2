package executor

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/syntax/units"
)

// The kinds of frame that a resident program reads, and those that it writes. docs/api.md describes them.
const (
	frameCall, frameValue            = 'C', 'V'
	frameGet, frameNote, frameResult = 'G', 'N', 'R'
)

// valueHead is the size of a value's digest, its length, and whether it is attached.
const valueHead = sha256.Size + 8 + 1

var errBreach = errors.New("its resident program broke the protocol")

// conversation is the executor's side of one call. The program is not trusted.
type conversation struct {
	store *blocks.Store
	// pin takes a result that is not inline, and room bounds that.
	pin     *blocks.Pin
	room    int64
	calls   *bufio.Writer
	answers *bufio.Reader
}

// call returns the call's outputs.
func (c conversation) call(ctx context.Context, values []task.File) (outputs []task.File, _ error) {
	if err := c.sendCall(values); err != nil {
		return nil, err
	}
	for {
		frame, err := wire.ReadFrame(c.answers)
		var file task.File
		switch {
		case errors.Is(err, wire.ErrFrameSize):
			err = fmt.Errorf("%w: %w", errBreach, err)
		case err != nil:
		case frame.Kind == frameGet && frame.Size == 0 && frame.ID < uint64(len(values)):
			err = c.sendValue(frame.ID, values[frame.ID])
		case frame.Kind == frameNote && frame.Size <= task.MaxNote:
			file, err = c.receive(ctx, task.CallNote, frame.Size)
			outputs = []task.File{file}
		case frame.Kind == frameResult:
			file, err = c.receive(ctx, task.CallResult, frame.Size)
			return append(outputs, file), err
		default:
			err = fmt.Errorf("%w: it wrote a frame of kind %q, with the id %d and %d bytes", errBreach, frame.Kind, frame.ID, frame.Size)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (c conversation) sendCall(values []task.File) error {
	size := int64(4 + valueHead*len(values))
	for _, value := range values {
		size += int64(len(value.Data))
	}
	wire.Frame{Kind: frameCall, Size: size}.WriteHead(c.calls)
	heads := binary.LittleEndian.AppendUint32(c.calls.AvailableBuffer(), uint32(len(values)))
	for _, value := range values {
		id, attached := value.Entry.CID.KeyString(), byte(0)
		if value.Inline() {
			attached = 1
		}
		heads = append(heads, id[len(id)-sha256.Size:]...)
		heads = append(binary.LittleEndian.AppendUint64(heads, uint64(value.Entry.Size)), attached)
	}
	_, _ = c.calls.Write(heads)
	for _, value := range values {
		_, _ = c.calls.Write(value.Data)
	}
	return c.calls.Flush()
}

func (c conversation) sendValue(index uint64, value task.File) error {
	if value.Inline() {
		wire.WriteFrame(c.calls, frameValue, index, value.Data)
		return c.calls.Flush()
	}
	content, err := c.store.Open(value.Entry.CID)
	if err != nil {
		return err
	}
	defer content.Close()
	wire.Frame{Kind: frameValue, ID: index, Size: value.Entry.Size}.WriteHead(c.calls)
	if _, err := io.CopyN(c.calls, content, value.Entry.Size); err != nil {
		return err
	}
	return c.calls.Flush()
}

func (c conversation) receive(ctx context.Context, path string, size int64) (task.File, error) {
	if size > max(c.room, task.MaxInline) {
		return task.File{}, fmt.Errorf("%w for its result of %s", blocks.ErrNoSpace, units.FormatSize(size))
	}
	file, err := task.ReadValue(ctx, c.store, c.pin, c.answers, size)
	file.Entry.Path = path
	return file, err
}
