package pool

import (
	"math"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/golden"
	"github.com/moyai-net/moyai/jobs"
)

func TestGolden(t *testing.T) {
	golden.Text(t, "protocol", poolProtocol)
	golden.Message[Report](t, "Report")
}

func TestAReportIsHeldToItsLimits(t *testing.T) {
	_, submitter := golden.Identity(1)
	text := "\x1b[2J\u202e\xff" + strings.Repeat("é", maxText)
	report := Report{Slots: -1, Running: math.MaxInt, Busy: text, Version: text, Jobs: []LiveJob{{ID: "\x1b[2J"}}}
	for range maxJobs + 3 {
		report.Jobs = append(report.Jobs, LiveJob{ID: "0123456789abcdef", Name: text, State: jobs.State(text), Submitter: submitter, Served: true,
			Counts: Counts{math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt}})
	}
	report.tidy()
	if report.Slots != 0 || report.Running != maxCount || len(report.Jobs) != maxJobs || report.Unlisted != 3 {
		t.Errorf("%d slots, %d running, %d jobs and %d more", report.Slots, report.Running, len(report.Jobs), report.Unlisted)
	}
	for _, tidied := range []string{report.Busy, report.Version, report.Jobs[0].Name, string(report.Jobs[0].State)} {
		if !strings.HasPrefix(tidied, "?[2J??é") || len(tidied) > maxText {
			t.Errorf("a text reads %q", tidied)
		}
	}
	if size := len(wire.Marshal(report)); size > maxReport {
		t.Errorf("the largest report has %d bytes, and others read %d", size, maxReport)
	}
}
