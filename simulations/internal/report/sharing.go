package report

import (
	"fmt"

	"github.com/moyai-net/moyai/internal/cli/terminal"
)

// sharing is a table for a scenario with several jobs.
func (r Report) sharing() [][]string {
	if len(r.Scenario.Jobs) < 2 {
		return nil
	}
	rows := [][]string{nil, {"sharing", "busy while work waits", "all have work for"}}
	for _, name := range r.Scenario.Submitters {
		rows[1] = append(rows[1], terminal.Clean(name))
	}
	for _, v := range r.Variants {
		t := v.median()
		row := []string{v.Name(), percent(t.Use(), t.Offered > 0), seconds(t.Contested)}
		for _, share := range t.Shares() {
			row = append(row, percent(share, share >= 0))
		}
		rows = append(rows, row)
	}
	return rows
}

func percent(share float64, known bool) string {
	if !known {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}
