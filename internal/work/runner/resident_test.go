//go:build unix

package runner

import (
	"bufio"
	"fmt"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

func TestAResidentsTimeStandsStillWhileItIsSuspended(t *testing.T) {
	inEach(t, sandboxes, func(t *testing.T, p *peer) {
		const limit = time.Second
		slot := p.open(t, sandbox.View{})
		must(t, slot.Reside(Command{Script: `while read -r -u 3 line; do eval "$line"; echo >&4; done`, Limits: Limits{Time: limit}}))
		call := func(command Command, line string, meanwhile func()) Result {
			result, err := slot.Call(t.Context(), command, func(calls *bufio.Writer, answers *bufio.Reader) error {
				fmt.Fprintln(calls, line)
				must(t, calls.Flush())
				meanwhile()
				_, err := answers.ReadString('\n')
				return err
			})
			must(t, err)
			must(t, slot.Wipe())
			return result
		}
		call(Command{}, "echo kept > file", func() {})
		suspended := make(chan struct{})
		result := call(Command{Suspended: func(time.Duration, int64) { close(suspended) }}, "sleep 0.1; cat file", func() {
			slot.Suspend()
			<-suspended
			time.Sleep(limit + limit/4)
			slot.Resume()
		})
		equal(t, "the suspended call", result.Reason+string(result.Stdout), "kept\n")
		equal(t, "the limit that a long call passes", call(Command{}, "sleep 60", func() {}).Passed, TimeLimit)
		equal(t, "whether the program is left", slot.Resides(), false)
	})
}
