package config

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/moyai-net/moyai/node"
)

func load(t *testing.T, home, file string, flags ...string) (node.Config, error) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(home, FileName), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	s := New()
	if err := s.Flags().Parse(flags); err != nil {
		t.Fatal(err)
	}
	err := s.Load(home)
	return s.Node, err
}

func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "MOYAI_") {
			os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

func TestFileAsPeopleWriteIt(t *testing.T) {
	const clean = "version: 1\nname: 007\nmax-disk: 2G\npublic: true\nlabel: {room: 1.10, wing: NO}\nshare: {ref: data}\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	home := t.TempDir()
	want := node.Config{Home: home, Slots: runtime.NumCPU(), Name: "007", MaxDisk: 2 << 30, Public: true,
		Labels: map[string]string{"room": "1.10", "wing": "NO"}, Shares: map[string]string{"ref": filepath.Join(home, "data")}}
	for name, file := range map[string]string{
		"clean":    clean,
		"Notepad":  "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":   utf16,
		"JSON":     `{"name": "007", "max_disk": "2 GiB", "public": true, "label": ["room=1.10", "wing=NO"], "share": "ref=data", "hours": null}`,
		"loose":    "---\n# mine\nname: '007'\nslots:\nmax_disk: 2gb\npublic: Yes\nlabel:\n  - room: 1.10\n  - wing=NO\nshare:\n  ref: ./data\n---\n",
		"in parts": "name: !text 007\nslots: NULL\n---\nnull\n---\nmax-disk: 2G\npublic: on\nlabel: {<<: {room: 1.10}, wing: NO}\nshare: ref=data",
		"repeated": "name: 007\nmax-disk: 2G\npublic: on\nlabel: room=1.10\nlabel: wing=NO\nshare: ref=data",
	} {
		if got, err := load(t, home, file); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v\nwant %+v", name, got, err, want)
		}
	}
}

func TestMistakesInTheFile(t *testing.T) {
	for file, want := range map[string]string{
		"name: a\nslot: 4":         ":2:1: unknown setting \"slot\"\n  did you mean \"slots\"?",
		"slots: many":              `:1:8: slots cannot be "many"`,
		"slots: 1\nslots: 2":       ":2:1: slots is given twice",
		"slots: [1, 2]":            ":1:8: slots takes one value here",
		"```yaml\nslots: 4\n```":   "remove the lines of backquotes",
		"name: a\nslots:\u00a04":   "no-break",
		"slots=4":                  ":1:1: this is not a setting",
		"label:\n\troom: 1":        ":2:1: broken YAML",
		"public: perhaps":          "true or false",
		"hours: evenings":          `:1:8: hours cannot be "evenings"`,
		"listen: [0.0.0.0:4001]":   "write an address as",
		"new-key: 1\nversion: 2":   ":2:10: this file has version 2",
		"name: caf\xe9":            "line 1 is not UTF-8",
		strings.Repeat("#", 2<<20): "larger than the limit",
	} {
		_, err := load(t, t.TempDir(), file)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), FileName) {
			t.Errorf("%.40q: got %v, want the file's name and %q", file, err, want)
		}
	}
}

// A list from a stronger source replaces that of a weaker one whole.
func TestFlagBeatsEnvironmentBeatsFile(t *testing.T) {
	t.Setenv("MOYAI_NAME", "environment")
	t.Setenv("MOYAI_LABEL", `a=1, "b=2,3"`)
	t.Setenv("MOYAI_ALLOW_NETWORK", "no")
	home := t.TempDir()
	got, err := load(t, home, "name: file\nlabel: c=4\nallow-network: true\nslots: 7\nmax-upload: 1M/s", "--name", "flag", "--when", "Always")
	want := node.Config{Home: home, Name: "flag", When: "always", Labels: map[string]string{"a": "1", "b": "2,3"}, Slots: 7, MaxUpload: 1 << 20}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}
