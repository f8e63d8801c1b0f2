package main

import "testing"

func TestDefaultNameTellsOnlyTheProgram(t *testing.T) {
	for script, want := range map[string]string{
		"gzip -9 {}":                       "gzip",
		"  /home/ann/patients/align.sh {}": "align.sh",
		"./run>secret.txt":                 "run",
		"TOKEN=secret A=/b/c curl {}":      "curl",
		"TOKEN='a secret word' curl {}":    "each",
		`TOKEN=a\ secret curl`:             "each",
		"TOKEN=$(cat secret) curl":         "each",
		"TOKEN=secret":                     "each",
		"/home/ann/{}/run":                 "each",
		`"/home/ann/my secret/run" {}`:     "each",
		"{}":                               "each",
	} {
		if got := defaultName(script); got != want {
			t.Errorf("%s is named %q, want %q", script, got, want)
		}
	}
}
