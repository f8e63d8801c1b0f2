package jobs_test

import (
	"errors"
	"testing"

	"github.com/moyai-net/moyai/jobs"
)

// wantPlaced requires any error to be a mistake with a file and a remedy.
func wantPlaced(t *testing.T, err error) {
	t.Helper()
	if mistake, ok := errors.AsType[*jobs.Error](err); err != nil && (!ok || mistake.Position.File == "" || mistake.Remedy == "") {
		t.Fatalf("%#v lacks a place or a remedy", err)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(everyKey)
	for _, c := range stepMistakes {
		f.Add("steps:\n- " + c.keys)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		_, err := jobs.Load(write(t, dir, "job.yaml", text), nil)
		wantPlaced(t, err)
	})
}

func FuzzTable(f *testing.F) {
	for _, text := range []string{"a,b\n1,\"2\n3\"\n", "sep=;\na;b\n 1 ;2;;\n", "\xff\xfea\x00\t\x00b\x00\n\x001\x00\t\x002\x00"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, err := loadTable(t, "a {}", text)
		wantPlaced(t, err)
	})
}

func FuzzLoadFunctions(f *testing.F) {
	f.Add(shout)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		functions, err := jobs.LoadFunctions(write(t, dir, "f.yaml", text))
		wantPlaced(t, err)
		// What a peer offers, its callers must accept.
		for _, function := range functions {
			if err := function.Validate(); err != nil {
				t.Fatal(err)
			}
		}
	})
}
