package main

import (
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"
)

// manyJobs starts all its submit processes at once, so their own cost counts too.
func manyJobs(p *pool) ([]figure, error) {
	const jobs, command = 500, "sleep 1 # {}"
	// With a and b that makes 20 slots.
	for name, slots := range map[string]int{"c": 6, "d": 6, "e": 6, "you": 0, "they": 0} {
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
	return []figure{f.named("500 one-task jobs of 1 s, 3 submitters, 20 slots", "one job")}, err
}
