package failover

import (
	"testing"
	"time"
)

var (
	willing  = Standing{Willing: true}
	leading  = Standing{Willing: true, Leading: true}
	full     = Standing{Full: true}
	finished = Standing{Finished: true, Ended: true}
	gaveUp   = Standing{Ended: true}
)

// holder is one of three that wants a detached job to go on. It acts as a driver does.
type holder struct{ *Machine }

func newHolder(rank int) holder {
	h := holder{New(rank, 3)}
	h.Set(Facts{Wanted: true, Detached: true})
	return h
}

// alone has the other holders not answer.
func (h holder) alone() {
	for rank := range h.others {
		if rank != h.rank {
			h.Missed(rank, h.Round())
		}
	}
}

func (h holder) hears(rank int, s Standing) {
	h.Finished = h.Finished || s.Finished
	h.Heard(rank, h.Round(), s)
}

func (h holder) leads() {
	h.alone()
	h.Started(Coordinate)
}

func (h holder) waits(d time.Duration) {
	h.Advance(h.now)
	h.Advance(h.now + d)
}

func (h holder) isCancelled() { h.Set(Facts{Wanted: true, Detached: true, Cancelled: true}) }

func (h holder) failsToCollect() {
	h.Started(Collect)
	h.Stopped(Incomplete)
}

func (h holder) restarts() {
	h.Stopped(Told)
	h.Started(Coordinate)
}

func TestDuty(t *testing.T) {
	for name, test := range map[string]struct {
		rank   int
		events func(holder)
		want   Duty
	}{
		"nothing starts before all have been asked": {0, func(h holder) { h.hears(1, willing) }, Standby},
		"the submitter comes first":                 {0, func(h holder) { h.hears(1, willing); h.hears(2, willing) }, Coordinate},
		"unless nothing wants the job there":        {0, func(h holder) { h.alone(); h.Wanted = false }, Standby},
		"a keeper takes over":                       {1, func(h holder) { h.alone(); h.hears(2, willing) }, Coordinate},
		"also from a submitter that only looks on":  {1, func(h holder) { h.alone(); h.hears(0, Standing{}) }, Coordinate},
		"and gives way to one that returns":         {1, func(h holder) { h.leads(); h.hears(0, willing) }, Standby},
		"the second keeper waits for the first":     {2, func(h holder) { h.alone(); h.hears(1, willing) }, Standby},
		"but not for one that is full":              {2, func(h holder) { h.alone(); h.hears(1, full) }, Coordinate},
		"nor for one that has given up":             {2, func(h holder) { h.alone(); h.hears(1, gaveUp) }, Coordinate},
		"a lower coordinator gets time to stop":     {0, func(h holder) { h.alone(); h.hears(1, leading) }, Standby},
		"but not for ever":                          {0, func(h holder) { h.alone(); h.hears(1, leading); h.waits(handoverWithin) }, Coordinate},

		"another's records restart the coordinator": {0, func(h holder) { h.leads(); h.Learned() }, Standby},
		"once the other has stopped":                {0, func(h holder) { h.leads(); h.hears(1, leading); h.Learned() }, Coordinate},
		"and not at each record":                    {0, func(h holder) { h.leads(); h.Learned(); h.restarts(); h.Learned() }, Coordinate},
		"but after a pause":                         {0, func(h holder) { h.leads(); h.Learned(); h.restarts(); h.Learned(); h.waits(restartEvery) }, Standby},

		"a full keeper stands back":   {1, func(h holder) { h.leads(); h.Stopped(NoRoom) }, Standby},
		"and tries again later":       {1, func(h holder) { h.leads(); h.Stopped(NoRoom); h.waits(fullFor) }, Coordinate},
		"unless another has the work": {1, func(h holder) { h.leads(); h.Stopped(NoRoom); h.hears(2, leading); h.waits(fullFor) }, Standby},

		"a finished job is collected": {0, func(h holder) { h.leads(); h.hears(1, finished) }, Collect},
		"by a keeper too":             {2, func(h holder) { h.alone(); h.hears(1, finished) }, Collect},
		"also on hearsay":             {0, func(h holder) { h.alone(); h.hears(2, Standing{Finished: true}) }, Collect},
		"a failed collection waits":   {0, func(h holder) { h.alone(); h.Finished = true; h.failsToCollect() }, Standby},
		"for a pause":                 {0, func(h holder) { h.alone(); h.Finished = true; h.failsToCollect(); h.waits(collectEvery) }, Collect},
		"that grows": {0, func(h holder) {
			h.alone()
			h.Finished = true
			h.failsToCollect()
			h.failsToCollect()
			h.waits(collectEvery)
		}, Standby},
		"or for a keeper with the results":    {0, func(h holder) { h.alone(); h.Finished = true; h.failsToCollect(); h.hears(1, finished) }, Collect},
		"one failure does not lose results":   {0, func(h holder) { h.hears(1, finished); h.Stranger(2, 1); h.failsToCollect() }, Standby},
		"two do, if all the line is there":    {0, func(h holder) { h.hears(1, finished); h.Stranger(2, 1); h.failsToCollect(); h.failsToCollect() }, Coordinate},
		"but not while one is away":           {0, func(h holder) { h.alone(); h.hears(1, finished); h.failsToCollect(); h.failsToCollect() }, Standby},
		"and only the submitter decides that": {2, func(h holder) { h.hears(0, Standing{}); h.hears(1, finished); h.failsToCollect(); h.failsToCollect() }, Standby},

		"a cancelled keeper waits for the last records": {1, func(h holder) { h.alone(); h.hears(2, leading); h.isCancelled() }, Standby},
		"also of one that may just have begun":          {2, func(h holder) { h.alone(); h.hears(1, willing); h.isCancelled() }, Standby},
		"until that has ended":                          {2, func(h holder) { h.alone(); h.hears(1, leading); h.isCancelled(); h.hears(1, gaveUp) }, Cancel},
		"or has had its time":                           {2, func(h holder) { h.alone(); h.hears(1, leading); h.isCancelled(); h.waits(lastRecordsWithin) }, Cancel},
		"a cancelled submitter does not wait":           {0, func(h holder) { h.alone(); h.hears(1, leading); h.isCancelled() }, Cancel},

		"a keeper that has ended stays":          {1, func(h holder) { h.alone(); h.Ended = true }, Standby},
		"the submitter does not":                 {0, func(h holder) { h.Ended = true }, Retire},
		"cancelling beats collecting":            {0, func(h holder) { h.alone(); h.hears(1, finished); h.Cancelled = true }, Cancel},
		"a closure ends a keeper's part":         {1, func(h holder) { h.leads(); h.Close() }, Retire},
		"so does a submitter that has ended":     {1, func(h holder) { h.leads(); h.hears(0, gaveUp) }, Retire},
		"and one that does not know the job":     {1, func(h holder) { h.leads(); h.Stranger(0, 1) }, Retire},
		"but not a keeper that does not know it": {2, func(h holder) { h.leads(); h.Stranger(1, 1) }, Coordinate},
		"a longer line keeps what is known":      {2, func(h holder) { h.leads(); h.hears(1, willing); h.Line(2, []int{0, 1, 2, -1}) }, Standby},
		"and its new member has yet to be tried": {1, func(h holder) { h.alone(); h.Line(1, []int{0, 1, 2, -1}) }, Standby},
	} {
		h := newHolder(test.rank)
		if test.events(h); h.Duty() != test.want {
			t.Errorf("%s: got %v, want %v", name, h.Duty(), test.want)
		}
	}
}

