//go:build linux

package node_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/moyai-net/moyai/internal/machine/sparse"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

func TestHolesReachTasksAndResultsAndTakeNoDisk(t *testing.T) {
	for _, sandbox := range []string{"", "none"} {
		mine, theirs := nodetest.Config(t, "me", 0), nodetest.Config(t, "a", 1)
		mine.MaxDisk, theirs.MaxDisk, theirs.Sandbox, theirs.TrustMembers = 32<<20, 32<<20, sandbox, true
		me := nodetest.Start(t, mine)
		nodetest.Join(t, me, theirs)
		job := nodetest.Job(t, `
steps:
  - in: [image]
    out: [grown]
    run: |
      test $(du -k image | cut -f1) -lt 100; head -c 5 image
      cp image grown; echo end >> grown; truncate -s +10M grown
`, "image", "start")
		nodetest.Must(t, os.Truncate(filepath.Join(job.Dir, "image"), 60<<20))
		_, printed, err := nodetest.Run(t, me, job, jobs.Options{})
		nodetest.Must(t, err)
		info, err := os.Stat(filepath.Join(job.Dir, "grown"))
		nodetest.Must(t, err)
		if grown := nodetest.Read(t, job, "grown"); printed != "start" || len(grown) != 70<<20+4 || grown[60<<20:][:4] != "end\n" || sparse.Allocated(info) > 100<<10 {
			t.Errorf("it printed %q, and wrote %d bytes that take %d", printed, len(grown), sparse.Allocated(info))
		}
	}
}
