package registry

import (
	"strings"
	"testing"

	"github.com/moyai-net/moyai/jobs"
)

func eachJob(name, command string) *jobs.Job {
	return &jobs.Job{Name: name, Steps: []jobs.Step{{Name: "each", Run: command}}}
}

func TestAChosenNameIsToldWhole(t *testing.T) {
	for _, name := range []string{"lr=0.1", "run/3", "train it", "t", "train"} {
		if got := publicName(eachJob(name, "train it lr=0.1 run/3")); got != name {
			t.Errorf("%q is told as %q", name, got)
		}
	}
}

func TestOfADefaultNameOnlyTheProgramIsTold(t *testing.T) {
	for script, want := range map[string]string{
		"gzip -9 {}":                     "gzip",
		"/home/ann/patients/align.sh {}": "align.sh",
		"./run>secret.txt":               "run",
		"TOKEN=secret A=/b/c curl {}":    "curl",
		"TOKEN='a secret word' curl {}":  "each",
		`TOKEN=a\ secret curl`:           "each",
		"TOKEN=$(cat secret) curl":       "each",
		"TOKEN=secret":                   "each",
		"/home/ann/{}/run":               "each",
		`"/home/ann/my secret/run" {}`:   "each",
		"{}":                             "each",
	} {
		for _, command := range []string{script, "exec < {}; " + script} {
			if got := publicName(eachJob(strings.Fields(script)[0], command)); got != want {
				t.Errorf("%s is told as %q, want %q", command, got, want)
			}
		}
	}
}
