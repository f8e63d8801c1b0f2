package stream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// ended is the news that a writer has ended with this output.
func ended(writer int32, text string) task.Feed {
	feed := task.Feed{Writer: writer, Ended: true}
	if text != "" {
		feed.Stdout.Entry = blocks.Entry{CID: blocks.Sum([]byte(text)), Size: int64(len(text))}
	}
	if len(text) <= task.MaxInline {
		feed.Stdout.Data = []byte(text)
	}
	return feed
}

// merging is a merge that runs in the background.
type merging struct {
	*Merge
	*reader
	digest []byte
}

// startMerge can fetch the given parts, and no others.
func startMerge(ctx context.Context, hub *Hub, writers int, parts ...string) *merging {
	held := map[cid.Cid]string{}
	for _, part := range parts {
		held[blocks.Sum([]byte(part))] = part
	}
	m := &merging{Merge: hub.NewMerge(writers, func(_ context.Context, pin *blocks.Pin, feeds []task.Feed) error {
		for _, feed := range feeds {
			part, ok := held[feed.Stdout.Entry.CID]
			if !ok {
				return blocks.ErrNotFound
			}
			if _, err := hub.store.PutBytes(pin, []byte(part)); err != nil {
				return err
			}
		}
		return nil
	})}
	m.reader = startReader(func(out io.Writer) (err error) {
		m.digest, err = m.Run(ctx, out)
		return err
	})
	return m
}

// randomPart has lines that start with the writer's number. Some are too long to buffer, and the last may have no end.
func randomPart(random *rand.Rand, writer int) string {
	var part strings.Builder
	for line := range random.IntN(12) {
		length := random.IntN(80)
		if random.IntN(10) == 0 {
			length = random.IntN(3 * batchSize)
		}
		fmt.Fprintf(&part, "%d %d %s\n", writer, line, strings.Repeat("x", length))
	}
	if random.IntN(2) == 0 {
		return strings.TrimSuffix(part.String(), "\n")
	}
	return part.String()
}

// playWriter runs a writer up to three times, on any peer. A run may break at any byte.
func playWriter(t *testing.T, random *rand.Rand, hubs []*Hub, m *merging, writer int32, part string) {
	for range random.IntN(4) {
		hub, flow := hubs[random.IntN(len(hubs))], task.Flow{}
		for i := range flow {
			flow[i] = byte(random.Uint32())
		}
		spool, err := hub.Create(flow)
		if err != nil {
			t.Error(err)
			return
		}
		err = m.Tell(task.Feed{Writer: writer, Flow: flow, From: from(hub), Mirror: random.IntN(2) == 0})
		rest := part[:min(len(part), random.IntN(2*len(part)+1))]
		whole := len(rest) == len(part)
		for rest != "" && err == nil {
			var n int
			n, err = io.WriteString(spool, rest[:1+random.IntN(len(rest))])
			rest = rest[n:]
		}
		if err != nil {
			t.Error(err)
		}
		if !whole {
			err = io.ErrUnexpectedEOF
		}
		spool.End(err)
		t.Cleanup(spool.Release)
		// Give the reader a turn at this flow before news of the next replaces it.
		_ = hubs[0].follow(t.Context(), task.Feed{Flow: flow, From: from(hub)}, io.Discard)
	}
	if err := m.Tell(ended(writer, part)); err != nil {
		t.Error(err)
	}
}

func TestEveryLineComesOnceWholeAndInItsWritersOrder(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			hubs, random := newHubs(t, 2), rand.New(rand.NewPCG(seed, 0))
			parts, cids := make([]string, 2+random.IntN(5)), map[int32]cid.Cid{}
			for i := range parts {
				parts[i] = randomPart(random, i)
				cids[int32(i)] = ended(0, parts[i]).Stdout.Entry.CID
			}
			m := startMerge(t.Context(), hubs[0], len(parts), parts...)
			for i, part := range parts {
				go playWriter(t, rand.New(rand.NewPCG(seed, uint64(i+1))), hubs, m, int32(i), part)
			}
			check(t, <-m.done)
			got := make([]string, len(parts))
			for line := range strings.Lines(m.String()) {
				writer := int(line[0] - '0')
				if writer >= len(got) {
					t.Fatalf("a line was split: %.40q", line)
				}
				got[writer] += line
			}
			for i, want := range parts {
				if want != "" && !strings.HasSuffix(want, "\n") {
					want += "\n"
				}
				if got[i] != want {
					t.Errorf("writer %d's lines are %.100q, want %.100q", i, got[i], want)
				}
			}
			if !bytes.Equal(m.digest, task.StreamDigest(cids)) {
				t.Error("the digest is not that of the parts")
			}
		})
	}
}

func TestLoneWritersBytesPassAtOnceAndUnchanged(t *testing.T) {
	hub := newHubs(t, 1)[0]
	m, spool := startMerge(t.Context(), hub, 1), spoolOf(t, hub, task.Flow{1}, "no\x00line")
	defer spool.Release()
	check(t, m.Tell(task.Feed{Flow: task.Flow{1}}))
	m.await(t, "no\x00line")
	check(t, m.Tell(ended(0, "no\x00line end")))
	check(t, <-m.done)
	m.await(t, "no\x00line end")
}

