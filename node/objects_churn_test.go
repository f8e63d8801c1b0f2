package node_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/node"
)

func TestCallersOfACrashedHomeAreTold(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me, home := w.add("me", 0), w.add("home", 0)
		ref := publishTally(t, home.Node, "hits")
		addsUpTo(t, me.Node, ref, 1)
		crashed := time.Now()
		home.crash()
		_, err := tallyAdd.Call(t.Context(), me.Node, ref, tick{})
		failsWith(t, err, node.ErrObjectLost, `tally "hits"`, "may or may not have run")
		within(t, "noticing the crash", crashed, 50*time.Second)
		asked := time.Now()
		_, err = tallyAdd.Call(t.Context(), me.Node, ref, tick{})
		failsWith(t, err, node.ErrObjectLost, "was last on home, which does not answer")
		within(t, "a later call", asked, 15*time.Second)

		home.start()
		w.settle()
		_, err = tallyAdd.Call(t.Context(), me.Node, ref, tick{})
		failsWith(t, err, node.ErrObjectLost, "no longer has it")
		addsUpTo(t, me.Node, publishTally(t, home.Node, "hits"), 1)
	})
}

// A move has three exchanges of 40 ms each. The fault strikes during each half of each.
func TestAMoveThatIsCutShortLeavesOneHomeAtMost(t *testing.T) {
	for _, fault := range []string{"link", "old home", "new home"} {
		t.Run(fault, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				me, old, next := w.add("me", 0), w.add("old", 0), w.add("next", 0)
				homes := map[string]int{}
				for after := 10 * time.Millisecond; after < 140*time.Millisecond; after += 20 * time.Millisecond {
					w.settle()
					ref := publishTally(t, old.Node, "", next.Node)
					addsUpTo(t, next.Node, ref, 1)
					var all sync.WaitGroup
					all.Go(func() { _ = ref.Move(t.Context(), old.Node, "next") }) // either outcome is right
					time.Sleep(after)
					victim := map[string]*simPeer{"old home": old, "new home": next}[fault]
					if victim == nil {
						w.net.Partition(next.machine)
					} else {
						victim.crash()
					}

					// Two homes would both count to 2.
					totals := make(chan int, len(w.peers))
					for _, p := range w.peers {
						all.Go(func() {
							total, err := tallyAdd.Call(t.Context(), p.Node, ref, tick{})
							if err == nil {
								totals <- total
							} else if p != victim && !errors.Is(err, node.ErrObjectLost) {
								t.Errorf("after %v, on %s: %v", after, p.config.Name, err)
							}
						})
					}
					all.Wait()
					if w.net.Heal(); victim != nil {
						victim.start()
					}
					time.Sleep(45 * time.Second)
					counted := map[int]bool{1: true}
					for close(totals); len(totals) > 0; {
						total := <-totals
						if counted[total] {
							t.Errorf("after %v, two calls counted to %d", after, total)
						}
						counted[total] = true
					}
					home, err := ref.Home(t.Context(), me.Node)
					if homes[home]++; err != nil {
						failsWith(t, err, node.ErrObjectLost)
						equal(t, "calls that ran on an object that is lost", len(counted), 1)
						continue
					}
					for _, p := range w.peers {
						addsUpTo(t, p.Node, ref, len(counted)+1)
						counted[len(counted)+1] = true
					}
					Must(t, ref.Remove(t.Context(), me.Node))
				}
				// Only a crash loses the object, and only if that peer was its home.
				want := map[string][2]string{"link": {"old", "next"}, "old home": {"", "next"}, "new home": {"old", ""}}[fault]
				if len(homes) != 2 || homes[want[0]] == 0 || homes[want[1]] == 0 {
					t.Errorf("the object ended up on %v, want each of %q and no other", homes, want)
				}
			})
		})
	}
}

func TestAQuietObjectAndASlowMethod(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me, home := w.add("me", 0), w.add("home", 0)
		sleepers := node.NewObjectType[int]("sleeper")
		nap := node.NewMethod(sleepers, "nap", func(naps *int, ctx context.Context, d time.Duration) (string, error) {
			select {
			case <-time.After(d):
				*naps++
				return fmt.Sprint(*naps), nil
			case <-ctx.Done():
				return "", ctx.Err()
			}
		})
		Must(t, sleepers.Host(me.Node))
		ref, err := sleepers.Publish(t.Context(), home.Node, "", new(int))
		Must(t, err)
		_, err = nap.Call(t.Context(), me.Node, ref, 3*time.Minute)
		Must(t, err)
		time.Sleep(3 * time.Minute)

		// Close cuts the running call short, and the next runs on the new home.
		endless, next := nap.Go(t.Context(), me.Node, ref, time.Hour), nap.Go(t.Context(), me.Node, ref, 0)
		w.settle()
		closing := time.Now()
		home.stop()
		within(t, "Close", closing, 12*time.Second)
		_, err = endless.Wait(t.Context())
		failsWith(t, err, nil, "failed on home: context canceled")
		naps, err := next.Wait(t.Context())
		Must(t, err)
		equal(t, "naps", naps, "2")
		livesOn(t, me.Node, ref, "me")
	})
}
