// Package nodetest starts real nodes on loopback for tests.
package nodetest

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	_ "github.com/moyai-net/moyai/internal/testing/desktest" // keeps nodes from the machine's desktop
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// Patience bounds every wait. It is far above any that a passing test needs.
const Patience = 90 * time.Second

// Config returns the settings of a loopback peer with a home of its own.
func Config(t testing.TB, name string, slots int) node.Config {
	return node.Config{Home: t.TempDir(), Name: name, Slots: slots, When: "always", TrustMembers: true, KeepPriority: true,
		Listen: []string{"/ip4/127.0.0.1/tcp/0"}}
}

// Context ends with the test, or when patience runs out.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Start starts a node that is closed when the test ends.
func Start(t testing.TB, config node.Config) *node.Node {
	t.Helper()
	n, err := node.Start(Context(t), config)
	Must(t, err)
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Errorf("close %s: %v", config.Name, err)
		}
	})
	return n
}

// Join starts a node, and makes it a member of the inviter's network.
func Join(t testing.TB, inviter *node.Node, config node.Config) *node.Node {
	t.Helper()
	invitation, err := inviter.Invite(node.InviteOptions{})
	Must(t, err)
	n := Start(t, config)
	Must(t, n.Join(Context(t), invitation.Token))
	return n
}

// Pool starts a submitter named "me" that has no slots, and a one-slot worker for each name.
func Pool(t testing.TB, names ...string) (me *node.Node, workers []*node.Node) {
	t.Helper()
	me = Start(t, Config(t, "me", 0))
	for _, name := range names {
		workers = append(workers, Join(t, me, Config(t, name, 1)))
	}
	return me, workers
}

// Job writes a job file into a new folder, with files given as pairs of path and content, and loads it.
func Job(t testing.TB, text string, files ...string) *jobs.Job {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		Write(t, filepath.Join(dir, files[i]), files[i+1])
	}
	Write(t, filepath.Join(dir, "job.yaml"), text)
	job, err := jobs.Load(filepath.Join(dir, "job.yaml"), nil)
	Must(t, err)
	return job
}

// Run submits a job and waits for it. It returns what the tasks printed too.
func Run(t testing.TB, n *node.Node, job *jobs.Job, options jobs.Options) (*jobs.Report, string, error) {
	t.Helper()
	submitted, err := n.Submit(Context(t), job, options)
	if err != nil {
		return nil, "", err
	}
	var stdout bytes.Buffer
	report, err := n.Wait(Context(t), submitted.ID, jobs.Watcher{Stdout: &stdout})
	return report, stdout.String(), err
}

// Until waits for a state of which no event tells.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Write writes a file and the folders above it.
func Write(t testing.TB, path, content string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(content), 0o644))
}

// Read returns the content of a file in a job's folder.
func Read(t testing.TB, job *jobs.Job, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(job.Dir, name))
	Must(t, err)
	return string(data)
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
