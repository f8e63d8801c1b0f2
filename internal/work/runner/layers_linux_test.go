package runner

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// layered returns a slot, and a way to give a command a layer that has kit/sub/file and big.
func layered(t *testing.T, p *peer) (slot *Slot, layer string, with func(Command) Command) {
	equal(t, "whether it has overlays", p.CanOverlay(), true)
	slot, layer = p.open(t, sandbox.View{}), filepath.Join(p.store, "tree")
	write(t, layer, "kit/sub/file", "stored")
	write(t, layer, "big", "large")
	return slot, layer, func(command Command) Command {
		must(t, slot.Wipe())
		command.Layers = []string{layer}
		return command
	}
}

func TestATaskChangesOnlyItsOwnViewOfALayer(t *testing.T) {
	inEach(t, sandboxes[:1], func(t *testing.T, p *peer) {
		slot, layer, with := layered(t, p)
		const look = "cat big kit/sub/file; find . | sort | xargs stat -c '%n %a'; stat -c '%Y %h' big kit/sub/file"
		before := succeed(t, slot, with(sh("%s", look)))
		for _, script := range []string{
			"echo x >> big; chmod 0 kit/sub/file; touch -d @1 big; ln big l; echo y > l",
			"rm -r kit big; mkdir kit; test -z \"$(ls kit)\"",
			"chmod 0 kit/sub kit .",
			// Unlike mv, perl does not fall back on a copy.
			`perl -e 'rename "kit/sub", "kit/new" or die $!; mkdir "d"; chdir "d"; rename "../kit", "/task/out" or die $!'; test ! -e kit; grep -q stored out/new/file`,
			`mkdir own; ln -s kit link; perl -e 'rename "own", "kit/own" or die $!; rename "link", "l" or die $!; rename "/task/kit", "/tmp/kit" and die'; test -d l/own`,
		} {
			succeed(t, slot, with(sh("%s", script)))
			equal(t, "what the task after "+script+" sees", succeed(t, slot, with(sh("%s", look))), before)
			equal(t, "the layer", read(t, layer, "big")+read(t, layer, "kit/sub/file"), "largestored")
		}
		equal(t, "stdin", succeed(t, slot, with(Command{Argv: []string{"cat"}, Stdin: "big"})), "large")

		succeed(t, slot, with(argv("mv", "kit", "out")))
		equal(t, "an input that was moved into an output", read(t, slot.Dir(), "out/sub/file"), "stored")
		equal(t, "an input in the merged folder", read(t, slot.MergedDir(), "big"), "large")
		must(t, slot.Wipe())
		equal(t, "what is left", succeed(t, slot, sh("ls -A; grep ' /task overlay' /proc/self/mounts || true")), "")
	})
}

func TestLayersOpenNoWayOut(t *testing.T) {
	inEach(t, sandboxes[:1], func(t *testing.T, p *peer) {
		slot, layer, with := layered(t, p)
		secret := write(t, p.store, "secret/file", "secret")
		must(t, os.Symlink("../secret", filepath.Join(layer, "link")))
		for what, script := range map[string]string{
			"follow a layer's link":        "cat link/file",
			"climb out of a layer":         "cat ../secret/file || cat kit/../../secret/file",
			"learn the layer's place":      "grep ' /task .* overlay' /proc/self/mountinfo | grep store",
			"use the helper's descriptors": "for n in $(seq 3 40); do ls /proc/1/fd/$n/ && exit 0; done; false",
			"unmount the overlay":          "umount /task",
			"keep the mounter's rights":    "chmod 0 big && cat big",
			"hold a capability":            "grep -E '^Cap(Eff|Prm|Amb|Inh):.*[1-9a-f]$' /proc/self/status",
			"lift through a link":          `ln -s ` + filepath.Dir(secret) + ` kit/out; perl -e 'rename "kit", "k" or exit 1'; cat k/out/file`,
		} {
			if result := run(t, slot, with(sh("%s", script))); result.Reason == "" {
				t.Errorf("a task could %s: %s", what, result.Stdout)
			}
		}
		outside := with(argv("true"))
		outside.Layers = []string{p.top}
		if _, err := slot.Run(t.Context(), outside); err == nil || p.CanOverlay() {
			t.Errorf("a layer outside the home should be refused, and later inputs be copied: %v", err)
		}
	})
}

func TestCopiesOfALayerCountAsDisk(t *testing.T) {
	inEach(t, sandboxes[:1], func(t *testing.T, p *peer) {
		slot, layer, with := layered(t, p)
		write(t, layer, "kit/huge", string(make([]byte, 2<<20)))
		for script, want := range map[string]Limit{"cat kit/huge > /dev/null; rm kit/huge; sleep 0.2": NoLimit, "echo >> kit/huge; sleep 600": DiskLimit, "mv kit k; sleep 600": DiskLimit} {
			equal(t, "the limit passed by "+script, run(t, slot, with(Command{Script: script, Limits: Limits{Disk: 1 << 20}})).Passed, want)
		}
	})
}
