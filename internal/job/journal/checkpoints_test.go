package journal

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

func savedAt(key byte, worked time.Duration) Saved {
	state := task.Checkpoint{Task: task.Key{key}, Worked: worked, Files: []task.File{{Data: make([]byte, 4000)}}}
	return Saved{Task: state.Task, Kept: []Checkpoint{{State: state}}}
}

func openSaved(t *testing.T, path string) (*Journal, *Log) {
	t.Helper()
	j, err := Open(path, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	log, err := j.Log("job")
	if err != nil {
		t.Fatal(err)
	}
	return j, log
}

func TestCheckpointsDoNotGrowTheJournal(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	j, log := openSaved(t, path)
	for worked := range time.Duration(1000) {
		log.Save(savedAt(1, worked))
	}
	if size, err := log.Stored(); err != nil || size > 32<<10 || log.Added() > 8<<10 {
		t.Errorf("one task takes %d bytes, and is counted as %d: %v", size, log.Added(), err)
	}
	if err := j.Close(); err != nil {
		t.Fatal(err)
	}
	j, log = openSaved(t, path)
	defer j.Close()
	if row := log.Saved(task.Key{1}); row.Version != 1000 || row.Kept[0].State.Worked != 999 {
		t.Errorf("after a restart the row has version %d", row.Version)
	}
}

func TestHoldersComeToTheSameCheckpoints(t *testing.T) {
	j, leader := openSaved(t, filepath.Join(t.TempDir(), "journal"))
	defer j.Close()
	follower, err := j.Log("other")
	if err != nil {
		t.Fatal(err)
	}
	var cursor uint64
	follow := func() (rows, pages int) {
		for more := true; more; pages++ {
			var page []Saved
			page, cursor, more = leader.SavedSince(cursor)
			for _, row := range page {
				follower.MergeSaved(row)
			}
			rows += len(page)
		}
		return rows, pages
	}
	for key := range byte(200) {
		row := savedAt(key, 1)
		row.Kept = append(row.Kept, row.Kept[0])
		leader.Save(row)
	}
	if rows, pages := follow(); rows != 200 || pages < 2 {
		t.Errorf("%d rows came in %d pages", rows, pages)
	}
	stale := follower.Saved(task.Key{7})
	leader.Save(Saved{Task: task.Key{7}})
	if rows, _ := follow(); rows != 1 {
		t.Errorf("%d rows came for one change", rows)
	}
	if follower.MergeSaved(stale); len(follower.Saved(task.Key{7}).Kept) > 0 {
		t.Error("a third holder's stale row brought checkpoints back")
	}
}
