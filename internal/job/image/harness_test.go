package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/moyai-net/moyai/blocks"
	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

var built = time.Unix(1_700_000_000, 0)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tarOf takes entries of the forms folder/, file=content, link->target, hard=>file and device!.
func tarOf(entries string) []byte {
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for entry := range strings.FieldsSeq(entries) {
		h, content := &tar.Header{Mode: 0o644, ModTime: built}, ""
		var is bool
		if h.Name, h.Linkname, is = strings.Cut(entry, "->"); is {
			h.Typeflag = tar.TypeSymlink
		} else if h.Name, h.Linkname, is = strings.Cut(entry, "=>"); is {
			h.Typeflag = tar.TypeLink
		} else if h.Name, is = strings.CutSuffix(entry, "!"); is {
			h.Typeflag = tar.TypeChar
		} else if strings.HasSuffix(entry, "/") {
			h.Typeflag, h.Mode = tar.TypeDir, 0o755
		} else {
			h.Name, content, _ = strings.Cut(entry, "=")
			h.Size = int64(len(content))
		}
		must(0, w.WriteHeader(h))
		must(w.Write([]byte(content)))
	}
	must(0, w.Close())
	return buffer.Bytes()
}

func gzipOf(data []byte) []byte {
	var buffer bytes.Buffer
	w := gzip.NewWriter(&buffer)
	must(w.Write(data))
	must(0, w.Close())
	return buffer.Bytes()
}

func imageFor(system, arch string, layers ...[]byte) v1.Image {
	made := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: system, Architecture: arch, Config: v1.Config{Env: []string{"TOOL=7", "stray"}}}))
	for _, data := range layers {
		made = must(mutate.AppendLayers(made, must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }))))
	}
	return made
}

func imageOf(layers ...[]byte) v1.Image { return imageFor("linux", runtime.GOARCH, layers...) }

// indexOf has an image for each platform, whose file /for names it.
func indexOf(platforms ...string) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, text := range platforms {
		on := must(v1.ParsePlatform(text))
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: imageFor(on.OS, on.Architecture, tarOf("for="+text)), Descriptor: v1.Descriptor{Platform: on}})
	}
	return index
}

func saved(made v1.Image) []byte {
	var buffer bytes.Buffer
	must(0, tarball.Write(must(name.NewTag("app:1")), made, &buffer))
	return buffer.Bytes()
}

// desk is a submitter's machine.
type desk struct {
	*testing.T
	Importer
	job *jobs.Job
	// read is how much the last import reported to have read.
	read int64
}

func newDesk(t *testing.T) *desk {
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"} {
		t.Setenv(variable, t.TempDir())
	}
	t.Setenv("DOCKER_DEFAULT_PLATFORM", "")
	t.Setenv("REGISTRY_AUTH_FILE", "")
	store := must(blocks.Open(t.TempDir(), blocks.Options{}))
	t.Cleanup(func() { check(t, store.Close()) })
	d := &desk{T: t, job: &jobs.Job{Dir: t.TempDir()}}
	d.Importer = Importer{Store: store, Pin: store.NewPin(), Home: t.TempDir(), Progress: func(read, _ int64) { d.read = read }}
	return d
}

func (d *desk) path(file string) string { return filepath.Join(d.job.Dir, file) }

func (d *desk) write(file string, data []byte) string {
	check(d.T, os.WriteFile(d.path(file), data, 0o644))
	return file
}

func (d *desk) send(typed string) task.Package {
	d.Helper()
	d.read = 0
	p, err := d.Import(d.Context(), d.job, typed)
	check(d.T, err)
	return p
}

func (d *desk) refuses(typed, cause string) {
	d.Helper()
	if _, err := d.Import(d.Context(), d.job, typed); err == nil || !strings.Contains(err.Error(), cause) {
		d.Errorf("%s gave %v, want %q", typed, err, cause)
	}
}

// holds compares what a peer would read with entries as [tarOf] takes them.
func (d *desk) holds(p task.Package, want string) {
	d.Helper()
	var got []string
	for _, f := range must(format.Read(d.Store, p)).Files[1:] {
		switch f.Kind {
		case blocks.Dir:
			got = append(got, f.Path[1:]+"/")
		case blocks.Symlink:
			got = append(got, f.Path[1:]+"->"+f.Target)
		default:
			got = append(got, fmt.Sprintf("%s=%s", f.Path[1:], must(d.Store.ReadFile(f.CID))))
		}
	}
	if strings.Join(got, " ") != want {
		d.Errorf("the image has\n%s, want\n%s", strings.Join(got, " "), want)
	}
}

// archiveOf makes a tar of a folder and some more files.
func archiveOf(folder string, more map[string][]byte) []byte {
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	if folder != "" {
		must(0, w.AddFS(os.DirFS(folder)))
	}
	for file := range maps.Keys(more) {
		must(0, w.WriteHeader(&tar.Header{Name: "./" + file, Size: int64(len(more[file]))}))
		must(w.Write(more[file]))
	}
	must(0, w.Close())
	return buffer.Bytes()
}
