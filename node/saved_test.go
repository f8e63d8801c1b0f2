package node_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/internal/cli/config"
	"github.com/moyai-net/moyai/internal/job/journal"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

var saveHome = flag.String("save-home", "", "write this checkout's home folder to testdata/homes/`NAME`.zip")

// savedFacts are those of a saved home that differ each time. They are its archive's comment.
type savedFacts struct {
	At                 time.Time
	Peer, Network, Job string
	Put                cid.Cid
}

// savedText is too long to ride in a message, and so is stored as a block.
var savedText = strings.Repeat("moyai\n", 1000)

func savedJob(t *testing.T) *jobs.Job {
	return Job(t, `steps: [{name: shout, run: "tr a-z A-Z < text | tee loud", in: [text], out: [loud]}]`, "text", savedText, "kept/note", savedText+"!")
}

func saveHomeAs(t *testing.T, path string) {
	settings := Config(t, "alice", 0)
	Write(t, filepath.Join(settings.Home, config.FileName), "version: 1\nname: alice\nslots: 0\nmax-disk: 2G\nlabel: {room: 007}\n")
	alice := Start(t, settings)
	Join(t, alice, Config(t, "bob", 1))
	job := savedJob(t)
	report, _, err := Run(t, alice, job, jobs.Options{})
	Must(t, err)
	put, err := alice.Put(Context(t), filepath.Join(job.Dir, "kept"))
	Must(t, err)
	Must(t, alice.Pause(0))
	facts, err := json.Marshal(savedFacts{time.Now(), alice.Status().ID, alice.Status().Network, report.ID, put})
	Must(t, err)
	Must(t, alice.Close())

	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	Must(t, w.SetComment(string(facts)))
	Must(t, w.AddFS(os.DirFS(settings.Home)))
	Must(t, w.Close())
	Write(t, path, archive.String())
}

// TestSavedHomes opens a home of each release. The keys in them were made for this, and guard nothing.
func TestSavedHomes(t *testing.T) {
	if *saveHome != "" {
		saveHomeAs(t, filepath.Join("testdata", "homes", *saveHome+".zip"))
	}
	paths, _ := filepath.Glob("testdata/homes/*.zip")
	if len(paths) == 0 {
		t.Fatal("no saved homes")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) { checkSavedHome(t, w, path) })
			inWorld(t, func(t *testing.T, w *world) { checkResume(t, w, path) })
		})
	}
}

func unpackHome(t *testing.T, path string) (home string, facts savedFacts) {
	archive, err := zip.OpenReader(path)
	Must(t, err)
	defer archive.Close()
	Must(t, json.Unmarshal([]byte(archive.Comment), &facts))
	home = t.TempDir()
	Must(t, os.CopyFS(home, archive))
	// In virtual time it is always the next day, so the job is never too old to be remembered.
	time.Sleep(time.Until(facts.At) + 24*time.Hour)
	return home, facts
}

func checkSavedHome(t *testing.T, w *world, path string) {
	home, facts := unpackHome(t, path)
	settings := config.New()
	Must(t, settings.Load(home))
	if c := settings.Node; c.Name != "alice" || c.Slots != 0 || c.MaxDisk != 2<<30 || c.Labels["room"] != "007" {
		t.Errorf("the settings are %+v", c)
	}
	alice := w.place("alice", 0, func(c *node.Config) { c.Home = home })
	if status := alice.Status(); status.ID != facts.Peer || status.Network != facts.Network || status.Role != "founder" || !strings.Contains(status.Busy, "paused") {
		t.Errorf("the peer is %+v, want %+v and paused", status, facts)
	}
	if !slices.ContainsFunc(alice.Peers(), func(p node.Peer) bool { return p.Name == "bob" }) {
		t.Errorf("bob is not among %+v", alice.Peers())
	}
	w.add("carol", 0)

	report, err := alice.Report(Context(t), "last")
	Must(t, err)
	if report.ID != facts.Job || report.State != jobs.Done || len(report.Tasks) != 1 || report.Tasks[0].Peer != "bob" || !slices.Equal(report.Results, []string{"loud"}) {
		t.Errorf("the job is %+v", report)
	}
	var stdout strings.Builder
	Must(t, alice.Logs(Context(t), "last", jobs.Watcher{Stdout: &stdout}))
	if stdout.String() != strings.ToUpper(savedText) {
		t.Errorf("the job printed %.40q", stdout.String())
	}

	got := filepath.Join(t.TempDir(), "got")
	Must(t, alice.Get(Context(t), facts.Put, got))
	if note, err := os.ReadFile(filepath.Join(got, "note")); err != nil || string(note) != savedText+"!" {
		t.Errorf("what was put holds %.40q, %v", note, err)
	}
	Must(t, alice.Unpin(facts.Put))
}

// checkResume submits the saved job again. Its worker is away, so only its receipt can give the result.
func checkResume(t *testing.T, w *world, path string) {
	home, _ := unpackHome(t, path)
	job := savedJob(t)
	moveJobs(t, home, job.Dir)
	alice := w.place("alice", 0, func(c *node.Config) { c.Home = home })
	report, _, err := Run(t, alice.Node, job, jobs.Options{Resume: true})
	Must(t, err)
	equal(t, "tasks that ran", ran(report), "[]")
	equal(t, "the task's peer", report.Tasks[0].Peer, "bob")
	equal(t, "result", Read(t, job, "loud"), strings.ToUpper(savedText))
}

// moveJobs makes the saved jobs come from dir, since resuming looks for those from the same folder.
func moveJobs(t *testing.T, home, dir string) {
	saved, err := journal.Open(filepath.Join(home, "journal"), slog.New(slog.DiscardHandler))
	Must(t, err)
	headers, err := saved.Headers()
	Must(t, err)
	for _, header := range headers {
		header.Source = dir
		saved.SetHeader(header)
	}
	Must(t, saved.Close())
}
