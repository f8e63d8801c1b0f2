package software

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/blocks"
	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/jobs"
)

// desk is a submitter's folder and store.
type desk struct {
	*testing.T
	Packer
	job *jobs.Job
}

func newDesk(t *testing.T, programs ...string) *desk {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			skip.OutsideCI(t, "needs %s", program)
		}
	}
	store, err := blocks.Open(t.TempDir(), blocks.Options{})
	must(t, err)
	t.Cleanup(func() { store.Close() })
	return &desk{t, Packer{Store: store, Pin: store.NewPin(), Home: t.TempDir()},
		&jobs.Job{Dir: resolved(t.TempDir()), SearchPaths: map[string]string{"PATH": "/usr/bin:/bin"}}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (d *desk) sh(script string, env ...string) string {
	d.Helper()
	cmd := exec.CommandContext(d.Context(), "bash", "-ec", script)
	cmd.Dir, cmd.Env = d.job.Dir, append([]string{"PATH=/usr/bin:/bin"}, env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		d.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

type packed struct {
	task.Package
	*format.Index
	programs []string
}

func (d *desk) pack(name string) packed {
	d.Helper()
	p, programs, err := d.Pack(d.Context(), d.job, name)
	must(d.T, err)
	index, err := format.Read(d.Store, p)
	must(d.T, err)
	return packed{p, index, programs}
}

// has reports whether the package has a file whose path ends so.
func (p packed) has(end string) bool {
	for _, f := range p.Files {
		if strings.HasSuffix(f.Path, end) {
			return true
		}
	}
	return false
}

// runElsewhere empties the desk, lays a package out under another folder, and runs a script with it. It writes TREE for that folder.
func (d *desk) runElsewhere(p packed, script string) string {
	d.Helper()
	d.sh("find . -mindepth 1 -delete")
	tree := d.TempDir()
	move := func(text string) string {
		for _, root := range p.Roots {
			text = strings.ReplaceAll(text, root, "\x01"+root[1:])
		}
		return strings.ReplaceAll(text, "\x01", tree+"/")
	}
	for _, f := range p.Files {
		name := tree + f.Path
		must(d.T, os.MkdirAll(filepath.Dir(name), 0o755))
		switch f.Kind {
		case blocks.Dir:
			must(d.T, os.MkdirAll(name, 0o755))
		case blocks.Symlink:
			must(d.T, os.Symlink(move(f.Target), name))
		case blocks.File:
			content, err := d.Store.ReadFile(f.CID)
			must(d.T, err)
			if f.Mentions == format.InText {
				content = []byte(move(string(content)))
			}
			must(d.T, os.WriteFile(name, content, f.Mode))
			must(d.T, os.Chtimes(name, time.Time{}, time.Unix(0, f.Modified)))
		}
	}
	env := []string{move("PATH=" + strings.Join(p.Path, ":") + ":/usr/bin:/bin")}
	for _, pair := range p.Env {
		env = append(env, move(pair))
	}
	return strings.ReplaceAll(d.sh(script, env...), tree, "TREE")
}
