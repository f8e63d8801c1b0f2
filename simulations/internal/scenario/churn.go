package scenario

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

// Forever ends a session that does not end.
const Forever = time.Duration(math.MaxInt64)

// Session is a time when a peer is on, counted from the job's start.
type Session struct {
	From, To time.Duration
	// Crash ends it without a word. Otherwise the peer hands over what only it holds.
	Crash bool
}

// Sessions returns a peer's next session, if it has one. They may never run out.
type Sessions func() (Session, bool)

// churn gives the sessions of one peer of a group.
type churn func(peer int, random *rand.Rand) Sessions

func alwaysOn(int, *rand.Rand) Sessions { return listed([]Session{{To: Forever}}) }

func listed(sessions []Session) Sessions {
	return func() (s Session, ok bool) {
		if ok = len(sessions) > 0; ok {
			s, sessions = sessions[0], sessions[1:]
		}
		return s, ok
	}
}

func fromLists(lists [][]Session) churn {
	return func(peer int, _ *rand.Rand) Sessions { return listed(lists[peer]) }
}

// fromStart cuts off what lies before the job's start.
func fromStart(next func() Session) Sessions {
	return func() (Session, bool) {
		for {
			if s := next(); s.To > 0 {
				s.From = max(s.From, 0)
				return s, true
			}
		}
	}
}

// alternating starts well before the job, which then meets a pool in its steady state.
func alternating(stay, away Distribution, crashes float64) churn {
	return func(_ int, random *rand.Rand) Sessions {
		now := -time.Duration((10 + random.Float64()) * float64(stay.mean+away.mean))
		return fromStart(func() Session {
			from := now + away.draw(random)
			now = from + stay.draw(random)
			return Session{From: from, To: now, Crash: random.Float64() < crashes}
		})
	}
}

const week = 7 * 24 * time.Hour

// sunday begins a week.
var sunday = time.Date(2000, 1, 2, 0, 0, 0, 0, time.UTC)

// weekly repeats the hours every week, with each arrival and departure up to jitter early or late.
func weekly(within func(time.Time) bool, starts, jitter time.Duration, crashes float64) churn {
	var spans []Session
	on := func(t time.Duration) bool { return within(sunday.Add(t)) }
	for t := time.Duration(0); t < week; t += time.Minute {
		if on(t) && !on(t-time.Minute) {
			span := Session{From: t, To: t}
			for on(span.To) {
				span.To += time.Minute
			}
			spans = append(spans, span)
		}
	}
	if len(spans) == 0 {
		return alwaysOn
	}
	return func(_ int, random *rand.Rand) Sessions {
		count, last := 0, -Forever
		return fromStart(func() Session {
			span, base := spans[count%len(spans)], time.Duration(count/len(spans)-1)*week-starts
			count++
			from := max(base+span.From+time.Duration((2*random.Float64()-1)*float64(jitter)), last+time.Second)
			last = max(base+span.To+time.Duration((2*random.Float64()-1)*float64(jitter)), from+time.Second)
			return Session{From: from, To: last, Crash: random.Float64() < crashes}
		})
	}
}

// timeOfWeek reads "mon 09:00", and returns the time since Sunday began.
func (r *reader) timeOfWeek(n *yamlfile.Node, key string) time.Duration {
	day, clock, _ := strings.Cut(strings.ToLower(r.Text(n, key)), " ")
	at, err := time.Parse("15:04", cmp.Or(strings.TrimSpace(clock), "0:00"))
	for weekday := range time.Weekday(7) {
		if err == nil && len(day) >= 2 && strings.HasPrefix(strings.ToLower(weekday.String()), day) {
			return time.Duration((int(weekday)*24+at.Hour())*60+at.Minute()) * time.Minute
		}
	}
	r.refuse(n, key, `write a day and a time, like "mon 09:00"`)
	return 0
}

// timeline reads who joins, leaves and crashes when. Those that have been off,
// or on, the longest go first, so a peer that was never on joins before one returns.
func (l *loader) timeline(n *yamlfile.Node, count int) churn {
	lists := make([][]Session, count)
	var on, off []int
	for peer := range count {
		off = append(off, peer)
	}
	var now time.Duration
	for _, entry := range l.list(n, "timeline") {
		m := l.mapping(entry, "an entry of the timeline", "at", "leave", "crash", "join")
		at := l.duration(m.need("at"), "at", 0)
		if at < now {
			l.Fail(m.get("at").At, fmt.Sprintf("%v comes before the %v of the entry above", at, now), "put the timeline in order")
		}
		if len(m.values) < 2 {
			l.Fail(entry.At, "nothing happens in this entry", "add join, leave or crash")
		}
		now = at
		for _, key := range []string{"leave", "crash"} {
			gone := l.some(m, key, count, len(on), "on")
			for _, peer := range on[:gone] {
				last := &lists[peer][len(lists[peer])-1]
				last.To, last.Crash = at, key == "crash"
			}
			on, off = on[gone:], append(off, on[:gone]...)
		}
		joined := l.some(m, "join", count, len(off), "off")
		if l.sessions += joined; l.sessions > maxSessions {
			l.Fail(entry.At, "peers join more often than the limit of "+humanize.Comma(maxSessions), "describe them with sessions")
		}
		for _, peer := range off[:joined] {
			lists[peer] = append(lists[peer], Session{From: at, To: Forever})
		}
		on, off = append(on, off[:joined]...), off[joined:]
	}
	for peer := range lists {
		lists[peer] = slices.DeleteFunc(lists[peer], func(s Session) bool { return s.From == s.To })
	}
	return fromLists(lists)
}

// some reads a number of peers: all that can, a share of the group, or a count.
func (r *reader) some(m mapping, key string, group, can int, state string) int {
	if !m.has(key) {
		return 0
	}
	n, count := m.get(key), can
	switch text := r.Text(n, key); {
	case strings.EqualFold(text, "all"):
	case strings.HasSuffix(text, "%"):
		count = int(math.Round(r.share(n, key) * float64(group)))
	default:
		count = r.count(n, key, 0, maxPeers)
	}
	if count > can {
		r.Fail(n.At, fmt.Sprintf("%d peers cannot %s, since only %d are %s at that time", count, key, can, state),
			"a group with a timeline is off until an entry joins it, and its count bounds how many are on")
		return 0
	}
	return count
}
