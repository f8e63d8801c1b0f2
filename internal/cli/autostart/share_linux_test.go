package autostart_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/testing/skip"
)

// BenchmarkOwnersShare keeps every slot busy with another peer's tasks, and measures what they take from the owner's busy loops.
func BenchmarkOwnersShare(b *testing.B) {
	const settle, measure = 3 * time.Second, 10 * time.Second
	const ownersLoops = `-f '^(/usr/bin/)?sh -c while.* owner'`
	l := logIn(b)
	if !l.has("cpu") {
		skip.OutsideCI(b, "the kernel gives version 2 of cgroups no cpu controller; run this under .ci/vm")
	}
	cores := runtime.NumCPU()
	l.install("")
	l.addSubmitter()
	l.run(fmt.Sprintf(`submit each --home other --detach 'exec sh -c "while :; do :; done" task {}' ::: $(seq %d)`, cores))
	const listTasks = `pgrep -d, -f '^sh -c while.* task'`
	l.until(listTasks, fmt.Sprintf(`^(\d+,){%d}\d+$`, cores-1))
	tasks := l.run(listTasks)

	for _, place := range []struct{ name, start, cgroup string }{
		{"app.slice", "systemd-run --user --slice app.slice", manager + "/app.slice/run-*"},
		{"session.slice", "systemd-run --user --slice session.slice", manager + "/session.slice/run-*"},
		{"login-session", "", "/sys/fs/cgroup/session-1.scope"},
	} {
		for _, loops := range []int{cores, 1} {
			b.Run(fmt.Sprintf("%s/%d-loops", place.name, loops), func(b *testing.B) {
				l := *l
				l.tb = b
				l.run(fmt.Sprintf(`for _ in $(seq %d); do %s sh -c 'while :; do :; done' owner &>/dev/null & done`, loops, place.start))
				defer l.run("kill $(pgrep " + ownersLoops + ")")
				l.until("pgrep -c "+ownersLoops, fmt.Sprintf("^%d$", loops))
				time.Sleep(settle)
				began, owner, taken := time.Now(), l.cpuTime(place.cgroup), l.cpuTime(tasksCgroup)
				time.Sleep(measure)
				percent := func(dir string, before time.Duration) float64 {
					return 100 * (l.cpuTime(dir) - before).Seconds() / time.Since(began).Seconds()
				}
				share := percent(tasksCgroup, taken)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(share, "tasks-%-of-a-core")
				b.ReportMetric(percent(place.cgroup, owner)/float64(loops), "each-loop-%-of-a-core")
				if loops == cores && share >= 2 {
					b.Errorf("the tasks took %.1f%% of a core while the owner wanted them all", share)
				}
			})
		}
	}
	// The submitter would have given up a peer whose heartbeats had stopped.
	l.run(listTasks, "^"+tasks+"$")
}

// cpuTime adds up that of the cgroups that match a pattern. It starts no process, which would count too.
func (l *login) cpuTime(pattern string) (total time.Duration) {
	files, err := filepath.Glob(l.cgroup + strings.TrimPrefix(pattern, "/sys/fs/cgroup") + "/cpu.stat")
	l.check(err)
	for _, file := range files {
		stat, err := os.ReadFile(file)
		l.check(err)
		microseconds, err := strconv.Atoi(strings.Fields(string(stat))[1])
		l.check(err)
		total += time.Duration(microseconds) * time.Microsecond
	}
	return total
}
