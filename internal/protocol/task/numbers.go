package task

import (
	"slices"
	"strconv"
	"strings"
)

// The variables in which GNU parallel's users look for [Assign.Number] and [Assign.Slot].
const NumberVariable, SlotVariable = "PARALLEL_SEQ", "PARALLEL_JOBSLOT"

// FeatureSlot is the feature of a need whose tasks cannot do without [Assign.Slot].
const FeatureSlot Feature = "slot"

// NumberedSpec is the spec with the variables for the task's numbers, unless it sets those itself.
func (a *Assign) NumberedSpec() Spec {
	spec := a.Spec
	set := func(name string, number int) {
		if number > 0 && !slices.ContainsFunc(spec.Env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") }) {
			spec.Env = append(slices.Clip(spec.Env), name+"="+strconv.Itoa(number))
		}
	}
	set(NumberVariable, a.Number)
	set(SlotVariable, a.Slot)
	return spec
}
