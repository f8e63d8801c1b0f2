package web

import (
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

// Of a task's stdout the page has the last shownStdout bytes, and it does not read through more than longestStdout for them.
const shownStdout, longestStdout = 16 << 10, 256 << 20

// taskView has what costs too much to look up for every task.
type taskView struct {
	jobs.TaskReport
	Command string `json:"command,omitempty"`
	Stdout  string `json:"stdout,omitempty"`
	// Problem says why one of those is missing.
	Problem string `json:"problem,omitempty"`
}

func (s *Server) task(r *http.Request) (view taskView, err error) {
	ctx, held, job, args := r.Context(), s.call().Registry(), r.PathValue("job"), r.URL.Query()
	q := registry.Query{Step: args.Get("step"), Item: new(args.Get("item"))}
	if view.Number, err = strconv.Atoi(args.Get("number")); err != nil {
		return view, errors.New("give the task's number")
	}
	unread := held.Output(ctx, job, q, func(task jobs.TaskReport, stdout, _ io.Reader) error {
		if task.Number != view.Number {
			return nil
		}
		if view.TaskReport = task; task.StdoutBytes > longestStdout {
			return errors.New("its stdout is too long for the page; submit logs prints it")
		}
		var end tail
		_, err := io.Copy(&end, stdout)
		view.Stdout = string(end)
		return err
	})
	view.Command, err = held.Command(ctx, job, q.Step, *q.Item, view.Number)
	if err := errors.Join(unread, err); err != nil {
		view.Problem = err.Error()
	}
	return view, ctx.Err()
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(len(*t)-shownStdout, 0):]
	return len(data), nil
}
