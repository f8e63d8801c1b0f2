package suggest_test

import (
	"testing"

	"github.com/moyai-net/moyai/internal/syntax/suggest"
)

func TestClosest(t *testing.T) {
	known := []string{"run", "in", "out", "needs", "retries", "allow_failure", "x", "日本語"}
	for word, want := range map[string]string{
		"rnu": "run", "RUN": "run", "outs": "out", "need": "needs", "retrys": "retries", "allow-failures": "allow_failure", "日本": "日本語",
		"command": "", "y": "", "": "",
	} {
		if got, ok := suggest.Closest(word, known); got != want || ok != (want != "") {
			t.Errorf("%q gives %q, %v; want %q", word, got, ok, want)
		}
	}
}
