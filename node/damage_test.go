package node_test

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/home"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

var damages = map[string]func([]byte) []byte{
	"empty":        func([]byte) []byte { return nil },
	"one byte":     func(data []byte) []byte { return data[:1] },
	"a quarter":    func(data []byte) []byte { return data[:len(data)/4] },
	"a byte short": func(data []byte) []byte { return data[:len(data)-1] },
	"zeros":        func(data []byte) []byte { return make([]byte, len(data)) },
	"garbage": func(data []byte) []byte {
		return slices.Concat(data[:len(data)/3], []byte("?"), data[len(data)/3+1:])
	},
}

// runEcho has the peer run a task by itself.
func runEcho(t *testing.T, n *node.Node) {
	t.Helper()
	Must(t, n.Handle(jobs.Function{Name: "echo"}, func(_ context.Context, task *node.Task) error {
		_, err := task.Stdout.Write([]byte("here"))
		return err
	}))
	_, stdout, err := Run(t, n, Job(t, `steps: [{call: echo}]`), jobs.Options{})
	Must(t, err)
	equal(t, "stdout", stdout, "here")
}

// usedHome returns the settings of a peer whose home has every kind of file, and the CID of what it has put.
func usedHome(t *testing.T) (config node.Config, put string) {
	config = Config(t, "me", 1)
	config.NoCommands = true
	me := Start(t, config)
	runEcho(t, me)
	id, err := me.Put(Context(t), filepath.Join(savedJob(t).Dir, "kept"))
	Must(t, err)
	Must(t, me.Resume())
	Must(t, me.Close())
	Must(t, home.Save(config.Home, "stays", 1, []time.Duration{time.Hour}))
	return config, id.String()
}

// copyWith copies a home, and changes the one file that the pattern matches.
func copyWith(t *testing.T, config node.Config, pattern string, change func([]byte) []byte) (_ node.Config, path string, content []byte) {
	from := os.DirFS(config.Home)
	config.Home = t.TempDir()
	Must(t, os.CopyFS(config.Home, from))
	paths, _ := filepath.Glob(filepath.Join(config.Home, pattern))
	if len(paths) != 1 {
		t.Fatalf("%s matches %v", pattern, paths)
	}
	content, err := os.ReadFile(paths[0])
	Must(t, err)
	content = change(content)
	Write(t, paths[0], string(content))
	return config, paths[0], content
}

func holds(t *testing.T, path string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s has changed: %v", path, err)
	}
}

func TestADamagedFileIsSetAsideAndThePeerWorksOn(t *testing.T) {
	used, put := usedHome(t)
	// Each file lists the damages that it need not notice: they miss what matters, or cost only time.
	for pattern, harmless := range map[string]string{
		"addresses": "", "pause": "", "stays": "", "experience": "", "blocks/pins/*": "",
		"journal":        "garbage, a byte short",
		"tasks.log":      "garbage, a byte short, a quarter",
		"blocks/version": "one byte, a byte short",
		"blocks/index":   "empty, one byte, a quarter, a byte short, zeros, garbage",
	} {
		for name, damage := range damages {
			t.Run(pattern+" "+name, func(t *testing.T) {
				config, path, content := copyWith(t, used, pattern, damage)
				var log bytes.Buffer
				config.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError}))
				me := Start(t, config)
				equal(t, "paused", strings.Contains(me.Status().Busy, "peer resume"), pattern == "pause")
				Must(t, me.Resume())
				runEcho(t, me)
				Must(t, me.Close())

				aside, _ := filepath.Glob(filepath.Join(config.Home, "*.damaged-*"))
				inStore, _ := filepath.Glob(filepath.Join(config.Home, "blocks", "*.damaged-*"))
				if aside = append(aside, inStore...); len(aside) == 0 && strings.Contains(harmless, name) {
					return
				}
				if len(aside) != 1 || !strings.Contains(log.String(), filepath.Base(aside[0])) {
					t.Fatalf("%v were set aside for %s, and the log has:\n%s", aside, path, &log)
				}
				holds(t, aside[0], content)
				equal(t, "what was put is named", strings.Contains(log.String(), put), pattern == "blocks/pins/*")
			})
		}
	}
}

func TestWhatCannotBeReplacedStopsTheStart(t *testing.T) {
	used, _ := usedHome(t)
	refused := func(file string, change func([]byte) []byte, words ...string) {
		t.Helper()
		config, path, content := copyWith(t, used, file, change)
		n, err := node.Start(Context(t), config)
		if err == nil {
			t.Errorf("the peer starts with %q in %s", content, file)
			Must(t, n.Close())
		} else if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
			t.Errorf("%v, want %q", err, words)
		}
		holds(t, path, content)
	}
	for _, file := range []string{"identity", "membership"} {
		for _, damage := range damages {
			refused(file, damage, file+" is damaged", "backup", "new invite")
		}
	}
	for _, file := range []string{"identity", "membership", "addresses", "pause", "stays", "experience"} {
		refused(file, func([]byte) []byte { return []byte("\xa1\x01\x02") }, file+" has format 2", "upgrade")
	}
	refused("blocks/version", func([]byte) []byte { return []byte("2\n") }, "upgrade")
}

// The first release wrote no checksums, so only their keys and signatures show damage in these files.
func TestGarbageInAnEarlyIdentityOrMembershipIsNoticed(t *testing.T) {
	inWorld(t, func(t *testing.T, _ *world) {
		saved, _ := unpackHome(t, "testdata/homes/v0.1.zip")
		for file, at := range map[string]int{"identity": 20, "membership": 200} {
			config, _, _ := copyWith(t, node.Config{Home: saved, Listen: []string{"/ip4/127.0.0.1/tcp/0"}}, file, func(data []byte) []byte {
				data[at]++
				return data
			})
			if _, err := node.Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), file+" is damaged") {
				t.Fatalf("with garbage in %s the start gave %v", file, err)
			}
		}
	})
}
