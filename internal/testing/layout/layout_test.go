// Package layout_test holds the module to the map in CONTRIBUTING.md.
package layout_test

import (
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/moyai-net/moyai/"

// pure packages decide, and leave goroutines, the disk and the network to their drivers.
var pure = []string{"internal/job/scheduler", "internal/job/failover"}

// readMap gives each folder that the map names the number of its layer, from the top.
func readMap(t *testing.T) map[string]int {
	text, err := os.ReadFile("../../../CONTRIBUTING.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(text), "| layer | folder | job |\n|---|---|---|\n")
	layers, layer, group := map[string]int{}, 0, ""
	for row := range strings.Lines(table) {
		cells := strings.Split(row, "|")
		if len(cells) < 4 {
			break
		}
		if strings.TrimSpace(cells[1]) != "" {
			layer++
		}
		for _, name := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(cells[2], -1) {
			if inner, ok := strings.CutPrefix(name[1], "…/"); ok {
				layers[path.Join(group, inner)] = layer
			} else {
				layers[name[1]], group = layer, path.Dir(name[1])
			}
		}
	}
	return layers
}

func TestTheMapIsTheTree(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	layers, found := readMap(t), map[string]bool{}
	// folderOf takes a package for part of the nearest folder on the map.
	folderOf := func(name string) string {
		for name != "." && layers[name] == 0 {
			name = path.Dir(name)
		}
		return name
	}
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		from := strings.TrimPrefix(paths[0], module)
		if found[folderOf(from)] = true; folderOf(from) == "." {
			t.Errorf("%s is not on the map", from)
		}
		for _, imported := range paths[1:] {
			to, ours := strings.CutPrefix(imported, module)
			switch sides := path.Dir(from) + " " + path.Dir(to); {
			case slices.Contains(pure, from) && (ours || slices.Contains([]string{"os", "net", "sync", "context"}, imported)):
				t.Errorf("%s imports %s, and must stay a pure state machine", from, imported)
			case !ours:
			case layers[folderOf(to)] < layers[folderOf(from)]:
				t.Errorf("%s imports %s, which is above it", from, to)
			case sides == "internal/job internal/work", sides == "internal/work internal/job":
				t.Errorf("%s imports %s, and the two ends of a job share only the protocol", from, to)
			}
		}
	}
	for folder := range layers {
		if !found[folder] {
			t.Errorf("the map has %s, and the tree has not", folder)
		}
	}
}

// A helper runs from its package's init. Were net/http among its imports, nearly all of libp2p would start before it.
func TestASlotsHelperStartsEarly(t *testing.T) {
	listing, err := exec.Command("go", "list", "-deps", module+"internal/work/runner").Output()
	if err != nil {
		t.Fatal(err)
	}
	if slices.Contains(strings.Fields(string(listing)), "net/http") {
		t.Error("internal/work/runner depends on net/http, probably through blocks")
	}
}
