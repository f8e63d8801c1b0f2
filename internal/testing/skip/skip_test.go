package skip

import (
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"
)

func TestASkipFailsOnlyInCI(t *testing.T) {
	const child = "MOYAI_TEST_SKIPPER"
	if os.Getenv(child) != "" {
		OutsideCI(t, "no %s", "sandbox")
	}
	for value, want := range map[string]string{"": "--- SKIP", "1": "--- FAIL"} {
		again := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), child+"=1", variable+"="+value)
		if output, _ := again.CombinedOutput(); !strings.Contains(string(output), want) || !strings.Contains(string(output), "no sandbox") {
			t.Errorf("with %s=%s the test gave:\n%s", variable, value, output)
		}
	}
}

func TestNoTestSkipsInAnotherWay(t *testing.T) {
	skips := map[string]*regexp.Regexp{
		".go":    regexp.MustCompile(`\b(t|tb|b|f)\.Skip(f|Now)?\(.*`),
		".txtar": regexp.MustCompile(`(?m)^(\[\S+\] )*(skip|stop)\b.*`),
	}
	module := os.DirFS("../../..")
	err := fs.WalkDir(module, ".", func(name string, _ fs.DirEntry, err error) error {
		if name == ".git" || name == "bin" || name == "internal/testing/skip" {
			return fs.SkipDir
		}
		pattern := skips[path.Ext(name)]
		if err != nil || pattern == nil {
			return err
		}
		text, err := fs.ReadFile(module, name)
		for _, found := range pattern.FindAll(text, -1) {
			if !strings.HasPrefix(string(found), "[lacks:") {
				t.Errorf("%s has %s: call skip.OutsideCI, or in a script write [lacks:PROGRAM] skip", name, found)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
