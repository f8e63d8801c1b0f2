//go:build linux

package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

// Each script runs on a folder and a file that are large enough to be laid out once.
func TestInputsAreATasksOwnInEverySandbox(t *testing.T) {
	const whole = `test $(ls kit/sub | wc -l) = 40; test $(cat kit/sub/7) = 7; test $(cat big kit/big | wc -c) = 4194304; test -w big; `
	for _, sandbox := range []string{"namespaces", "landlock", "none"} {
		t.Run(sandbox, func(t *testing.T) {
			t.Parallel()
			me, config := nodetest.Start(t, nodetest.Config(t, "me", 0)), nodetest.Config(t, "a", 1)
			config.Sandbox, config.TrustMembers = sandbox, true
			nodetest.Join(t, me, config)
			job := nodetest.Job(t, strings.ReplaceAll(`
steps:
  - {in: [kit, big], out: [gzip], run: "WHOLE gzip big kit/big; zcat big.gz | wc -c > gzip"}
  - {in: [kit, big], out: [edited], run: "WHOLE sed -i s/7/x/ kit/sub/7; echo >> big; chmod 400 kit/big; ln kit/sub/7 edited; rm -r kit"}
  - {in: [kit, big], out: [moved], run: "WHOLE perl -e 'rename q(kit/sub), q(moved) or die $!'"}
  - {in: [kit, big], out: [link, links], run: "WHOLE ln -s kit/sub/8 link; rm kit/sub/9; ln -s kit/sub links"}
  - {in: [kit, big], out: [kit/sub/2], run: "WHOLE"}
  - {in: [kit, big], out: ["**/1*.new"], run: "WHOLE rm kit/sub/1; echo new > kit/sub/1.new"}
  - {in: [kit], out: [kit/big], run: "echo >> kit/big"}
  - {in: [kit], out: [kit/deep], run: "rm kit/deep/old; seq 50 | split -l 1 - kit/deep/"}
  - {in: [kit], out: [last], run: "echo $(wc -c < kit/big) $(ls kit/deep | wc -l) $(cat kit/sub/2) > last"}
`, "WHOLE", whole), "big", strings.Repeat("b", 2<<20), "kit/big", strings.Repeat("k", 2<<20), "kit/deep/old", "")
			for i := range 40 {
				nodetest.Write(t, filepath.Join(job.Dir, "kit/sub", fmt.Sprint(i)), fmt.Sprint(i))
			}
			_, _, err := nodetest.Run(t, me, job, jobs.Options{KeepAll: true})
			nodetest.Must(t, err)
			for name, want := range map[string]string{"gzip": "2097152\n", "edited": "x", "moved/39": "39", "link": "8", "links/39": "39",
				"kit/sub/1.new": "new\n", "kit/sub/1": "1", "kit/sub/7": "7", "last": "2097153 50 2\n"} {
				if got := nodetest.Read(t, job, name); got != want {
					t.Errorf("%s holds %q, want %q", name, got, want)
				}
			}
			if _, err := os.Lstat(filepath.Join(job.Dir, "links/9")); err == nil {
				t.Error("a file that the task removed came back in its output")
			}
		})
	}
}

func TestMoreLargeInputsThanLayers(t *testing.T) {
	me, _ := nodetest.Pool(t, "a")
	job := nodetest.Job(t, `
steps:
  - {out: ["part*"], run: "for n in $(seq 140); do echo $n > part$n; truncate -s 1025K part$n; done"}
  - {in: ["part*"], run: "head -qn1 part* | sort -u | wc -l; rm part*"}
`)
	if _, printed, err := nodetest.Run(t, me, job, jobs.Options{}); err != nil || printed != "140\n" {
		t.Errorf("it printed %q: %v", printed, err)
	}
}

func TestAnOutputCannotSpoilTheOverlayOfItsReaders(t *testing.T) {
	me, _ := nodetest.Pool(t, "a")
	job := nodetest.Job(t, `
steps:
  - out: [big]
    run: |
      seq 300000 > big
      python3 -c 'import os; os.setxattr("big", "user.overlay.metacopy", b""); os.setxattr("big", "user.overlay.redirect", b"/x")' || true
  - {in: [big], run: "wc -l < big"}
`)
	if _, printed, err := nodetest.Run(t, me, job, jobs.Options{}); err != nil || printed != "300000\n" {
		t.Errorf("it printed %q: %v", printed, err)
	}
}
