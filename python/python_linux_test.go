// Package python_test runs the Python package's tests, against the commands of this checkout.
package python_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/desktest"
	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/testing/testbin"
)

func TestThePythonPackage(t *testing.T) {
	const noConda = 127
	folder, err := exec.Command("./tools").Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && failed.ExitCode() == noConda {
		skip.OutsideCI(t, "%s", failed.Stderr)
	} else if ok {
		t.Fatalf("installing the tools: %v\n%s", err, failed.Stderr)
	} else if err != nil {
		t.Fatal(err)
	}
	pytest := exec.Command(filepath.Join(strings.TrimSpace(string(folder)), "bin", "pytest"), "-q")
	pytest.Env = append(append(os.Environ(), "MOYAI_BIN="+filepath.Dir(testbin.Path(t, "peer"))), desktest.Nowhere()...)
	output, err := pytest.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatalf("pytest ended with %v", err)
	}
}
