//go:build unix

package examples_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/node"
)

func TestEmbeddingFromAnotherModule(t *testing.T) {
	dir, root := t.TempDir(), must(filepath.Abs(".."))
	// The same versions as this module's, so that nothing has to be downloaded.
	goMod := strings.Replace(read(root, "go.mod"), "module github.com/moyai-net/moyai", "module example.test/greeter", 1) +
		"require github.com/moyai-net/moyai v0.0.0\nreplace github.com/moyai-net/moyai => " + root + "\n"
	for name, text := range map[string]string{"go.mod": goMod, "go.sum": read(root, "go.sum"), "main.go": read("embed", "main.go")} {
		nodetest.Write(t, filepath.Join(dir, name), text)
	}
	build := exec.Command("go", "build", "-o", "greeter")
	build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	me, _ := nodetest.Pool(t)
	greeter := exec.CommandContext(t.Context(), "./greeter", must(me.Invite(node.InviteOptions{})).Token)
	greeter.Dir, greeter.Env, greeter.Stderr = dir, []string{"MOYAI_LISTEN=/ip4/127.0.0.1/tcp/0"}, t.Output()
	stdout := must(greeter.StdoutPipe())
	nodetest.Must(t, greeter.Start())
	must(bufio.NewReader(stdout).ReadString('\n'))
	if got, err := node.Function[string, string](me, "greet").Call(nodetest.Context(t), "world"); got != "hello, world" {
		t.Errorf("got %q, %v", got, err)
	}
	nodetest.Must(t, greeter.Process.Signal(os.Interrupt))
	nodetest.Must(t, greeter.Wait())
}
