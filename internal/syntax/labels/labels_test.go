package labels_test

import (
	"testing"

	"github.com/moyai-net/moyai/internal/syntax/labels"
)

func TestMatch(t *testing.T) {
	have := map[string]string{"site": "/tokyo/lab", "os": "linux", "team": "a/b"}
	for text, want := range map[string]bool{
		"site=/tokyo/lab": true, "site=/tokyo": true, "site=/tokyo/": true, "site=/": true, "os = linux": true,
		"site=/tok": false, "site=/tokyo/lab/desk": false, "site=tokyo": false, "team=a": false, "os=Linux": false, "gpu=": false,
	} {
		key, value, err := labels.Parse(text)
		if got := labels.Match(map[string]string{key: value}, have); got != want || err != nil {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	if key, _ := labels.Unmet(map[string]string{"zone": "a", "os": "linux", "team": "c"}, have); key != "team" {
		t.Errorf("the first unmet label is %q, want team", key)
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"", "site", "=tokyo"} {
		if _, _, err := labels.Parse(text); err == nil {
			t.Errorf("%q is taken", text)
		}
	}
}
