//go:build !linux

package runner

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	gopsutil "github.com/shirou/gopsutil/v4/process"
)

const hasSandbox = false

// drainPatience is how long to wait for a process that has left the task's group to close its output.
const drainPatience = time.Second

func executable() (string, error) { return os.Executable() }

type launcher struct{ keepPriority bool }

func newLauncher(setup setup) (*launcher, error) {
	return &launcher{keepPriority: setup.KeepPriority}, nil
}

func (*launcher) bind([]Bind) error             { return nil }
func (*launcher) clearTemp(slot *os.Root) error { return empty(slot, tempDir, nil) }

// process is a task's first process, and the group of those that descend from it.
type process struct {
	group
	command *exec.Cmd
	pipes   []*os.File
	copying sync.WaitGroup
}

func (l *launcher) start(what launch) (*process, error) {
	p := &process{command: &exec.Cmd{Path: what.path, Args: what.argv, Env: what.env, Dir: what.dir}}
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
				if what.output.add(buffer[:n], i == 1); err != nil {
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
	return p, p.startIn(p.command, l.keepPriority)
}

// wait returns when the first process has ended, and the others have been killed.
func (p *process) wait() (exit, error) {
	err := p.command.Wait()
	p.sweep()
	timer := time.AfterFunc(drainPatience, func() {
		for _, pipe := range p.pipes {
			_ = pipe.Close()
		}
	})
	defer timer.Stop()
	p.copying.Wait()
	if _, failed := errors.AsType[*exec.ExitError](err); err != nil && !failed {
		return exit{}, err
	}
	return p.exit(p.command.ProcessState), nil
}

func (p *process) usage(int64) (used usage) {
	for _, pid := range p.members() {
		member := gopsutil.Process{Pid: pid}
		if memory, err := member.MemoryInfo(); err == nil {
			used.memory += int64(memory.RSS)
		}
		used.threads++
	}
	return used
}

func (*process) unlinkedBytes() int64 { return 0 }
