package shell_test

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
)

// A repeated word must not change the quotes around the next value, which would then be run.
func TestRepeatedWordsKeepTheirValuesText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	around := []string{"", "", "a", " ", `"`, `'`, `"b"`, `'c'`, `\"`, `\'`, `$v`, `${v}`, `"'"`, "{x}"}
	values := []string{`;echo RAN;`, `'$(echo RAN)'`, `"$(echo RAN)" `, "`echo RAN`\\"}
	var scripts []string
	for range 2000 {
		pick := func() string { return around[random.IntN(len(around))] + around[random.IntN(len(around))] }
		script, err := shell.Compile("printf %s "+pick()+" "[:random.IntN(2)]+"{x}"+pick(), placeholder.Scope{Names: []string{"x"}})
		if err != nil {
			continue
		}
		if text, err := script.TextOfLists([]shell.List{{Values: values}}, true); err == nil {
			scripts = append(scripts, text+"; echo")
		}
	}
	if len(scripts) < 500 {
		t.Fatalf("only %d scripts could be made", len(scripts))
	}
	bash := exec.Command("bash")
	bash.Stdin = strings.NewReader(strings.Join(scripts, "\n"))
	out, err := bash.CombinedOutput()
	lines := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
	if err != nil || len(lines) != len(scripts) {
		t.Fatalf("%d scripts printed %d lines: %v", len(scripts), len(lines), err)
	}
	for i, line := range lines {
		for _, value := range values {
			if !strings.Contains(line, value) {
				t.Fatalf("%s printed %s, which lacks %s", scripts[i], line, value)
			}
		}
	}
}
