package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/moyai-net/moyai/internal/cli/parallel"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/jobs"
)

const defaultBlock = 1 << 20

// block is a task's stdin, which waits in a file until the job has it.
type block struct {
	parallel.Task
	file string
	size int64
}

// cutter passes on each block of the input.
type cutter func(ctx context.Context, use func(io.Reader) error) error

// runBlocks runs a task for each block of stdin, or of some files.
func (r *eachRun) runBlocks(ctx context.Context, sources []source) error {
	cut, err := r.cutterOf(ctx, sources)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "moyai-blocks-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	read := func(ctx context.Context, use func(block) error) error {
		return cut(ctx, func(content io.Reader) (err error) {
			r.syntax.Total++
			b := block{Task: parallel.Task{Number: r.syntax.Total}, file: filepath.Join(dir, strconv.Itoa(r.syntax.Total))}
			if r.isDone(b.Task) {
				return nil
			}
			if !r.show {
				b.size, err = writeBlock(b.file, content)
			}
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			return use(b)
		})
	}
	// These need one job, and so all of the input first.
	if !r.options.Detach && !r.dryRun && !r.show && r.report == "" && !r.halt.percent && r.plan.Streams() && !r.isCheaperWhole() {
		return r.feed(ctx, read)
	}
	var tasks []parallel.Task
	var files []string
	if err := read(ctx, func(b block) error {
		if tasks, files = append(tasks, b.Task), append(files, b.file); len(tasks) > jobs.MaxTasks {
			return session.Usage("the input makes more than %s\n  give a larger --block", terminal.Count(jobs.MaxTasks, "block"))
		}
		return nil
	}); err != nil {
		return err
	}
	if r.syntax.Total == 0 {
		r.env.Warn("%s", r.lacksItems)
	}
	return r.runClosed(ctx, tasks, files)
}

// isCheaperWhole reports an input that ends, for a step whose other inputs are too large to read again for each addition to a job.
func (r *eachRun) isCheaperWhole() bool {
	const large = 16 << 20
	if info, err := os.Stdin.Stat(); r.pipe && (err != nil || !info.Mode().IsRegular()) {
		return false
	}
	return len(r.step.Software) > 0 || r.step.Image != "" || slices.ContainsFunc(r.step.In, func(in jobs.Input) bool {
		info, err := os.Stat(in.Path)
		return err != nil || info.IsDir() || info.Size() > large
	})
}

func writeBlock(name string, content io.Reader) (size int64, err error) {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		size, err = io.Copy(file, content)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return 0, fmt.Errorf("%w\n  the blocks that wait for their tasks need room in $TMPDIR", err)
	}
	return size, nil
}

func (r *eachRun) cutterOf(ctx context.Context, sources []source) (cutter, error) {
	records := r.records
	records.Header, records.Count, records.Size = r.header, max(r.most, 0), cmp.Or(records.Size, defaultBlock)
	if records.End = "\n"; r.recordStart != nil || r.recordEnd != nil {
		records.Start, records.End = *cmp.Or(r.recordStart, new("")), *cmp.Or(r.recordEnd, new(""))
	}
	if r.pipe {
		return func(ctx context.Context, use func(io.Reader) error) error {
			return records.Cut(session.Interruptible(ctx, os.Stdin), use)
		}, nil
	}
	var sizes []int64
	var total int64
	for _, from := range sources {
		info, err := os.Stat(from.file)
		if err != nil {
			return nil, session.Usage("--pipepart: %w", err)
		} else if !info.Mode().IsRegular() {
			return nil, session.Usage("--pipepart: %s is not a plain file\n  for a stream there is --pipe", from.file)
		}
		sizes, total = append(sizes, info.Size()), total+info.Size()
	}
	if r.blocksForEachSlot > 0 {
		slots, err := r.atOnce(ctx, true)
		if err != nil {
			return nil, err
		}
		records.Size = 1 + total/int64(slots)/int64(r.blocksForEachSlot)
	}
	return func(_ context.Context, use func(io.Reader) error) error {
		for i, from := range sources {
			file, err := os.Open(from.file)
			if err != nil {
				return session.Usage("--pipepart: %w", err)
			}
			if err := errors.Join(records.CutFile(file, sizes[i], use), file.Close()); err != nil {
				return err
			}
		}
		return nil
	}, nil
}
