package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// fit does a fixed amount of work, which takes about a second with Python's start and the imports.
const fit = `import sys
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

seed = int(sys.argv[1])
forest = RandomForestClassifier(n_estimators=30, max_features=4 + seed % 8, random_state=seed)
print(seed, cross_val_score(forest, *load_digits(return_X_y=True), cv=3).mean())
`

// sweep fits models with a conda environment that only the submitter has.
func sweep(p *pool) ([]figure, error) {
	env, err := p.environment()
	if err != nil {
		return nil, err
	}
	if err := p.write("fit.py", fit); err != nil {
		return nil, err
	}
	script := func(text string) timer {
		return timed(p.shell(fmt.Sprintf("env='%s' fits=%d; %s", strings.ReplaceAll(env, "'", `'\''`), p.fits, text)))
	}
	// The thread pools get what a task's do.
	const atHome = `PATH="$env/bin:$PATH" OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 xargs -P2 -n1 python fit.py`
	floor := script(`seq $fits | ` + atHome + ` > floor.txt`)
	ours := script(`seq $fits | submit each --software "$env" --in fit.py 'python fit.py {}' > ours.txt`)
	same := script(`test $(wc -l < ours.txt) = $fits; sort -n ours.txt > sorted.txt; sort -n floor.txt | cmp - sorted.txt`)
	if _, err := script(`for worker in a b; do submit each --where name=$worker --env "E=$env" ': {}; test ! -e "$E/bin/python"' ::: 1; done`)(); err != nil {
		return nil, fmt.Errorf("the workers' tasks must not see %s: %w", env, err)
	}
	// The environment has been used at home, so it has its bytecode and is in the page cache.
	if _, err := script(`seq 2 | ` + atHome)(); err != nil {
		return nil, err
	}
	checked := func() (float64, error) {
		seconds, err := floor()
		if err == nil {
			_, err = same()
		}
		return seconds, err
	}
	first, err := versus(1, ours, checked)
	if err != nil {
		return nil, err
	}
	warm, err := versus(p.rounds, ours, checked)
	return []figure{
		warm.named(fmt.Sprintf("%d scikit-learn fits, warm", p.fits), "xargs -P2"),
		first.named("  the first job, which sends the environment", "xargs -P2"),
		{what: "  the first job's extra time", moyai: first.moyai - warm.moyai, unit: "s"},
		{what: "  one fit under xargs", moyai: 2 * warm.floor / float64(p.fits), unit: "s"},
	}, err
}

func (p *pool) environment() (string, error) {
	if p.env != "" {
		return filepath.Abs(p.env)
	}
	_, err := output(exec.Command("micromamba", "create", "-y", "-q", "-p", p.path("env"), "-c", "conda-forge", "python=3.12", "scikit-learn", "cloudpickle"))
	return p.path("env"), err
}
