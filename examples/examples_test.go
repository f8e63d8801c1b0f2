//go:build unix

// Package examples_test runs each example as its first lines tell users to.
package examples_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/desktest"
	"github.com/moyai-net/moyai/internal/testing/testbin"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// run runs a copy of an example outside the checkout, and returns the copy's folder and the job's stdout.
func run(t *testing.T, example string, flags ...string) (dir, stdout string) {
	t.Helper()
	dir = t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(example)); err != nil {
		t.Fatal(err)
	}
	if err := os.RemoveAll(filepath.Join(dir, "results")); err != nil {
		t.Fatal(err)
	}
	before := names(dir)
	var stderr bytes.Buffer
	cmd := exec.Command(testbin.Path(t, "submit"), append([]string{"run", "job.yaml"}, flags...)...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(desktest.Nowhere(), "PATH="+os.Getenv("PATH"), "MOYAI_HOME="+t.TempDir())
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	// Git ignores results/, and nothing else.
	if after := slices.DeleteFunc(names(dir), func(name string) bool { return name == "results" }); !slices.Equal(before, after) {
		t.Errorf("beside results, the folder held %q and now holds %q", before, after)
	}
	return dir, string(output)
}

func names(dir string) (names []string) {
	for _, entry := range must(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	return names
}

func read(path ...string) string { return string(must(os.ReadFile(filepath.Join(path...)))) }

func TestWordCount(t *testing.T) {
	dir, stdout := run(t, "wordcount", "--local", "3")
	checkCounts(t, dir, stdout, read(dir, "roof.txt"))
}

func TestTheREADMEsFirstCommand(t *testing.T) {
	line, dir := regexp.MustCompile(`(?m)^go run [^#\n]*`).FindString(read("../README.md")), t.TempDir()
	cmd := exec.Command("sh", "-c", line+` --dir "$0"`, dir)
	// Without cgo it shares the packages that were compiled for the other tests.
	cmd.Dir, cmd.Stderr, cmd.Env = "..", t.Output(), append(os.Environ(), "CGO_ENABLED=0", "MOYAI_HOME="+t.TempDir())
	checkCounts(t, dir, string(must(cmd.Output())), read("wordcount/roof.txt"))
}

func TestStreamedWordCount(t *testing.T) {
	dir, stdout := run(t, "streamed", "--local", "3")
	checkCounts(t, dir, stdout, read(dir, "job.yaml")+read(dir, "poem.txt"))
}

func TestSearch(t *testing.T) {
	if _, stdout := run(t, "search", "--local", "3"); stdout != "92\n" {
		t.Errorf("found %q ways to place eight queens, want 92", stdout)
	}
}

func checkCounts(t *testing.T, dir, stdout, text string) {
	t.Helper()
	counts := map[string]int{}
	for _, word := range regexp.MustCompile(`[a-z]+`).FindAllString(strings.ToLower(text), -1) {
		counts[word]++
	}
	words := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(words, func(a, b string) int { return counts[b] - counts[a] })
	var lines []string
	for _, word := range words {
		lines = append(lines, fmt.Sprintln(counts[word], word))
	}
	if got, want := read(dir, "results/counts.txt"), strings.Join(lines, ""); got != want {
		t.Errorf("counts.txt holds\n%s\nwant\n%s", got, want)
	}
	if want := strings.Join(lines[:5], ""); stdout != want {
		t.Errorf("printed\n%s\nwant\n%s", stdout, want)
	}
}

func TestMatrices(t *testing.T) {
	const size = 20
	dir, _ := run(t, "matrices", "--local", "2", "--offer", "multiply.yaml", "--set", fmt.Sprint("size=", size))

	type matrix [size][size]int
	load := func(name string) (m matrix) {
		for i, row := range strings.Split(strings.TrimSpace(read(dir, "results", name+".txt")), "\n") {
			for j, cell := range strings.Fields(row) {
				m[i][j] = must(strconv.Atoi(cell))
			}
		}
		return m
	}
	times := func(left, right matrix) (product matrix) {
		for i := range size {
			for j := range size {
				for k := range size {
					product[i][j] += left[i][k] * right[k][j]
				}
			}
		}
		return product
	}
	want := times(times(load("A"), load("B")), times(load("C"), load("D")))
	if got := load("G"); got != want || want[size-1][size-1] == 0 {
		t.Errorf("G is\n%v\nwant\n%v", got, want)
	}
}
