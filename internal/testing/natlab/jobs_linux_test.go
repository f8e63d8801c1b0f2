package natlab_test

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/natlab"
)

const mib = 1 << 20

type step struct {
	Name  string            `json:"name"`
	Run   string            `json:"run"`
	In    []string          `json:"in,omitempty"`
	Out   []string          `json:"out,omitempty"`
	To    string            `json:"to,omitempty"`
	From  string            `json:"from,omitempty"`
	Where map[string]string `json:"where"`
}

func on(p *natlab.Peer) map[string]string { return map[string]string{"name": p.Name} }

func worker(h *natlab.Host, name string, flags ...string) *natlab.Peer {
	return h.Peer(name, append(flags, "--slots", "1")...)
}

func write(t testing.TB, lab *natlab.Lab, name string, content []byte) string {
	t.Helper()
	if err := os.WriteFile(filepath.Join(lab.Dir, name), content, 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func read(t testing.TB, lab *natlab.Lab, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(lab.Dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// writeJob returns the name of a job file. JSON is YAML.
func writeJob(t testing.TB, lab *natlab.Lab, steps ...step) string {
	t.Helper()
	text, err := json.Marshal(map[string][]step{"steps": steps})
	if err != nil {
		t.Fatal(err)
	}
	return write(t, lab, "job.yaml", text)
}

func randomBytes(size int) []byte {
	content := make([]byte, size)
	rand.Read(content)
	return content
}

// handOver is a job that makes random data on one peer and reads it on another.
type handOver struct {
	t   testing.TB
	lab *natlab.Lab
	run *natlab.Command
}

func beginHandOver(t testing.TB, lab *natlab.Lab, submitter, from, to *natlab.Peer, size int) handOver {
	t.Helper()
	// The comment keeps an earlier job's result from being reused.
	produce := fmt.Sprintf("head -c %d /dev/urandom > data; sha256sum < data > made # %s", size, rand.Text())
	job := writeJob(t, lab,
		step{Name: "make", Run: produce, Out: []string{"data", "made"}, Where: on(from)},
		step{Name: "read", Run: "sha256sum < data > got", In: []string{"data"}, Out: []string{"got"}, Where: on(to)})
	return handOver{t, lab, submitter.Begin("submit", "run", job)}
}

func (h handOver) finish() {
	h.t.Helper()
	if err := h.run.Wait().Err; err != nil {
		h.t.Fatal(err)
	}
	if made, got := string(read(h.t, h.lab, "made")), string(read(h.t, h.lab, "got")); made == "" || made != got {
		h.t.Fatalf("the data was %q, and arrived as %q", made, got)
	}
}

// readEverywhere runs a job in which each worker reads one input of the submitter's.
func readEverywhere(t testing.TB, lab *natlab.Lab, submitter *natlab.Peer, workers []*natlab.Peer, size int) {
	t.Helper()
	content := randomBytes(size)
	input := write(t, lab, "input", content)
	var steps []step
	for _, w := range workers {
		steps = append(steps, step{Name: w.Name, Run: "sha256sum < input", In: []string{input}, Where: on(w)})
	}
	printed := submitter.Run("submit", "run", writeJob(t, lab, steps...))
	if right := strings.Count(printed, fmt.Sprintf("%x", sha256.Sum256(content))); right != len(workers) {
		t.Fatalf("%d of %d workers read the input:\n%s", right, len(workers), printed)
	}
}

// copies returns a function that tells how many times size bytes a counter has since grown by.
func copies(counter func() int64, size int) func() float64 {
	before := counter()
	return func() float64 { return float64(counter()-before) / float64(size) }
}

func wantBetween(t testing.TB, what string, got, least, most float64) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s %.2f times the data, want %.2f to %.2f", what, got, least, most)
	}
}

func awaitPath(t testing.TB, lab *natlab.Lab, from, to *natlab.Peer, want string) {
	t.Helper()
	lab.Await(func() error {
		if got := from.Sees()[to.Name].Path; got != want {
			return fmt.Errorf("the path from %s to %s is %q, want %s", from.Name, to.Name, got, want)
		}
		return nil
	})
}

// awaitRelays waits until a peer gives out addresses through exactly these relays.
func awaitRelays(t testing.TB, lab *natlab.Lab, p *natlab.Peer, relays ...*natlab.Peer) {
	t.Helper()
	var want []string
	for _, relay := range relays {
		want = append(want, relay.Status().ID)
	}
	slices.Sort(want)
	lab.Await(func() error {
		var got []string
		for _, addr := range p.Status().Addrs {
			if hop, _, relayed := strings.Cut(addr, "/p2p-circuit"); relayed {
				got = append(got, filepath.Base(hop))
			}
		}
		slices.Sort(got)
		if got = slices.Compact(got); !slices.Equal(got, want) {
			return fmt.Errorf("%s has the relays %v, want %v", p.Name, got, want)
		}
		return nil
	})
}

func awaitFinding(t testing.TB, lab *natlab.Lab, p *natlab.Peer, topic string, ok bool, words string) {
	t.Helper()
	lab.Await(func() error {
		if f := p.Doctor()[topic]; f.OK != ok || !strings.Contains(f.Detail+"\n"+f.Advice, words) {
			return fmt.Errorf("the doctor of %s says %+v, want OK:%t and %q", p.Name, f, ok, words)
		}
		return nil
	})
}

func wantWords(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}
