package main

import (
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"
)

// manyJobs starts all its submit processes at once, so their own cost counts too.
func manyJobs(p *pool) ([]figure, error) {
	const jobs, command = 500, "sleep 1 # {}"
	more := p.slots - 2 // beside a and b
	for name, slots := range map[string]int{"c": more / 3, "d": (more + 1) / 3, "e": (more + 2) / 3, "you": 0, "they": 0} {
		if err := p.add(name, slots); err != nil {
			return nil, err
		}
	}
	submitters := []string{"me", "you", "they"}
	f, err := versus(p.rounds, timed(func() error {
		var all errgroup.Group
		for i := range jobs {
			all.Go(func() error {
				_, err := output(p.command(submitters[i%len(submitters)], "submit", "each", command, ":::", strconv.Itoa(i)))
				return err
			})
		}
		return all.Wait()
	}), timed(p.shell(fmt.Sprintf("seq %d | submit each '%s'", jobs, command))))
	return []figure{f.named(fmt.Sprintf("500 one-task jobs of 1 s, 3 submitters, %d slots", p.slots), "one job")}, err
}
