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

// receiveInput copies the frames that follow a request to a task's stdin. It reads them all, whether or not the task does.
func receiveInput(requests *bufio.Reader, stdin *os.File) {
	defer stdin.Close()
	for {
		chunk, err := wire.Read[[]byte](requests, 2*inputChunk)
		if err != nil || len(chunk) == 0 {
			return
		}
		_, _ = stdin.Write(chunk)
	}
}
