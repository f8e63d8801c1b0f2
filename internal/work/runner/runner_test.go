package runner

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// variant is a way to confine tasks.
type variant struct {
	name string
	mode sandbox.Mode
	abi  int
}

var (
	// Landlock 4 is that of Ubuntu 24.04, which knows nothing of signals or Unix sockets.
	sandboxes = []variant{{"namespaces", sandbox.Namespaces, 0}, {"landlock", sandbox.Landlock, 0}, {"landlock4", sandbox.Landlock, 4}}
	noSandbox = variant{"none", sandbox.None, 0}
	everyMode = []variant{sandboxes[0], sandboxes[1], noSandbox}
)

// peer is a runner with a home, as a peer would set it up.
type peer struct {
	*Runner
	variant
	// top holds the home, and stands for the owner's own folder.
	top, home, store string
}

func configIn(home string, v variant) Config {
	return Config{
		Dir: filepath.Join(home, "work"), Hidden: []string{home}, Bindable: home,
		Mode: v.mode, KeepPriority: true, landlockABI: v.abi,
	}
}

// newPeer skips the test if the system has no such sandbox.
func newPeer(t testing.TB, v variant, adjust ...func(*Config)) *peer {
	t.Helper()
	top, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	p := &peer{variant: v, top: top, home: filepath.Join(top, "home"), store: filepath.Join(top, "home", "store")}
	must(t, os.MkdirAll(p.store, 0o700))
	config := configIn(p.home, v)
	for _, change := range adjust {
		change(&config)
	}
	if p.Runner, err = New(config); err != nil && v.mode != sandbox.None {
		skip.OutsideCI(t, "%v", err)
	}
	must(t, err)
	return p
}

func inEach(t *testing.T, variants []variant, test func(*testing.T, *peer)) {
	t.Parallel()
	for _, v := range variants {
		t.Run(v.name, func(t *testing.T) { test(t, newPeer(t, v)) })
	}
}

func (p *peer) open(t testing.TB, view sandbox.View) *Slot {
	t.Helper()
	slot, err := p.Open(view)
	must(t, err)
	t.Cleanup(func() {
		must(t, slot.Close())
		if _, err := os.Stat(filepath.Dir(slot.Dir())); err == nil {
			t.Error("the slot's folder is still there")
		}
	})
	return slot
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	// A child that another test forked meanwhile would hold it open, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must(t, os.WriteFile(path, []byte(content), 0o755))
	return path
}

func read(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func run(t testing.TB, slot *Slot, command Command) Result {
	t.Helper()
	result, err := slot.Run(t.Context(), command)
	must(t, err)
	return result
}

// succeed returns what the command printed, trimmed.
func succeed(t testing.TB, slot *Slot, command Command) string {
	t.Helper()
	result := run(t, slot, command)
	if result.Reason != "" {
		t.Fatalf("%.300s%q: %s\n%s", command.Script, command.Argv, result.Reason, result.Stderr)
	}
	return strings.TrimSpace(string(result.Stdout))
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestUnknownModeIsRefused(t *testing.T) {
	_, err := New(Config{Dir: t.TempDir(), Mode: "jail"})
	if err == nil || !strings.Contains(err.Error(), `no sandbox "jail"`) {
		t.Fatal(err)
	}
}

func TestNewClearsWhatACrashLeft(t *testing.T) {
	dir := t.TempDir()
	left := write(t, dir, "slots/1/task/locked/file", "x")
	must(t, os.Chmod(filepath.Dir(left), 0))
	cached := write(t, dir, "wasm/version/module", "x")
	r, err := New(Config{Dir: dir, Mode: sandbox.None})
	must(t, err)
	entries, err := os.ReadDir(filepath.Join(dir, slotsDir))
	must(t, err)
	equal(t, "the number of slots", len(entries), 0)
	equal(t, "the cache", read(t, cached), "x")
	if mode, note := r.Sandbox(); mode != sandbox.None || note == "" {
		t.Errorf("the sandbox is %q, with the note %q", mode, note)
	}
}
