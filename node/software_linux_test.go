package node_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/jobs"
)

// makeSoftware makes a virtual environment with an editable install, a folder
// laid out as conda would, and a program with a library of its own.
const makeSoftware = `
/usr/bin/python3 -m venv --without-pip venv
mkdir -p src lib conda/{bin,conda-meta,etc/conda/activate.d}
echo 'word = "editable"' > src/mine.py
echo $PWD/src > $(echo venv/lib/*/site-packages)/mine.pth
printf '#!%s\nimport mine, ssl; print(mine.word)' $PWD/venv/bin/python > venv/bin/entry; chmod +x venv/bin/entry

echo padded > conda/word
echo 'export ACTIVE=$(cat $CONDA_PREFIX/word | tr a-z A-Z)' > conda/etc/conda/activate.d/a.sh
gcc -xc - -o conda/bin/padded -s <<END
#include <unistd.h>
char file[400] = "$PWD/conda/word";
int main() { execlp("cat", "cat", file, NULL); }
END

echo 'int answer(void) { return 42; }' | gcc -xc -shared -fPIC -o lib/libanswer.so -
echo 'int answer(void), printf(const char *, ...); int main() { printf("%d\n", answer()); }' | gcc -xc - -Llib -lanswer -Wl,-rpath,$PWD/lib -o oracle
`

func TestSoftwareRunsOnPeersThatLackIt(t *testing.T) {
	t.Parallel()
	job := nodetest.Job(t, `
steps:
  - name: use
    software: [venv, conda, ./oracle]
    run: entry; padded; echo $ACTIVE; oracle
`)
	build := exec.CommandContext(t.Context(), "bash", "-ec", makeSoftware)
	build.Dir = job.Dir
	if out, err := build.CombinedOutput(); err != nil {
		skip.OutsideCI(t, "needs python3 and gcc: %v: %s", err, out)
	}
	me, workers := nodetest.Pool(t, "probe")
	if best := workers[0].Status().Sandbox; best != "namespaces" {
		skip.OutsideCI(t, "the best sandbox here is %s", best)
	}
	for _, sandbox := range []string{"namespaces", "landlock"} {
		config := nodetest.Config(t, sandbox, 1)
		config.Sandbox = sandbox
		nodetest.Join(t, me, config)
		job.Steps[0].Where = map[string]string{"name": sandbox}
		_, out, err := nodetest.Run(t, me, job, jobs.Options{})
		if got := strings.Join(strings.Fields(out), " "); err != nil || got != "editable padded PADDED 42" {
			t.Errorf("under %s: printed %q: %v", sandbox, got, err)
		}
	}
}
