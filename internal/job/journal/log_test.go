package journal

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	bolt "go.etcd.io/bbolt"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

func logOf(t *testing.T, j *Journal, n int) *Log {
	t.Helper()
	log, err := j.Log(idOf(n))
	must(t, err)
	return log
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func withStderr(size int) Record {
	body := wire.Marshal(task.Receipt{Stderr: []byte(strings.Repeat("x", size))})
	return Record{Receipts: []wire.Signed[task.Receipt]{{Body: body, Signer: submitter}}}
}

func TestAPageIsBoundedInRecordsAndInBytes(t *testing.T) {
	j := newRig(t).open()
	defer j.Close()
	for n, c := range []struct{ size, count, firstPage int }{{1, 600, PageRows}, {task.MaxStderr, 200, pageBytes / task.MaxStderr}} {
		log := logOf(t, j, n)
		for i := range c.count {
			record := withStderr(c.size)
			record.Attempts = i + 1
			log.Append(record)
		}
		page, err := log.Read(0)
		must(t, err)
		same(t, "records on the first page", len(page), c.firstPage)
		next := 8
		must(t, log.Scan(7, func(number uint64, record Record) {
			same(t, "the next record", []int{int(number), record.Attempts}, []int{next, next})
			next++
		}))
		same(t, "the last record", next-1, c.count)
	}
}

func TestARecordCanBeHadBeforeAndAfterItIsOnDisk(t *testing.T) {
	r := newRig(t)
	j := r.open()
	log := logOf(t, j, 1)
	for i := range 3000 {
		number := log.Append(Record{Attempts: i + 1})
		found, err := log.Get(number, number/2+1)
		must(t, err)
		same(t, "attempts", []int{found[number].Attempts, found[number/2+1].Attempts}, []int{i + 1, (i+1)/2 + 1})
		if i%700 == 0 {
			must(t, j.Flush())
		}
	}
	must(t, j.Close())
	j = r.open()
	defer j.Close()
	same(t, "the number after a restart", logOf(t, j, 1).Append(Record{}), 3001)
}

func TestAReusedRecordIsReadFromTheEarlierJob(t *testing.T) {
	j := newRig(t).open()
	defer j.Close()
	number := logOf(t, j, 1).Append(withStderr(task.MaxStderr))
	must(t, j.Flush())
	log := logOf(t, j, 2)
	log.Append(Record{Holders: []peer.ID{submitter}, Reuses: Ref{idOf(1), number}})
	if log.Added() > 200 {
		t.Errorf("referring to a record took %d bytes", log.Added())
	}
	page, err := log.Read(0)
	must(t, err)
	same(t, "the record", fmt.Sprint(len(page[0].Receipt().Stderr), page[0].Cached, page[0].Holders), fmt.Sprint(task.MaxStderr, true, []peer.ID{submitter}))

	j.Delete(idOf(1))
	page, err = log.Read(0)
	must(t, err)
	same(t, "receipts once that job is gone", len(page[0].Receipts), 0)
}

func TestAListIsReplacedWhole(t *testing.T) {
	j := newRig(t).open()
	defer j.Close()
	list := logOf(t, j, 1).Intermediates()
	for _, count := range []int{3*PageRows + 1, PageRows, 0} {
		must(t, list.Write(count, func(i int) string { return fmt.Sprint(count, i) }))
		seen := 0
		must(t, list.Scan(func(page []string) error {
			same(t, "the start of a page", page[0], fmt.Sprint(count, seen))
			seen += len(page)
			return nil
		}))
		same(t, "rows", seen, count)
	}
}

// firstFormatOutcome has every kind of task that the first release stored.
func firstFormatOutcome() *Outcome {
	o := &Outcome{State: jobs.Failed, Steps: []jobs.StepProgress{{Name: "s"}}, Intermediates: []string{"mid"}, Unforeseen: []string{"r7"}}
	for i := range PageRows + 10 {
		t := Task{Number: i + 1, Report: jobs.TaskReport{Step: "s", Item: fmt.Sprint(i), Number: i + 1, State: jobs.Skipped}}
		if i%4 > 0 {
			report := &t.Report
			report.State, report.Peer, report.Attempts, report.Cached = jobs.Done, "a", i%4, i%8 == 1
			report.Started, report.Seconds, report.Stderr, report.StdoutBytes = time.Unix(int64(i), 0).UTC(), float64(i)/8, fmt.Sprint("warning ", i), 2
		}
		switch i % 4 {
		case 1:
			t.Stdout = task.File{Entry: blocks.Entry{CID: blocks.Sum([]byte("ok")), Size: 2}, Data: []byte("ok")}
		case 3:
			t.Report.State, t.Report.Exit, t.Report.Error = jobs.Failed, 9, "exit status 9"
		}
		o.Tasks = append(o.Tasks, t)
		o.Results = append(o.Results, task.File{Entry: blocks.Entry{Path: fmt.Sprint("r", i), CID: someCID}})
	}
	return o
}

func checkMigrated(t *testing.T, j *Journal, n int) {
	t.Helper()
	old, log := firstFormatOutcome(), logOf(t, j, n)
	outcome, err := j.Outcome(idOf(n))
	must(t, err)
	same(t, "tasks in the outcome, and in its totals", []int{len(outcome.Tasks), outcome.Totals.Tasks}, []int{0, len(old.Tasks)})
	var tasks []Task
	must(t, log.Rows().Scan(func(rows []Row) error {
		page, err := log.Join(rows, []string{"s"})
		tasks = append(tasks, page...)
		return err
	}))
	same(t, "tasks", len(tasks), len(old.Tasks))
	for i, got := range tasks {
		want := old.Tasks[i]
		want.Report.StderrBytes = int64(len(want.Report.Stderr))
		same(t, "a task", got, want)
	}
	var results []task.File
	must(t, log.Results().Scan(func(page []Result) error {
		for _, result := range page {
			same(t, "is unforeseen", result.Unforeseen, result.File.Entry.Path == "r7")
			results = append(results, result.File)
		}
		return nil
	}))
	same(t, "results", results, old.Results)
	intermediates, err := log.Intermediates().Page(0)
	must(t, err)
	same(t, "intermediates", intermediates, old.Intermediates)
}

func TestTheFirstFormatIsMigratedEvenIfThatWasInterrupted(t *testing.T) {
	r := newRig(t)
	store := func(j *Journal, n int, meta func(*bolt.Bucket) error) {
		j.SetHeader(headerOf(n))
		j.SetOutcome(idOf(n), firstFormatOutcome())
		j.write(func(tx *bolt.Tx) error { return meta(tx.Bucket(metaBucket)) })
		must(t, j.Close())
	}
	store(r.open(), 1, func(meta *bolt.Bucket) error { return meta.Put(versionKey, wire.Marshal(1)) })
	j := r.open()
	same(t, "migrated", j.Migrated, []string{idOf(1)})
	checkMigrated(t, j, 1)

	// As a crash leaves it: one job is done, and the next has only some of its rows.
	log := logOf(t, j, 2)
	must(t, log.Rows().Write(3, func(i int) Row { return log.rowOf(firstFormatOutcome().Tasks[i]) }))
	store(j, 2, func(meta *bolt.Bucket) error { return meta.Put(migratingKey, []byte{1}) })
	j = r.open()
	same(t, "migrated", j.Migrated, []string{idOf(2)})
	checkMigrated(t, j, 1)
	checkMigrated(t, j, 2)
	must(t, j.Close())

	j = r.open()
	defer j.Close()
	same(t, "migrated again, or set aside", slices.Concat(j.Migrated, r.aside()), nil)
}
