package registry

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// All in this file needs the session's lock.

// errCallCancelled is a [jobs.ErrCancelled], in words that suit a call.
var errCallCancelled error = cancelledCall{}

type cancelledCall struct{}

func (cancelledCall) Error() string { return "the call was cancelled" }
func (cancelledCall) Unwrap() error { return jobs.ErrCancelled }

// value is what a client has put, or the result of a call.
type value struct {
	id uint64
	// uses counts its name, its call while that is open, a fetch, replies, and the calls that may have to read it from here.
	uses int
	// here says that file is inline, or in the store under pin.
	here bool
	file task.File
	pin  *blocks.Pin
	err  error
	// waiters are pending calls that have stepped aside until it changes.
	waiters []*value
	*call
}

type call struct {
	// args are held while it may have to run.
	args []*value
	// round is set from when it is added to one, until its result is no longer needed from there.
	round *round
	node  planner.ID
	// wanted says that the client waits for the result, and bringing that it has been sent for.
	wanted, bringing          bool
	started, cancelled, ended bool
	// shown is how much of the stdout and stderr of each run the client has had.
	shown map[runID][2]int64
}

func (s *Session) use(v *value) *value {
	if v.uses++; v.pin != nil {
		s.pinned[v] = struct{}{}
	}
	return v
}

func (s *Session) drop(v *value) {
	if v.uses--; v.uses > 0 {
		return
	}
	if v.call != nil {
		s.detach(v)
	}
	if v.pin != nil {
		v.pin.Release()
		delete(s.pinned, v)
	}
}

// detach lets go of all that it would take to read a call's result from its peer, or to make it again.
func (s *Session) detach(v *value) {
	if in := v.round; in != nil {
		if v.round = nil; v.bringing || v.err == nil && !v.file.Inline() {
			in.coordinator.LetGo(v.node)
		}
		delete(in.calls, v.node)
		s.reviewRound(in)
	}
	args := v.args
	v.args = nil
	for _, arg := range args {
		s.drop(arg)
	}
}

func (s *Session) wake(v *value) { s.pending, v.waiters = append(s.pending, v.waiters...), nil }

// finish notes that a call has had its last reply, but for one that the client asks for.
func (s *Session) finish(v *value) {
	if !v.ended {
		if v.ended, v.shown = true, nil; v.round != nil {
			v.round.open--
		}
		s.drop(v)
	}
}

// fail may also come after a call has ended, if its result is lost and cannot be made again.
func (s *Session) fail(v *value, err error) {
	if v.err = err; !v.ended || v.wanted {
		s.reply(Reply{ID: v.id, Err: err})
	}
	s.wake(v)
	s.use(v)
	defer s.drop(v)
	if s.finish(v); v.bringing {
		s.drop(v)
	}
	s.detach(v)
}

func (s *Session) bring(v *value) {
	if !v.bringing {
		v.bringing, v.pin = true, s.r.Store.NewPin()
		v.round.coordinator.Bring(s.use(v).node, v.pin)
	}
}

// arrive notes that a call's result is here.
func (s *Session) arrive(v *value) {
	s.wake(v)
	if v.here = true; v.wanted || !v.ended && v.file.Inline() {
		s.sendResult(v)
	}
	if v.bringing {
		s.drop(v)
	}
}

func (s *Session) sendResult(v *value) {
	v.wanted = false
	s.reply(Reply{ID: v.id, Result: &v.file, held: s.use(v)})
}

// addPending adds calls to the current round, for as long as that has room or may give way to another.
func (s *Session) addPending() {
	for len(s.pending) > 0 && s.ctx.Err() == nil {
		in := s.current
		if in.weight >= roundWeight {
			if in.open > fewOpen {
				return
			} else if err := s.beginRound(); err != nil {
				s.end(err)
			}
			continue
		}
		var requests []planner.Request
		var wanted []*value
		for len(s.pending) > 0 && in.weight < roundWeight {
			v := s.pending[0]
			if s.pending[0], s.pending = nil, s.pending[1:]; v.ended || !s.isReady(v) {
				continue
			}
			if requests = append(requests, s.place(v)); v.wanted {
				wanted = append(wanted, v)
			}
		}
		if len(requests) > 0 {
			in.coordinator.Add(planner.Addition{Requests: requests}, func([]planner.Node, error) {})
		}
		for _, v := range wanted {
			s.bring(v)
		}
		// Only now, since the round must know a call before it can be told to let go of what that reads.
		for _, arg := range in.read {
			s.drop(arg)
		}
		in.read = nil
	}
}

// isReady reports whether all of a call's values are here or in the current round. If not, it has the call wait or fail.
func (s *Session) isReady(v *value) bool {
	var awaited *value
	for _, arg := range v.args {
		switch {
		case arg.err != nil:
			s.fail(v, dependencyOn(arg))
			return false
		case arg.here || arg.round == s.current:
		default:
			if awaited = arg; arg.round != nil {
				s.bring(arg)
			}
		}
	}
	if awaited != nil {
		awaited.waiters = append(awaited.waiters, v)
	}
	return awaited == nil
}

func dependencyOn(arg *value) error {
	if arg.call == nil {
		return fmt.Errorf("%w: %v", ErrDependency, arg.err) //nolint:errorlint // its code is that of a dependency
	}
	return fmt.Errorf("%w: call %d has failed or was cancelled", ErrDependency, arg.id)
}

// place makes a call the next of the current round.
func (s *Session) place(v *value) planner.Request {
	in := s.current
	request := planner.Request{Name: strconv.FormatUint(v.id, 10), Values: make([]planner.Value, 0, len(v.args))}
	in.weight += callWeight
	v.args = slices.DeleteFunc(v.args, func(arg *value) bool {
		in.weight += valueWeight
		if arg.call != nil && arg.round == in {
			request.Values, in.read = append(request.Values, planner.Value{By: arg.node}), append(in.read, arg)
			return true
		}
		request.Values = append(request.Values, planner.Value{File: arg.file, By: planner.Submitter})
		return false
	})
	v.round, v.node, in.calls[in.added] = in, in.added, v
	in.added++
	in.open++
	s.wake(v)
	return request
}
