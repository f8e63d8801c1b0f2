package executor

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// checkAtRest fails unless the executor holds nothing for anybody.
func (r *rig) checkAtRest() {
	r.t.Helper()
	usage := r.config.Store.Usage()
	equal(r.t, "pinned and reserved", [2]int64{usage.Pinned, usage.Reserved}, [2]int64{})
	folders, _ := os.ReadDir(r.goFolders())
	r.mu.Lock()
	defer r.mu.Unlock()
	equal(r.t, "jobs, sessions, tasks, slots and folders",
		[5]int{len(r.jobs), len(r.sessionsOf), len(r.running), len(r.idle), len(folders)}, [5]int{})
	equal(r.t, "the queue is empty", r.queue.Empty(), true)
	equal(r.t, "backlog, receipts, and advancing, waiting and resuming tasks",
		[5]int{r.backlog, r.resultBytes, r.advancing, r.waiting, len(r.resuming)}, [5]int{})
}

// FuzzCoordinator sends any bytes down a stream. The executor must serve the
// next job, write nowhere else, and retain nothing.
func FuzzCoordinator(f *testing.F) {
	files := napFor(time.Second, "")
	files.Inputs = []task.File{inline("d/a", "text"), {Entry: blocks.Entry{Path: "l", Kind: blocks.Symlink, Target: "d"}}}
	files.Outputs = []task.Output{{Path: "d/*", Glob: true}, {Path: "l"}, {Path: "d/a", Print: true}}
	absent := []task.File{{Entry: inline("x", "absent").Entry}}
	sources := task.Sources{Groups: []task.Source{{From: []peer.ID{}}}, Peers: []task.Address{{Addrs: [][]byte{{4, 127, 0, 0, 1}}}}}
	for _, messages := range [][]task.Down{
		{{Assign: &task.Assign{Spec: files}}, {Release: []task.Key{{}}}},
		{{Assign: &task.Assign{Spec: napFor(time.Hour, "")}}, {Recall: []task.Key{{}}}, {Cancel: []task.Key{{}}}, {End: true}},
		{{Ask: []task.Need{{Function: "nap", Interface: nap.Digest(), CPUs: -1, Memory: -1}}}, {Assign: &task.Assign{Need: 1, Spec: files}}},
		{{Copy: &task.Copy{Files: absent, Sources: sources}}, {Assign: &task.Assign{Spec: task.Spec{Command: files.Command, Inputs: absent}}}},
	} {
		var frames []byte
		for _, message := range messages {
			frames = wire.Append(frames, message)
		}
		f.Add(frames)
	}
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, frames []byte) {
		virtual(t, nil, func(t *testing.T, r *rig) {
			c := r.open(alice, "j", needOf(nap))
			c.silent.Store(true)
			_, _ = c.stream.Write(frames) // it may hang up at any point
			c.awaitHangUp()
			next := r.open(bob, "k", needOf(nap))
			next.succeed(napFor(0, ""))
			next.send(task.Down{End: true})
			sleep(task.Grace + holdFor + time.Second)
			r.checkAtRest()
			equal(t, "the work folder", must(filepath.Glob(filepath.Join(r.config.Home, "work", "*"))), []string{r.goFolders()})
		})
	})
}

// TestRandomHistories plays seeded sequences of all that can happen to an executor.
func TestRandomHistories(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			virtual(t, func(r *rig, c *Config) { c.Slots, r.maxDisk = 3, 1<<20 }, func(t *testing.T, r *rig) {
				playHistory(r, rand.New(rand.NewPCG(seed, 0)))
			})
		})
	}
}

func playHistory(r *rig, random *rand.Rand) {
	wide := needOf(nap)
	wide.CPUs = 2
	var specs []task.Spec
	for i := range 8 {
		spec := napFor(time.Duration(i)*time.Second, "")
		if i%2 == 0 {
			spec.Inputs, spec.Outputs = []task.File{r.remote("f", byte(i), 100_000)}, []task.Output{{Path: "f"}}
		}
		specs = append(specs, spec)
	}
	peers := []peer.ID{alice, alice, standby, bob}
	open := func(i int) *coordinator {
		return r.coordinate(peers[i], r.newAnnouncement(alice, strconv.Itoa(min(i, 1)), needOf(nap), wide))
	}
	coordinators := []*coordinator{open(0), open(1), open(2), open(3)}
	for range 80 {
		i, spec := random.IntN(len(coordinators)), specs[random.IntN(len(specs))]
		c, keys := coordinators[i], []task.Key{task.KeyOf(spec, wide)}
		switch random.IntN(16) {
		case 0:
			c.send(task.Down{Recall: keys})
		case 1:
			c.send(task.Down{Cancel: keys})
		case 2:
			c.send(task.Down{Release: keys})
		case 3:
			c.send(task.Down{Copy: &task.Copy{Key: keys[0], Files: spec.Inputs, Sources: r.sources(spec.Inputs)}})
		case 4:
			c.send(task.Down{End: true})
		case 5:
			c.stream.Close()
		case 6, 7:
			coordinators[i] = open(i)
		case 8:
			[]func(string){r.Suspend, r.Evict}[random.IntN(2)]("busy")
			sleep(time.Second)
			r.Resume()
		case 9:
			sleep(time.Duration(random.IntN(5000)) * time.Millisecond)
		default:
			c.assignFor(random.IntN(2), spec)
		}
		if random.IntN(2) == 0 {
			synctest.Wait()
		}
		if tasks := len(r.Status().Tasks); tasks > r.config.Slots {
			r.t.Fatalf("%d tasks run at once", tasks)
		}
	}
	sleep(3 * time.Minute)
	r.mu.Lock()
	equal(r.t, "unfinished tasks", r.advancing, 0)
	r.mu.Unlock()
	for _, c := range coordinators {
		c.stream.Close()
	}
	sleep(holdFor + time.Second)
	r.checkAtRest()
}
