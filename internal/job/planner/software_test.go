package planner_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// softwareSources give packages that bring the program that they are named after.
func softwareSources(asked *[]string) planner.Sources {
	source := func(image bool) planner.SoftwareSource {
		return func(_ context.Context, _ *jobs.Job, name string) (planner.Software, error) {
			if *asked = append(*asked, name); name == "lost" {
				return planner.Software{}, &jobs.Error{Message: "it is lost", Remedy: "find it"}
			}
			id := blocks.Sum([]byte(name))
			return planner.Software{Programs: []string{name},
				Package: task.Package{Folder: blocks.Entry{Kind: blocks.Dir, CID: id, Size: 1}, Identity: id, Image: image}}, nil
		}
	}
	sources := newStore().sources()
	sources.Software, sources.Image = source(false), source(true)
	return sources
}

func TestSoftwareTakesThePlaceOfTheProgramsThatItBrings(t *testing.T) {
	job := load(t, nil, `
		name: a, run: "tool | val | other", software: [tool, "{v}", tool]
		name: b, run: "tool | other", software: tool, image: base
		name: c, run: tool`)
	job.SearchPaths = map[string]string{"PATH": "/private"}
	var asked []string
	b, err := planner.Pack(t.Context(), job, softwareSources(&asked))
	must(t, err)
	expect(t, "packed", asked, "tool val base")
	if len(b.Files()) != 3 || strings.Contains(string(wire.Marshal(b)), "/private") {
		t.Errorf("keepers would get %+v", b)
	}
	plan, _, err := planner.New(b)
	must(t, err)
	for i, want := range []struct {
		programs, software string
		features           task.Features
	}{{"other", "tool val", task.Features{"software"}}, {"", "base tool", task.Features{"image", "software"}}, {"tool", "", nil}} {
		info := plan.Describe(false)[i]
		if strings.Join(info.Needs, " ") != want.programs || strings.Join(info.Software, " ") != want.software ||
			!slices.Equal(plan.Needs()[plan.NeedOf(i)].Features, want.features) {
			t.Errorf("step %d needs %+v", i, plan.Needs()[plan.NeedOf(i)])
		}
	}
}

func TestOnlyAJobWithSoftwareIsTooNewForTheFirstRelease(t *testing.T) {
	for steps, want := range map[string]int{"run: a": 1, "run: a, software: a": 2, "run: a, image: a": 2} {
		b, err := planner.Pack(t.Context(), load(t, nil, steps), softwareSources(new([]string)))
		must(t, err)
		if b.Version != want {
			t.Errorf("%s is in format %d", steps, b.Version)
		}
		if b.Software, b.Images = nil, nil; want == 2 {
			if _, _, err := planner.New(b); err == nil || !strings.Contains(err.Error(), "did not come with the job") {
				t.Errorf("%s without its package: %v", steps, err)
			}
		}
	}
}

func TestSoftwareThatCannotBeSentIsPointedAt(t *testing.T) {
	_, err := planner.Pack(t.Context(), load(t, nil, "name: a, run: a, software: [tool, lost]"), softwareSources(new([]string)))
	if want := "job.yaml:2:38: step \"a\" cannot send the software \"lost\": it is lost\n  find it"; err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestSpawnedStepsGetOnlyTheSoftwareOfTheirJob(t *testing.T) {
	b, err := planner.Pack(t.Context(), load(t, nil, "run: a, spawn: more, software: tool"), softwareSources(new([]string)))
	must(t, err)
	plan, _, err := planner.New(b)
	must(t, err)
	for key, allowed := range map[string]bool{"software: tool": true, "software: ~/.ssh": false, "image: tool": false} {
		err := plan.CheckSpawned(0, task.Spawned{File: "steps: [{run: a, " + key + "}]"})
		if allowed != (err == nil) || err != nil && !strings.Contains(err.Error(), "did not come with the job") {
			t.Errorf("%s: %v", key, err)
		}
	}
}
