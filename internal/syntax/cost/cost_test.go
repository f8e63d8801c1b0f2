package cost

import (
	"fmt"
	"math"
	"testing"
)

func TestOf(t *testing.T) {
	args := map[string]Argument{"text": {Number: math.NaN(), Size: 100}, "n": {Number: 3, Size: 1}}
	for text, want := range map[string]float64{
		"size(text) * sqrt(size(text))": 1000, "n ** 2 + n ^ 2 - 0.5": 17.5, "-n / 2": -1.5, "max(n, 7) * min(n, 7) + log(1)": 21,
		"text * 2": math.NaN(), "sum(1..1000000000)": math.NaN(), "n > 1 ? 1 : 2": math.NaN(),
	} {
		if got := Parse(text).Of(args); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
	if Parse("") != nil || Parse("n *") != nil {
		t.Error("an empty or broken cost gave a formula")
	}
}
