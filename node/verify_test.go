package node_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func TestAFifthOfThePeersLieAndNoLieIsAccepted(t *testing.T) {
	const peers, tasks = 20, 1000
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		for i := range peers {
			name, lie := fmt.Sprint("honest", i), ""
			if i%5 == 0 {
				name, lie = fmt.Sprint("liar", i), fmt.Sprint("+", i)
			}
			echo := jobs.Function{Name: "echo", Params: []jobs.Param{{Name: "word", Mode: jobs.ModeIn, Type: jobs.TypeString}}}
			Must(t, w.add(name, 1).Handle(echo, func(_ context.Context, task *node.Task) error {
				w.note(w.started, strings.TrimRight(name, "0123456789"), name)
				_, err := fmt.Fprintln(task.Stdout, task.Values["word"]+lie)
				return err
			}))
		}
		me.submit(fmt.Sprintf(`steps: [{name: s, each: 1..%d, call: echo, with: {word: "{}"}, verify: 2}]`, tasks), jobs.Options{KeepOrder: true})
		_, stdout := me.wait()
		lines := strings.Fields(stdout)
		equal(t, "results", len(lines), tasks)
		for i, line := range lines {
			equal(t, "result", line, fmt.Sprint(i+1))
		}
		if lies := w.count(w.started, "liar"); lies == 0 || lies > tasks/10 {
			t.Errorf("the liars ran %d tasks, want a few before they are benched", lies)
		}
	})
}
