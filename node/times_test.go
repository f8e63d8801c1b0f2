//go:build linux

package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

func modified(t *testing.T, job *jobs.Job, name string) time.Time {
	t.Helper()
	info, err := os.Stat(filepath.Join(job.Dir, name))
	nodetest.Must(t, err)
	return info.ModTime()
}

func setModified(t *testing.T, job *jobs.Job, name string, to time.Time) {
	t.Helper()
	nodetest.Must(t, os.Chtimes(filepath.Join(job.Dir, name), to, to))
}

func TestTimesReachTasksAndResults(t *testing.T) {
	me, _ := nodetest.Pool(t, "a")
	job := nodetest.Job(t, `
steps:
  - name: first
    in: [small, large, kit, stamp]
    out: [copy, unpacked, made, stamp]
    run: |
      stat -c '%n %Y' small large kit kit/sub kit/sub/7
      cp -a kit unpacked; cp -p small copy; touch -d @0 unpacked/epoch; touch -d @4000000000 unpacked/future
      touch -d @900 unpacked; touch -d @77 stamp; echo > made
  - name: second
    in: [unpacked/sub, made]
    out: [last]
    run: stat -c '%n %Y' unpacked/sub unpacked/sub/7; echo > last
`, "small", "s", "large", strings.Repeat("l", 2<<20), "stamp", "")
	for i := range 40 {
		name := fmt.Sprint("kit/sub/", i)
		nodetest.Write(t, filepath.Join(job.Dir, name), name)
		setModified(t, job, name, time.Unix(int64(1000+i), 0))
	}
	exact := time.Unix(100, 123456700)
	for name, to := range map[string]time.Time{"small": exact, "large": time.Unix(200, 0), "kit": time.Unix(300, 0), "kit/sub": time.Unix(400, 0)} {
		setModified(t, job, name, to)
	}
	check := func(options jobs.Options, cached int) {
		t.Helper()
		began := time.Now()
		report, printed, err := nodetest.Run(t, me, job, options)
		nodetest.Must(t, err)
		for _, task := range report.Tasks {
			if task.Cached {
				cached--
			}
		}
		printed = strings.Join(slices.Sorted(strings.Lines(printed)), "")
		if want := "kit 300\nkit/sub 400\nkit/sub/7 1007\nlarge 200\nsmall 100\nunpacked/sub 400\nunpacked/sub/7 1007\n"; printed != want || cached != 0 {
			t.Errorf("the tasks saw\n%swant\n%sand %d too few were cached", printed, want, cached)
		}
		for name, want := range map[string]time.Time{"copy": exact, "unpacked": time.Unix(900, 0), "unpacked/sub": time.Unix(400, 0), "stamp": time.Unix(77, 0),
			"unpacked/sub/39": time.Unix(1039, 0), "unpacked/epoch": time.Unix(0, 0), "unpacked/future": time.Unix(4e9, 0)} {
			if got := modified(t, job, name); !got.Equal(want) {
				t.Errorf("%s is dated %v, want %v", name, got, want)
			}
		}
		if made, last := modified(t, job, "made"), modified(t, job, "last"); made.Before(began) || last.Before(made) || last.After(time.Now()) {
			t.Errorf("a job that began at %v wrote at %v and then at %v", began, made, last)
		}
	}
	check(jobs.Options{KeepAll: true}, 0)
	// A time is in no key, and what is reused is still newer than its inputs.
	setModified(t, job, "large", time.Now())
	nodetest.Must(t, os.RemoveAll(filepath.Join(job.Dir, "unpacked")))
	check(jobs.Options{KeepAll: true, Resume: true}, 2)
}