func TestStanding(t *testing.T) {
	for name, test := range map[string]struct {
		events func(holder)
		want   Standing
	}{
		"waiting":           {func(holder) {}, willing},
		"coordinating":      {holder.leads, leading},
		"looking on":        {func(h holder) { h.Wanted = false }, Standing{}},
		"closed":            {holder.Close, Standing{}},
		"full":              {holder.Full, full},
		"collecting":        {func(h holder) { h.hears(2, finished); h.Started(Collect) }, Standing{Finished: true}},
		"with results":      {func(h holder) { h.Finished, h.Ended = true, true }, finished},
		"having gone wrong": {func(h holder) { h.Ended = true }, gaveUp},
	} {
		h := newHolder(1)
		if test.events(h); h.Standing() != test.want {
			t.Errorf("%s: got %+v, want %+v", name, h.Standing(), test.want)
		}
	}
}

func TestAnExecutorIsAdmittedOnlyOnFreshAnswers(t *testing.T) {
	for name, test := range map[string]struct {
		events func(h holder, round Round)
		want   bool
	}{
		"none":             {func(holder, Round) {}, false},
		"one of two":       {func(h holder, round Round) { h.Missed(1, round) }, false},
		"to an old round":  {func(h holder, round Round) { h.Missed(1, round-1); h.Heard(2, round-1, willing) }, false},
		"both":             {func(h holder, round Round) { h.Missed(1, round); h.hears(2, willing) }, true},
		"to a later round": {func(h holder, _ Round) { h.Ask(); h.alone() }, true},
		"with new records": {func(h holder, _ Round) { h.alone(); h.hears(1, leading); h.Learned() }, false},
		"with the end":     {func(h holder, _ Round) { h.alone(); h.hears(1, finished) }, false},
	} {
		h := newHolder(0)
		h.leads()
		round := h.Ask()
		if test.events(h, round); h.Admits(round) != test.want {
			t.Errorf("%s: admitted: %v", name, !test.want)
		}
	}
}

func TestRecruit(t *testing.T) {
	for name, test := range map[string]struct {
		rank   int
		events func(holder)
		want   bool
	}{
		"two keepers are enough":      {0, func(h holder) { h.leads(); h.hears(1, willing); h.hears(2, willing) }, false},
		"a keeper counts itself":      {1, func(h holder) { h.leads(); h.hears(2, willing) }, false},
		"one is away":                 {0, func(h holder) { h.leads(); h.hears(1, willing) }, true},
		"one is full":                 {0, func(h holder) { h.leads(); h.hears(1, willing); h.hears(2, full) }, true},
		"one has given up":            {0, func(h holder) { h.leads(); h.hears(1, willing); h.hears(2, gaveUp) }, true},
		"the job is not detached":     {0, func(h holder) { h.leads(); h.Detached = false }, false},
		"it is up to the coordinator": {1, func(h holder) { h.alone(); h.hears(0, leading); h.Full() }, false},
		"unless all are full":         {1, func(h holder) { h.alone(); h.hears(2, full); h.Full() }, true},
	} {
		h := newHolder(test.rank)
		test.events(h)
		h.waits(replaceAfter - time.Second)
		early := h.Recruit()
		h.waits(time.Second)
		if due, again := h.Recruit(), h.Recruit(); early || due != test.want || again {
			t.Errorf("%s: recruits early: %v, when due: %v, twice: %v", name, early, due, again)
		}
	}
}
