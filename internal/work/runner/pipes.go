package runner

import (
	"bufio"
	"io"
	"os"
	"sync"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// inputChunk bounds one frame of a task's input. An empty frame ends the input.
const inputChunk = 64 << 10

// sendInput passes a task's input to the helper, after its request. Stopping it closes the input.
func sendInput(requests io.Writer, input io.ReadCloser) (stop func()) {
	var sending sync.WaitGroup
	sending.Go(func() {
		buffer := make([]byte, inputChunk)
		for err := error(nil); err == nil; {
			var n int
			if n, err = input.Read(buffer); n > 0 && wire.Write(requests, buffer[:n]) != nil {
				return
			}
		}
		_ = wire.Write(requests, []byte{}) // if the helper has gone, so has its reply
	})
	return func() {
		input.Close()
		sending.Wait()
	}
}

// input is the pipe that is a task's stdin.
type input struct {
	stdin, feed *os.File

	// mu is held during a write.
	mu      sync.Mutex
	written int64
}

// receive copies the frames that follow a request to the pipe. It reads them all, whether or not the task does.
func (in *input) receive(requests *bufio.Reader) {
	defer in.feed.Close()
	for {
		chunk, err := wire.Read[[]byte](requests, 2*inputChunk)
		if err != nil || len(chunk) == 0 {
			return
		}
		in.mu.Lock()
		n, _ := in.feed.Write(chunk)
		in.written += int64(n)
		in.mu.Unlock()
	}
}

// taken says how much a task that has ended had read. It leaves the pipe empty.
func (in *input) taken() int64 {
	var unread int64
	var emptying sync.WaitGroup
	emptying.Go(func() { unread, _ = io.Copy(io.Discard, in.stdin) })
	_ = in.feed.Close() // it may be closed already
	emptying.Wait()
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.written - unread
}
