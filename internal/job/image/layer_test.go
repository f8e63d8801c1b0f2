package image

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"

	format "github.com/moyai-net/moyai/internal/protocol/software"
)

func TestLayersMerge(t *testing.T) {
	d := newDesk(t)
	for about, test := range map[string]struct{ layers, want string }{
		"an upper file wins":               {"a=1 b=1 | ./a=2", "a=2 b=1"},
		"whiteouts":                        {"a=1 d/ d/x=1 b=1 | .wh.a .wh.d .wh.none lost/.wh.x", "b=1"},
		"a whiteout spares its own layer":  {"d/old=1 | d/new=2 .wh.d a=2 .wh.a", "a=2 d/ d/new=2"},
		"removed and made again":           {"d/old=1 | .wh.d | d/ d/new=3", "d/ d/new=3"},
		"opaque, listed first":             {"d/x=1 d/s/y=1 e=1 | d/ d/.wh..wh..opq d/s/z=2", "d/ d/s/ d/s/z=2 e=1"},
		"opaque, listed last":              {"d/x=1 d/s/y=1 | d/s/ d/s/z=2 d/.wh..wh..opq", "d/ d/s/ d/s/z=2"},
		"the storage driver's own":         {"a=1 | .wh..wh.plnk/ .wh..wh.plnk/1=x", "a=1"},
		"a file over a folder and back":    {"d/x=1 f=1 | d=2 f/ f/y=2", "d=2 f/ f/y=2"},
		"a folder over a link replaces it": {"real/x=1 l->real | l/ l/y=2", "l/ l/y=2 real/ real/x=1"},
		"a file over a link replaces it":   {"t=1 l->t | l=2", "l=2 t=1"},
		"hard links keep their content":    {"a=1 b=>a l->a | c=>./b m=>l a=2 .wh.b", "a=2 c=1 l->a m->a"},
		"links stay as written":            {"abs->/etc/shadow up->../../../x", "abs->/etc/shadow up->../../../x"},
		"merged /usr":                      {"usr/bin/old=1 bin->usr/bin | bin/new=2 bin/.wh.old bin/same=>bin/new", "bin->usr/bin usr/ usr/bin/ usr/bin/new=2 usr/bin/same=2"},
		"links lead only inside":           {"d/abs->/etc d/up->../../../tmp | d/abs/a=1 d/up/b=2 ../../c=3", "c=3 d/ d/abs->/etc d/up->../../../tmp etc/ etc/a=1 tmp/ tmp/b=2"},
		"devices are left out":             {"a=1 dev/null! | a! dev/zero=>dev/null", "dev/"},
		"names that other systems refuse":  {`A=1 a=2 nul=3 b:c\d=4`, `A=1 a=2 b:c\d=4 nul=3`},
	} {
		t.Run(about, func(t *testing.T) {
			var layers [][]byte
			for entries := range strings.SplitSeq(test.layers, "|") {
				layers = append(layers, tarOf(entries))
			}
			d.T = t
			d.holds(d.send(d.write("app.tar", saved(imageOf(layers...)))), test.want)
		})
	}
}

func TestModesTimesAndVariables(t *testing.T) {
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	check(t, w.WriteHeader(&tar.Header{Name: "su", Mode: 0o4755, ModTime: built}))
	check(t, w.WriteHeader(&tar.Header{Name: "shadow", ModTime: built}))
	check(t, w.WriteHeader(&tar.Header{Name: "closed/", Typeflag: tar.TypeDir, ModTime: built}))
	check(t, w.Close())
	d := newDesk(t)
	index := must(format.Read(d.Store, d.send(d.write("app.tar", saved(imageOf(buffer.Bytes()))))))
	for file, mode := range map[string]fs.FileMode{"/su": 0o755, "/shadow": 0o400, "/closed": 0o500} {
		if f, _ := index.Find(file); f.Mode != mode || f.Modified != built.UnixNano() {
			t.Errorf("%s is %+v, want mode %v and its time", file, f, mode)
		}
	}
	if want := []string{"TOOL=7", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}; !slices.Equal(index.Env, want) {
		t.Errorf("the variables are %q", index.Env)
	}
}

func TestBadLayers(t *testing.T) {
	d := newDesk(t)
	for entries, cause := range map[string]string{
		"a->b b->a a/x=1":                "too many links",
		"h=>/etc/passwd":                 "no file of the image",
		"d/ h=>d":                        "no file of the image",
		strings.Repeat("d/", 2100) + "x": "too long",
	} {
		d.refuses(d.write("app.tar", saved(imageOf(tarOf(entries)))), cause)
	}
	var huge bytes.Buffer
	check(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: maxBytes + 1}))
	d.refuses(d.write("app.tar", saved(imageOf(huge.Bytes()))), "at most 256 GiB")
}

func TestUnpackingIsBounded(t *testing.T) {
	d := newDesk(t)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for about, test := range map[string]struct {
		ctx  context.Context
		data []byte
		want error
	}{
		"within bounds":         {t.Context(), tarOf("a=12345 b=>a"), nil},
		"entries":               {t.Context(), tarOf("a .wh.a a .wh.a a .wh.a"), errTooMany},
		"folders never listed":  {t.Context(), tarOf("a/b/c/d/e/f"), errTooMany},
		"names":                 {t.Context(), tarOf("l->" + strings.Repeat("x", 200)), errTooMany},
		"hard links":            {t.Context(), tarOf("a=12345 b=>a c=>a"), errTooLarge},
		"bytes behind the last": {t.Context(), append(tarOf("a"), make([]byte, 1<<20)...), errTooLarge},
		"an interrupt":          {stopped, tarOf("a"), context.Canceled},
	} {
		r := newRoot(d.Store, d.Pin)
		r.budget = &budget{entries: 5, names: 100, read: 1 << 19, sizes: 10}
		l := layer{open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(gzipOf(test.data))), nil }}
		if err := r.unpack(test.ctx, l, digestOf(test.data), io.Discard); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", about, err, test.want)
		}
	}
}
