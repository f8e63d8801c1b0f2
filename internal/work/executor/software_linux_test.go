package executor

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// kit is a need for software on the holder, whose program "tool" is also its activation script.
func (r *rig) kit(tool string, size int) task.Need {
	w := software.NewWriter(r.holder.store, r.holder.store.NewPin())
	must(w.Put(r.t.Context(), software.File{Path: "/kit/tool", Mode: 0o755}, strings.NewReader(tool)))
	must(w.Put(r.t.Context(), software.File{Path: "/kit/data"}, bytes.NewReader(bytes.Repeat([]byte(tool), size/len(tool)))))
	need := runNeed
	need.Software = []task.Package{must(w.Finish(software.Index{Roots: []string{"/kit"}, Path: []string{"/kit"}, Activate: []string{"/kit/tool"}}))}
	need.Software[0].Name, need.Features = "kit", task.Features{task.FeatureSoftware}
	return need
}

// assignWithSoftware names the holder as the source of the step's package.
func (c *coordinator) assignWithSoftware(need int, spec task.Spec) task.Key {
	key, folder := task.KeyOf(spec, c.announcement.Needs[need]), c.announcement.Needs[need].Software[0].Folder
	c.send(task.Down{Assign: &task.Assign{Key: key, Need: need, Attempt: 1, Spec: spec, Sources: c.r.sources([]task.File{{Entry: folder}})}})
	return key
}

func TestSoftwareIsFetchedOnceAndComesBackAfterEviction(t *testing.T) {
	r := newRig(t, func(_ *rig, c *Config) { c.Slots = 2 })
	need := r.kit("echo hello", 1<<20)
	c := r.open(alice, "job", need)
	for i := range 6 {
		c.assignWithSoftware(0, script(fmt.Sprint("tool # ", i)))
	}
	var fetched int64
	for range 6 {
		receipt := c.receipt()
		if fetched += receipt.Fetched; receipt.Failure != nil || r.read(receipt.Stdout) != "hello\n" {
			t.Fatalf("got %+v", receipt)
		}
	}
	laidOut := must(os.ReadDir(filepath.Join(r.setup.Home, "blocks", "trees")))
	if size := need.Software[0].Folder.Size; fetched != size || len(laidOut) != 1 {
		t.Errorf("fetched %d bytes of %d, into %d trees", fetched, size, len(laidOut))
	}

	// The blocks were used before the tree, so they go first. With the tree, a task needs no source.
	if r.config.Store.Evict(1 << 19); r.config.Store.Has(need.Software[0].Folder) {
		t.Fatal("the blocks are still here")
	}
	c.succeed(script("tool # with no source"))

	// A task lets go of the tree after its receipt.
	for deadline := time.Now().Add(patience); r.config.Store.Usage().Reserved > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	r.config.Store.Evict(unlimited)
	if failure := c.run(script("tool # with nothing")).Failure; failure == nil || failure.Fault != task.InputFault || len(failure.Missing) != 1 {
		t.Errorf("with no tree and no source: %+v", failure)
	}
	c.success(c.assignWithSoftware(0, script("tool # in a slot that showed the old tree")))
}

func TestSoftwareThatEndsItsActivationFailsEachTask(t *testing.T) {
	r := newRig(t, nil)
	c := r.open(alice, "job", r.kit("echo no licence >&2; exit 0", 0))
	for _, command := range []string{"true", ":"} {
		c.assignWithSoftware(0, script(command))
		if got := c.receipt(); got.Failure == nil || !strings.Contains(got.Failure.Reason, "activation script") || string(got.Stderr) != "no licence\n" {
			t.Errorf("got %+v", got)
		}
	}
}

func TestVerdictsOnSoftware(t *testing.T) {
	r := newRig(t, func(r *rig, _ *Config) { r.maxDisk = 3 << 20 })
	kit := r.kit("true", 1<<20)
	inside, outside, wasm := kit, kit, kit
	inside.Programs, outside.Programs, wasm.Function = []string{"/kit/tool"}, []string{"/usr/bin/no-such-tool"}, task.FunctionWasm
	verdicts := r.open(alice, "job", kit, inside, outside, wasm, r.kit("true", 2<<20)).offer.Verdicts
	for i, want := range []string{"", "", "has no program", "only with a command", "too little disk"} {
		if got := verdicts[i].Lacks; !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("need %d: got %q, want %q", i, got, want)
		}
	}
	if !bytes.Equal(verdicts[0].Tools, verdicts[1].Tools) {
		t.Error("a program of the software counts among the peer's tools")
	}

	r = newRig(t, func(_ *rig, c *Config) { c.Sandbox, c.TrustMembers = "none", false })
	if got := r.open(alice, "job", kit).offer.Verdicts[0].Lacks; !strings.Contains(got, "--trust-members") {
		t.Errorf("with no sandbox: %q", got)
	}
}
