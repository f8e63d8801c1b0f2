package web

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

// madeUp returns the report of a job whose peers each ran some tasks at once, without a break. One in 97 failed.
func madeUp(tasks, peers, slots int) *jobs.Report {
	random, began := rand.New(rand.NewPCG(1, 2)), time.Unix(1e9, 0)
	r := &jobs.Report{Summary: jobs.Summary{State: jobs.Failed, Submitted: began}, Steps: []jobs.StepProgress{{Name: "work", Failed: (tasks + 96) / 97}}}
	free := make([]time.Duration, peers*slots)
	for i := range tasks {
		slot, took := i%len(free), time.Duration(1+random.IntN(9))*time.Second
		task := jobs.TaskReport{Step: "work", Item: fmt.Sprint("item ", i), State: jobs.Done, Peer: fmt.Sprint("peer", slot%peers),
			Started: began.Add(free[slot]), Seconds: took.Seconds()}
		if free[slot] += took; i%97 == 0 {
			task.State, task.Stderr = jobs.Failed, "oh no"
		}
		r.Tasks = append(r.Tasks, task)
	}
	return r
}

func asRows(r *jobs.Report) (*registry.Status, Tasks) {
	return &registry.Status{Summary: r.Summary, Steps: r.Steps}, func(q registry.Query) iter.Seq2[jobs.TaskReport, error] {
		return func(yield func(jobs.TaskReport, error) bool) {
			for _, task := range r.Tasks {
				if (q.State == "" || q.State == task.State) && !yield(task, nil) {
					return
				}
			}
		}
	}
}

func TestTimelineCountsEveryTaskInFewBars(t *testing.T) {
	for _, c := range []struct{ tasks, peers, slots int }{{1, 1, 1}, {300, 3, 4}, {100_000, 5, 8}, {20_000, maxLanes, 40}} {
		status, rows := asRows(madeUp(c.tasks, c.peers, c.slots))
		view, err := viewOf(status, status.Submitted.Add(time.Hour), rows)
		nodetest.Must(t, err)
		line := view.Timeline
		var bars, tasks, failed int
		for _, l := range line.Lanes {
			if want := min(c.slots, maxRows); len(l.Rows) != want {
				t.Errorf("%v: %s has %d rows, want %d", c, l.Peer, len(l.Rows), want)
			}
			for _, row := range l.Rows {
				for _, b := range row {
					bars, tasks, failed = bars+1, tasks+b.Runs, failed+b.Unfinished["failed"]
					if b.Start < 0 || b.End <= b.Start || b.End > line.Seconds {
						t.Fatalf("%v: %+v does not lie within %v s", c, b, line.Seconds)
					}
				}
			}
		}
		if tasks != c.tasks || failed != (c.tasks+96)/97 || bars > maxBars || c.tasks <= maxBars && bars != tasks {
			t.Errorf("%v: %d bars hold %d tasks, of which %d failed", c, bars, tasks, failed)
		}
	}
}

func TestShortTasksThatWereHeardOfTogetherShareARow(t *testing.T) {
	if rows := stack(slices.Repeat([]bar{{Start: 1, End: 1.002}}, 12)); len(rows) != 1 {
		t.Errorf("they take %d rows", len(rows))
	}
}

func TestManyFailuresHideNeitherTheLastNorAStep(t *testing.T) {
	report := madeUp(20_000, 2, 2)
	report.Tasks[97*100].Started, report.Tasks[97*100].Item = report.Submitted.Add(1000*time.Hour), "fatal"
	report.Tasks = append(report.Tasks, jobs.TaskReport{Step: "other", State: jobs.Failed, Started: report.Submitted})
	status, rows := asRows(report)
	view, err := viewOf(status, time.Now(), rows)
	nodetest.Must(t, err)
	if shown := view.Failures; len(shown) != 2*shownFailures+1 || shown[0].Item != "fatal" || !slices.ContainsFunc(shown, func(t jobs.TaskReport) bool { return t.Step == "other" }) {
		t.Errorf("the page has %+v", shown)
	}
}

func TestNoCrowdHidesThePeerThatDiffers(t *testing.T) {
	holds := slices.Repeat([]jobs.Hold{{Reason: "waits for its inputs"}}, 2*shownHolds)
	peers := slices.Repeat([]jobs.PeerReason{{Peer: "idle", Reason: "has no slots"}}, 500)
	got := viewHolds(append(holds, jobs.Hold{Peers: append(peers, jobs.PeerReason{Peer: "worker", Reason: "is paused"})}))[0].Peers
	if len(got) != 2 || got[0].Names[0] != "worker" || got[1].Count != 500 || len(got[1].Names) != shownNames {
		t.Errorf("the first reason has the peers %+v", got)
	}
}

func TestADetachedJobTookOnlyAsLongAsItsTasks(t *testing.T) {
	status, rows := asRows(madeUp(1, 1, 1))
	status.Keepers, status.LastEnded = []string{"keeper"}, status.Submitted.Add(time.Minute)
	for _, status.Ended = range []time.Time{{}, status.Submitted.Add(time.Hour)} {
		if view, err := viewOf(status, time.Now(), rows); err != nil || view.Seconds != 60 {
			t.Errorf("it took %v s: %v", view.Seconds, err)
		}
	}
}

func TestReportOfAHugeJobIsSmall(t *testing.T) {
	page, err := Report(asRows(madeUp(100_000, 500, 2)))
	nodetest.Must(t, err)
	if len(page) > 200<<10 {
		t.Errorf("the report has %d bytes", len(page))
	}
}

func TestSlowAnswersTakeATenthOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := cache{answers: map[string]*answer{}}
		var made atomic.Int32
		var pages sync.WaitGroup
		for range 5 {
			pages.Go(func() {
				for began := time.Now(); time.Since(began) < 99*time.Second; time.Sleep(10 * time.Millisecond) {
					_, _ = c.get("job", 0, func() ([]byte, error) {
						made.Add(1)
						time.Sleep(time.Second)
						return nil, nil
					})
				}
			})
		}
		if pages.Wait(); made.Load() != 10 {
			t.Errorf("an answer that takes 1 s was made %d times in 99 s", made.Load())
		}

		_, _ = c.get("other", time.Hour, func() ([]byte, error) { return nil, errors.New("not now") })
		if _, err := c.get("other", time.Hour, func() ([]byte, error) { return nil, nil }); err != nil {
			t.Error("a failure was kept")
		}
	})
}

func BenchmarkReport(b *testing.B) {
	report := madeUp(100_000, 20, 8)
	for b.Loop() {
		page, err := Report(asRows(report))
		nodetest.Must(b, err)
		b.ReportMetric(float64(len(page)), "bytes")
	}
}
