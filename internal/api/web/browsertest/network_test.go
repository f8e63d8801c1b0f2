package browsertest_test

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

const upper = `
name: upper
doc: "Upper-cases ` + markup + `"
params: [{name: text, type: file}, {name: result, mode: out, type: file}]
run: tr a-z A-Z < {text} > {result}`

func administers(b *browser) {
	mine, bobs := nodetest.Config(b, "me", 2), nodetest.Config(b, "bob", 1)
	mine.Labels, bobs.Labels = map[string]string{"site": "/tokyo/lab"}, map[string]string{"site": "/tokyo/office", "note": markup}
	mine.Offers = []string{filepath.Join(b.TempDir(), "upper.yaml")}
	nodetest.Write(b, mine.Offers[0], upper)
	me := b.starts(mine)
	bob := nodetest.Join(b, me.Node, bobs)
	nodetest.Must(b, bob.Pause(0))
	// Claims count whole seconds, so the first step takes two of CPU time.
	b.submitsFrom(bob, `{name: "`+markup+`", steps: [{run: 'trap "touch a; exit 0" XCPU; ulimit -St 2; while :; do :; done', out: [a]}, {in: [a], run: sleep 600}]}`, jobs.Options{})
	b.opens(me)
	b.clicks("Network")
	b.sees(".site .site", "officebob member")
	b.sees(".peer", markup)
	b.sees(".peer .path", "direct")
	b.sees(".load", "1 core · paused")
	b.sees(".function", "upper(text, result)")
	b.sees(".function tr", "resultoutfile")

	// A choice in the form must outlast the drawing that a search brings about.
	b.chooses("[name=role]", "admin")
	b.types("[type=search]", "OFFICE")
	b.counts(".peer", 1)
	b.clicks("Make an invite")
	token := strings.TrimPrefix(b.sees(".invitation pre", "peer join "), "peer join ")
	b.types("[type=search]", "")
	carol := nodetest.Config(b, "carol", 0)
	carol.Labels = map[string]string{"site": "/osaka/office"}
	nodetest.Must(b, nodetest.Start(b, carol).Join(nodetest.Context(b), token))
	b.sees(".peer", "carol admin")
	b.chooses("[name=role]", "member")
	b.sees(".grant", "1 machine join as admin")

	b.sees("tr", "bob"+markup+"running1 of 2 done · 1 running")
	b.sees(".load", "2 cores · 1 task running")
	b.sees(".card:has(.gifts)", "own claim")
	b.sees(".heading", "of all members, up to ")
	if age := evaluate[string](b, "ageOf([{answered: true, age_seconds: 3}, {answered: true, age_seconds: 90}, {age_seconds: 3000}])"); age != "up to 1m 30s old" {
		b.Errorf("the figures are %s", age)
	}
	b.inspects("network")
	b.doubleClicks("Cancel", "Cancel bob’s job")
	b.clicks("Cancel bob’s job")
	b.sees("[role=status]", "bob has been told")
	report, err := bob.Wait(nodetest.Context(b), "last", jobs.Watcher{})
	if !errors.Is(err, jobs.ErrCancelled) {
		b.Fatalf("bob's job gave: %v", err)
	}
	b.opensReport(report)
	b.sees(".badge", "cancelled by me")
}
