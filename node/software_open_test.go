//go:build linux

package node_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/job/registry"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

func TestEachAdditionHasItsSoftwareAsItWasThen(t *testing.T) {
	config := Config(t, "me", 0)
	me, dir := Start(t, config), t.TempDir()
	open, err := registry.Of(me).Submit(Context(t), &jobs.Job{Dir: dir}, registry.Options{Open: true, Options: jobs.Options{WaitForPeers: true}})
	Must(t, err)
	for _, word := range []string{"old", "new"} {
		Must(t, os.WriteFile(filepath.Join(dir, "tool"), []byte("#!/bin/sh\necho "+word), 0o755))
		Must(t, registry.Of(me).Add(Context(t), open.ID, &jobs.Job{Steps: []jobs.Step{{Run: "echo " + word + " is $(tool)", Software: []string{"tool"}}}}))
	}
	Must(t, me.Close())
	me = Start(t, config)
	Join(t, me, Config(t, "a", 1))
	Must(t, registry.Of(me).Finish(Context(t), open.ID))
	var stdout strings.Builder
	_, err = me.Wait(Context(t), open.ID, jobs.Watcher{Stdout: &stdout})
	Must(t, err)
	equal(t, "stdout", strings.Join(slices.Sorted(strings.Lines(stdout.String())), ""), "new is new\nold is old\n")
}
