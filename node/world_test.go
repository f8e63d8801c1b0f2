package node_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/internal/testing/simnet"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// world is a simulated network of real nodes, in virtual time. Each offers two functions:
// "make" writes a file that starts with its word and the number of the run, and
// "use" copies a file. Both take as long as they are told to.
type world struct {
	t     *testing.T
	net   *simnet.Net
	peers []*simPeer
	// link is that of the peers that are added next.
	link simnet.Link

	mu sync.Mutex
	// started and ended list the peers that ran the task with each word.
	started, ended map[string][]string
}

type simPeer struct {
	*node.Node
	world   *world
	machine *simnet.Machine
	config  node.Config
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, net: simnet.New(), started: map[string][]string{}, ended: map[string][]string{}}
		defer w.net.Close()
		defer func() {
			for _, p := range w.peers {
				p.stop()
			}
		}()
		test(t, w)
	})
}

// add starts a member. The first founds the network.
func (w *world) add(name string, slots int, adjust ...func(*node.Config)) *simPeer {
	w.t.Helper()
	p := w.place(name, slots, adjust...)
	if len(w.peers) > 1 {
		invitation, err := w.peers[0].Invite(node.InviteOptions{})
		Must(w.t, err)
		Must(w.t, p.Join(Context(w.t), invitation.Token))
	}
	return p
}

// settle lets what is under way come to rest.
func (w *world) settle() { time.Sleep(5 * time.Second) }

// place starts a peer that has not joined.
func (w *world) place(name string, slots int, adjust ...func(*node.Config)) *simPeer {
	w.t.Helper()
	m := w.net.Add(w.link)
	p := &simPeer{world: w, machine: m, config: node.Config{Home: w.t.TempDir(), Name: name, Slots: slots, NoCommands: true,
		Listen: m.Listen, Transports: m.Transports, Public: m.Public}}
	for _, change := range adjust {
		change(&p.config)
	}
	p.start()
	w.peers = append(w.peers, p)
	return p
}

func labelled(kind string) func(*node.Config) {
	return func(c *node.Config) { c.Labels = map[string]string{"kind": kind} }
}

func (p *simPeer) start() {
	t := p.world.t
	t.Helper()
	p.machine.Reconnect()
	var err error
	p.Node, err = node.Start(t.Context(), p.config)
	Must(t, err)
	if p.config.Slots > 0 {
		params := []jobs.Param{{Name: "word", Mode: jobs.ModeIn, Type: jobs.TypeString}, {Name: "takes", Mode: jobs.ModeIn, Type: jobs.TypeString},
			{Name: "to", Mode: jobs.ModeOut, Type: jobs.TypeFile}, {Name: "from", Mode: jobs.ModeIn, Type: jobs.TypeFile}}
		Must(t, p.Handle(jobs.Function{Name: "make", Params: params[:3]}, p.work))
		Must(t, p.Handle(jobs.Function{Name: "use", Params: params}, p.work))
	}
}

func (p *simPeer) work(ctx context.Context, task *node.Task) error {
	word := task.Values["word"]
	run := p.world.note(p.world.started, word, p.config.Name)
	takes, err := time.ParseDuration(task.Values["takes"])
	if err != nil {
		return err
	}
	select {
	case <-time.After(takes):
	case <-ctx.Done():
		return ctx.Err()
	}
	content := append(fmt.Appendf(nil, "%s run %d\n", word, run), bytes.Repeat([]byte("."), 20_000)...)
	if from, ok := task.Paths["from"]; ok {
		if content, err = os.ReadFile(from); err != nil {
			return err
		}
	}
	p.world.note(p.world.ended, word, p.config.Name)
	fmt.Fprintln(task.Stdout, word)
	return os.WriteFile(task.Paths["to"], content, 0o644)
}

func (w *world) note(runs map[string][]string, word, name string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	runs[word] = append(runs[word], name)
	return len(runs[word])
}

func (w *world) count(runs map[string][]string, word string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(runs[word])
}

// awaitRun returns the peer of a task's nth run, once that has started.
func (w *world) awaitRun(word string, n int) *simPeer {
	w.t.Helper()
	Until(w.t, fmt.Sprintf("run %d of %s", n, word), func() bool { return w.count(w.started, word) >= n })
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.peers {
		if p.config.Name == w.started[word][n-1] {
			return p
		}
	}
	return nil
}

func (p *simPeer) stop() {
	if err := p.Close(); err != nil {
		p.world.t.Errorf("close %s: %v", p.config.Name, err)
	}
}

// crash ends the peer without a word to the others.
func (p *simPeer) crash() {
	p.machine.Cut()
	p.stop()
}

func (p *simPeer) submit(text string, options jobs.Options) *jobs.Job {
	t := p.world.t
	t.Helper()
	job := Job(t, text)
	_, err := p.Submit(Context(t), job, options)
	Must(t, err)
	return job
}

// wait returns the report of the peer's last job, which must succeed, and what it printed.
func (p *simPeer) wait() (*jobs.Report, string) {
	t := p.world.t
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	var stdout bytes.Buffer
	report, err := p.Wait(ctx, "last", jobs.Watcher{Stdout: &stdout})
	if err != nil {
		holds, _ := p.Why(t.Context(), "last")
		t.Fatalf("%v\n%+v\n%+v", err, report, holds)
	}
	return report, stdout.String()
}

func firstLine(t *testing.T, job *jobs.Job, name string) string {
	t.Helper()
	line, _, _ := bytes.Cut([]byte(Read(t, job, name)), []byte("\n"))
	return string(line)
}

func within(t *testing.T, what string, since time.Time, limit time.Duration) {
	t.Helper()
	if took := time.Since(since); took > limit {
		t.Errorf("%s took %v of virtual time, want at most %v", what, took, limit)
	}
}
