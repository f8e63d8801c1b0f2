//go:build !linux

package runner

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	gopsutil "github.com/shirou/gopsutil/v4/process"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// drainPatience is how long to wait for a process that has left the task's group to close its output.
const drainPatience = time.Second

func executable() (string, error) { return os.Executable() }

type launcher struct{ keepPriority bool }

func newLauncher(setup setup, _ sandbox.Backend) (*launcher, error) {
	return &launcher{keepPriority: setup.KeepPriority}, nil
}

// process is a task's first process, and the group of those that descend from it.
type process struct {
	group
	command *exec.Cmd
	pipes   []*os.File
	output  *output
	copying sync.WaitGroup
	killed  atomic.Bool
}

func (p *process) kill() {
	p.killed.Store(true)
	p.group.kill()
}

func (l *launcher) start(what launch) (*process, error) {
	p := &process{output: what.output, command: &exec.Cmd{Path: what.path, Args: what.argv, Env: what.env, Dir: what.dir}}
	for i, stream := range []*io.Writer{&p.command.Stdout, &p.command.Stderr} {
		reader, writer, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		defer writer.Close()
		*stream, p.pipes = writer, append(p.pipes, reader)
		p.copying.Go(func() {
			defer reader.Close()
			for buffer := make([]byte, 32<<10); ; {
				n, err := reader.Read(buffer)
				if what.output.add(buffer[:n], i == 1); err != nil || what.output.broken[i].Load() {
					return
				}
			}
		})
	}
	if what.stdin != nil {
		p.command.Stdin = what.stdin
	}
	if what.stdout != nil {
		p.command.Stdout = what.stdout
	}
	if len(what.pipes) > 0 {
		p.command.Stdout, p.command.Stderr, p.command.ExtraFiles = what.pipes[stdoutPipe], what.pipes[stderrPipe], what.pipes[callPipe:]
	}
	return p, p.startIn(p.command, l.keepPriority)
}

// wait returns when no process is left. If the first ends before the
// others, linger says whether they are left to the watchdog or killed.
func (p *process) wait(linger func(succeeded bool) bool) (exit, error) {
	err := p.command.Wait()
	if p.occupied() && linger(err == nil) {
		for pause := time.Millisecond; p.occupied() && !p.killed.Load(); pause = min(2*pause, watchPeriod) {
			time.Sleep(pause)
		}
	}
	p.sweep()
	p.drain()
	if _, failed := errors.AsType[*exec.ExitError](err); err != nil && !failed {
		return exit{}, err
	}
	return p.exit(p.command.ProcessState), nil
}

// drain reads the pipes to their end. Time that goes to a slow reader of the output is not held against them.
func (p *process) drain() {
	drained := make(chan struct{})
	go func() {
		p.copying.Wait()
		close(drained)
	}()
	for waited := false; ; {
		select {
		case <-drained:
			return
		case <-time.After(drainPatience):
		}
		_, idle := p.output.printed()
		if idle && !waited {
			for _, pipe := range p.pipes {
				_ = pipe.Close()
			}
		}
		waited = !idle
	}
}

func (p *process) usage(int64) (used usage) {
	for _, pid := range p.members() {
		member := gopsutil.Process{Pid: pid}
		if memory, err := member.MemoryInfo(); err == nil {
			used.memory += int64(memory.RSS)
			used.largest = max(used.largest, int64(memory.RSS))
		}
		used.threads++
	}
	return used
}

// leftovers gives what the system tells, which is nothing about open files.
func (p *process) leftovers() (all []leftover) {
	for _, pid := range p.members() {
		member, l := gopsutil.Process{Pid: pid}, leftover{pid: int(pid)}
		l.argv, _ = member.CmdlineSlice()
		if parent, err := member.Ppid(); err == nil {
			l.parent = int(parent)
		}
		if times, err := member.Times(); err == nil {
			l.cpu = time.Duration((times.User + times.System) * float64(time.Second))
		}
		if counters, err := member.IOCounters(); err == nil {
			l.transferred = int64(counters.ReadBytes + counters.WriteBytes)
		}
		states, _ := member.Status()
		l.runnable = slices.Contains(states, gopsutil.Running) || slices.Contains(states, gopsutil.Blocked)
		all = append(all, l)
	}
	return all
}

func (*process) unlinkedBytes() int64 { return 0 }
