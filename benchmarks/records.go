package main

import "fmt"

// chatty measures a job whose tasks each write 16 KB to stderr, and reading its record afterwards.
func chatty(tasks int) func(*pool) ([]figure, error) {
	return func(p *pool) ([]figure, error) {
		var figures []figure
		for _, part := range []struct{ what, script string }{
			{fmt.Sprintf("%d tasks with 16 KB of stderr each", tasks), fmt.Sprintf(`seq %d | submit each "printf %%16000s {} >&2" 2>/dev/null`, tasks)},
			{"  their status", "submit status last"},
			{"  one task's log", fmt.Sprintf("test $(submit logs last --item %d 2>&1 | wc -c) -ge 16000", tasks-1)},
		} {
			seconds, err := timed(p.shell(part.script))()
			if err != nil {
				return nil, err
			}
			figures = append(figures, figure{what: part.what, moyai: seconds, unit: "s"})
		}
		return append(figures, p.peaks("me")...), nil
	}
}
