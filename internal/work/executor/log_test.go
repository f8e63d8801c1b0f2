package executor

import (
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

func openTestLog(home string) *Executor {
	return &Executor{log: must(openLog(home, slog.New(slog.DiscardHandler)))}
}

func TestLogSaysWhatRanForWhom(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		began := time.Now().UTC()
		r.coordinate(standby, r.newAnnouncement(alice, "j", needOf(nap))).succeed(napFor(time.Minute, "x"))
		sleep(logDelay)
		entries := must(openTestLog(r.config.Home).Log(0))
		equal(t, "entries", len(entries), 1)
		entries[0].Since = entries[0].Since.UTC()
		equal(t, "entry", entries[0], LogEntry{
			Running: Running{Job: "j", JobName: "the j", Submitter: "alice", Step: "nap", Item: "x", Since: began},
			Command: "nap for=1m0s", Outcome: "done", Wall: time.Minute})
	})
}

func TestLogIsBoundedAndItsTotalIsNot(t *testing.T) {
	const count = 5000
	home := t.TempDir()
	e := openTestLog(home)
	for i := range count {
		e.log.add(LogEntry{Command: strings.Repeat("c", maxShown), Outcome: strconv.Itoa(i)}, time.Second)
	}
	e.log.flush()

	e = openTestLog(home)
	equal(t, "CPU time", e.log.cpuGiven(), count*time.Second)
	latest := must(e.Log(2))
	equal(t, "the latest", []string{latest[0].Outcome, latest[1].Outcome}, []string{"4998", "4999"})
	var size int64
	for _, file := range must(os.ReadDir(home)) {
		size += must(file.Info()).Size()
	}
	if size < maxLogSize || size > 2*(maxLogSize+2*logBatch) {
		t.Errorf("the log takes %d bytes", size)
	}
}

func TestLogOutlivesAWriteThatWasCutShort(t *testing.T) {
	home := t.TempDir()
	e, path := openTestLog(home), filepath.Join(home, logName)
	e.log.add(LogEntry{Outcome: "whole"}, 0)
	e.log.add(LogEntry{Outcome: "cut"}, 0)
	e.log.flush()
	if err := os.Truncate(path, must(os.Stat(path)).Size()-9); err != nil {
		t.Fatal(err)
	}
	e = openTestLog(home)
	e.log.add(LogEntry{Outcome: "later"}, 0)
	equal(t, "entries", must(e.Log(0)), []LogEntry{{Outcome: "whole"}, {Outcome: "later"}})
}

func TestLogOfALaterVersionIsLeftAlone(t *testing.T) {
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, logName), []byte(`{"version":2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := openLog(home, nil); err == nil || !strings.Contains(err.Error(), "newer Moyai") {
		t.Errorf("got %v", err)
	}
}
