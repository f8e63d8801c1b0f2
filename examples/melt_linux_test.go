package examples_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/testing/desktest"
	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/testing/testbin"
	"github.com/moyai-net/moyai/jobs"
)

// machines runs commands on loopback, each with the home of the machine that it names.
type machines struct {
	t          *testing.T
	dir, homes string
}

func (m machines) command(machine, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(m.t.Context(), testbin.Path(m.t, program), args...)
	cmd.Dir, cmd.Stderr = m.dir, m.t.Output()
	cmd.Env = append(desktest.Nowhere(), "PATH=/usr/bin:/bin", "MOYAI_HOME="+filepath.Join(m.homes, machine), "MOYAI_NAME="+machine,
		"MOYAI_LISTEN=/ip4/127.0.0.1/tcp/0", "MOYAI_WHEN=always", "MOYAI_KEEP_PRIORITY=1")
	return cmd
}

// start returns a channel that is closed when the command has ended.
func (m machines) start(cmd *exec.Cmd) <-chan struct{} {
	if err := cmd.Start(); err != nil {
		m.t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState tells how
		close(ended)
	}()
	m.t.Cleanup(func() { <-ended })
	return ended
}

// lastTask returns the one task of the last job, if that has begun.
func (m machines) lastTask() jobs.TaskReport {
	var report jobs.Report
	status := m.command("me", "submit", "status", "last", "--json")
	status.Stderr = nil
	if text, _ := status.Output(); json.Unmarshal(text, &report) != nil || len(report.Tasks) == 0 {
		return jobs.TaskReport{}
	}
	return report.Tasks[0]
}

func TestLAMMPSOutlivesThreeMachines(t *testing.T) {
	const steps, heat, atoms = "15000", "3", "results/atoms-3.txt"
	if _, err := exec.LookPath("lmp"); err != nil || os.Geteuid() != 0 {
		skip.OutsideCI(t, "this needs Debian's lammps, and root")
	}
	t.Parallel()
	m, byHand := machines{t, t.TempDir(), t.TempDir()}, t.TempDir()
	job := regexp.MustCompile(`each: .*`).ReplaceAllString(read("melt/job.yaml"), "each: ["+heat+"]") + "    checkpoint_every: 200ms\n"
	if err := errors.Join(os.WriteFile(filepath.Join(m.dir, "job.yaml"), []byte(job), 0o644),
		os.WriteFile(filepath.Join(m.dir, "melt.in"), []byte(read("melt/melt.in")), 0o644)); err != nil {
		t.Fatal(err)
	}
	// MPI listens on every interface, so the unbroken run gets a network of its own, as tasks do.
	unbroken := exec.CommandContext(t.Context(), "unshare", "--net", "sh", "-ec", `ip link set lo up; exec "$@"`, "sh",
		"lmp", "-in", filepath.Join(m.dir, "melt.in"), "-var", "heat", heat, "-var", "steps", steps, "-var", "atoms", "atoms.txt")
	unbroken.Dir = byHand
	unbrokenEnded := m.start(unbroken)

	m.start(m.command("me", "peer", "run", "--slots", "0"))
	must(m.command("me", "peer", "status").Output())
	workers := map[string]*exec.Cmd{}
	for _, name := range []string{"a", "b", "c", "d"} {
		token := must(m.command("me", "peer", "invite").Output())
		must(m.command(name, "peer", "join", strings.TrimSpace(string(token))).Output())
		workers[name] = m.command(name, "peer", "run", "--slots", "1")
		m.start(workers[name])
	}

	var stdout bytes.Buffer
	submit := m.command("me", "submit", "run", "job.yaml", "--set", "steps="+steps)
	submit.Stdout = &stdout
	ended := m.start(submit)
	for saved := 0.0; len(workers) > 1; {
		select {
		case <-ended:
			t.Fatalf("the job ended with %d machines left", len(workers))
		case <-time.After(50 * time.Millisecond):
		}
		// A machine is killed once it has saved some work of its own.
		if task := m.lastTask(); workers[task.Peer] != nil && task.CheckpointSeconds > max(saved, task.ResumedSeconds) {
			if err := workers[task.Peer].Process.Kill(); err != nil {
				t.Fatal(err)
			}
			delete(workers, task.Peer)
			saved = task.CheckpointSeconds
		}
	}
	<-ended
	<-unbrokenEnded
	if !submit.ProcessState.Success() || !unbroken.ProcessState.Success() {
		t.Fatalf("submit ended with %v, and the unbroken run with %v", submit.ProcessState, unbroken.ProcessState)
	}

	if got, want := read(m.dir, atoms), read(byHand, "atoms.txt"); got != want || strings.Count(want, "\n") < 864 {
		t.Errorf("the atoms are\n%.500s\nand after an unbroken run\n%.500s", got, want)
	}
	var starts []int
	for _, line := range regexp.MustCompile(`starting at step (\d+)`).FindAllStringSubmatch(stdout.String(), -1) {
		starts = append(starts, must(strconv.Atoi(line[1])))
	}
	if t.Log("LAMMPS started at the steps", starts); len(starts) != 4 || starts[0] != 0 || starts[1] == 0 || !slices.IsSorted(starts) {
		t.Errorf("want one start from 0, and three from restart files; it printed\n%s", &stdout)
	}
	if task := m.lastTask(); workers[task.Peer] == nil || task.ResumedSeconds == 0 {
		t.Errorf("want a resumed run on the last machine, and the report has %+v", task)
	}
}
