package planner_test

import (
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

func TestCheckpointsReachTheTaskButNotItsKey(t *testing.T) {
	resolve := func(keys string) (*planner.Bundle, task.Spec, task.Need) {
		b, err := planner.Pack(t.Context(), load(t, nil, `name: a, run: sim, each: ["x*"]`+keys), newStore().sources())
		must(t, err)
		plan, nodes, err := planner.New(b)
		must(t, err)
		spec, _, err := plan.Resolve(nodes[0].ID)
		must(t, err)
		return b, spec, plan.Needs()[0]
	}
	plainBundle, plain, plainNeed := resolve("")
	bundle, spec, need := resolve(`, checkpoint: ["./{}.cpt", "state/*.{}"]`)
	expect(t, "paths", spec.Checkpoint.Paths, `x\*.cpt state/*.x\*`)
	if spec.Checkpoint.Every != 10*time.Minute || !need.Features.Has(task.FeatureCheckpoint) {
		t.Errorf("the task is %+v, and needs %+v", spec.Checkpoint, need)
	}
	if task.KeyOf(spec, need) != task.KeyOf(plain, plainNeed) {
		t.Error("adding a checkpoint would repeat finished work")
	}
	if plain.Checkpoint != nil || len(plainNeed.Features) > 0 || plainBundle.Version != 1 || bundle.Version == 1 {
		t.Error("the first release must take the job without checkpoints, and only that one")
	}
}