func TestUnfinishedLineDoesNotHoldUpOtherWriters(t *testing.T) {
	hub := newHubs(t, 1)[0]
	m, spool := startMerge(t.Context(), hub, 2), spoolOf(t, hub, task.Flow{1}, "a1\na2")
	defer spool.Release()
	check(t, m.Tell(task.Feed{Flow: task.Flow{1}}))
	m.await(t, "a1\n")
	check(t, m.Tell(ended(1, "b1")))
	m.await(t, "a1\nb1\n")
	if hungry, _ := m.Hungry(); !hungry {
		t.Error("the reader is not hungry, though a writer still runs")
	}
	check(t, m.Tell(ended(0, "a1\na2\n")))
	check(t, <-m.done)
	m.await(t, "a1\nb1\na2\n")
	if hungry, _ := m.Hungry(); hungry {
		t.Error("the reader is hungry after the end")
	}
}

func TestWriterThatRunsAgainMustRepeatWhatWasRead(t *testing.T) {
	const read = "one\ntwo\n"
	for again, want := range map[string]error{
		read: nil, read + "three\n": nil,
		"one\nTWO\n": ErrChanged, "one\nTWO\nthree\n": ErrChanged, "one\n": ErrChanged, "": ErrChanged,
	} {
		for _, live := range []bool{false, true} {
			t.Run(fmt.Sprintf("%q,live=%v", again, live), func(t *testing.T) {
				hubs := newHubs(t, 2)
				m, first := startMerge(t.Context(), hubs[0], 1), spoolOf(t, hubs[1], task.Flow{1}, read)
				defer first.Release()
				check(t, m.Tell(task.Feed{Flow: task.Flow{1}, From: from(hubs[1])}))
				m.await(t, read)
				first.End(io.ErrUnexpectedEOF)
				given := read
				if want == nil {
					given = again
				}
				if live {
					second := spoolOf(t, hubs[1], task.Flow{2}, again)
					defer second.Release()
					check(t, m.Tell(task.Feed{Flow: task.Flow{2}, From: from(hubs[1])}))
					m.await(t, given)
				}
				// A flow that differs fails the reader with no wait for the writer's end.
				if !live || strings.HasPrefix(read, again) || want == nil {
					check(t, m.Tell(ended(0, again)))
				}
				if err := <-m.done; !errors.Is(err, want) {
					t.Errorf("the merge ended with %v, want %v", err, want)
				}
				m.await(t, given)
			})
		}
	}
}

func TestEndedPartsComeInTheOrderOfTheirNews(t *testing.T) {
	const writers = 2*fetchCount + 1
	m, want := startMerge(t.Context(), newHubs(t, 1)[0], writers), ""
	for i := int32(writers - 1); i >= 0; i-- {
		check(t, m.Tell(ended(i, fmt.Sprintln(i))))
		check(t, m.Tell(ended(i, "news after the end is ignored")))
		want += fmt.Sprintln(i)
	}
	check(t, <-m.done)
	m.await(t, want)
}

func TestMergeFails(t *testing.T) {
	hub := newHubs(t, 1)[0]
	lost := startMerge(t.Context(), hub, 2)
	check(t, lost.Tell(ended(0, strings.Repeat("x", task.MaxInline+1))))
	if err := <-lost.done; !errors.Is(err, blocks.ErrNotFound) {
		t.Errorf("with a part that no peer has, it ended with %v", err)
	}

	forged, feed := startMerge(t.Context(), hub, 1), ended(0, "true")
	feed.Stdout.Data = []byte("fake")
	check(t, forged.Tell(feed))
	if err := <-forged.done; !errors.Is(err, ErrChanged) {
		t.Errorf("with inline data that is not its CID's, it ended with %v", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	crowded := startMerge(ctx, hub, 1)
	check(t, crowded.Tell(task.Feed{Writer: 0, Flow: task.Flow{1}}))
	if crowded.Tell(task.Feed{Writer: 1, Flow: task.Flow{2}}) == nil {
		t.Error("it took news of more writers than it has")
	}
	cancel()
	if err := <-crowded.done; !errors.Is(err, context.Canceled) {
		t.Errorf("once cancelled, it ended with %v", err)
	}
}

func TestReaderMayStopReading(t *testing.T) {
	m := newHubs(t, 1)[0].NewMerge(1, func(context.Context, *blocks.Pin, []task.Feed) error { return nil })
	feed := ended(0, "unread\n")
	check(t, m.Tell(feed))
	stdin, out := io.Pipe()
	stdin.Close()
	digest, err := m.Run(t.Context(), out)
	check(t, err)
	if !bytes.Equal(digest, task.StreamDigest(map[int32]cid.Cid{0: feed.Stdout.Entry.CID})) {
		t.Error("the digest leaves out what was not read")
	}
}
