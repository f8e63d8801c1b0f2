package fairshare

import (
	"slices"
	"time"
)

const (
	// answerWithin is how long a slot is kept for a task that has not come, and
	// fetchWithin how long, in all, for one that is fetching its inputs.
	answerWithin, fetchWithin = 2 * time.Second, 10 * time.Second
	// Among equal jobs, tasks that are here go first, since to move one costs round trips.
	// A wish for a turn counts as having arrived one to two times handicap later than it did.
	handicap = 15 * time.Second
)

// Want says whether a line's job has tasks that wait elsewhere. Saying no turns down its invitations.
func (q *Queue[T, L]) Want(line *Line[T, L], wants bool, now time.Duration) {
	if wants && !line.wants {
		// A linear congruential step. Without it all peers would invite the same job.
		q.salt = q.salt*6364136223846793005 + 1442695040888963407
		line.wantsFrom = now + handicap + time.Duration(q.salt>>16)%handicap
	}
	for !wants && line.wants {
		i := slices.IndexFunc(q.holding, line.isInvitation)
		if i < 0 {
			break
		}
		q.Remove(q.holding[i], now)
	}
	line.wants, line.muted = wants, false
	q.review(line, now)
}

// Wants returns what [Queue.Want] last said.
func (l *Line[T, L]) Wants() bool { return l.wants }

func (l *Line[T, L]) isInvitation(t *Task[T, L]) bool { return t.line == l && t.stage == invitation }

// Expire frees what has been kept too long for invited tasks. Call it about once a second.
func (q *Queue[T, L]) Expire(now time.Duration) {
	for i := len(q.holding) - 1; i >= 0; i-- {
		switch t := q.holding[i]; {
		case t.stage == invitation && now-t.since >= answerWithin:
			t.line.muted = true
			q.Remove(t, now)
		case t.stage == expected && now-t.since >= fetchWithin:
			q.release(t, now)
			t.stage = fetching
			t.line.fetching++
		}
	}
}
