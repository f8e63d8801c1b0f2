// Command benchmarks times the built commands on this machine, each workload
// beside the least that the same work can cost. Its peers use only loopback.
//
//	go run ./benchmarks [-rounds N] [-user NAME] [-env DIR] [-fits N] [-slots N] [WORKLOAD...]
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
)

// figure is one line of the table. With no floor, it stands alone.
type figure struct {
	what         string
	moyai, floor float64
	unit         string
	floorName    string
}

type options struct {
	rounds, fits, slots int
	user, env           string
}

func main() {
	var o options
	flag.IntVar(&o.rounds, "rounds", 3, "how often each workload and its floor take turns")
	flag.StringVar(&o.user, "user", "", "an account to run the daemons, submit and the floors as; needs root and setpriv")
	flag.StringVar(&o.env, "env", "", "a conda environment with scikit-learn and cloudpickle, for sweep and python (default: make one with micromamba)")
	flag.IntVar(&o.fits, "fits", 60, "how many tasks sweep has")
	flag.IntVar(&o.slots, "slots", 20, "how many slots jobs has, from 2")
	flag.Parse()
	o.rounds, o.fits, o.slots = max(o.rounds, 1), max(o.fits, 1), max(o.slots, 2)
	if err := run(o, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "benchmarks:", err)
		os.Exit(1)
	}
}

func run(o options, names []string) (err error) {
	var known []string
	var chosen []workload
	for _, w := range workloads {
		if known = append(known, w.name); slices.Contains(names, w.name) || len(names) == 0 && !w.large {
			chosen = append(chosen, w)
		}
	}
	if len(chosen) < len(names) {
		return fmt.Errorf("the workloads are %q", known)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer func() { err = errors.Join(err, table.Flush()) }()
	fmt.Fprintln(table, "workload\tMoyai\tfloor\t\tratio")
	for _, w := range chosen {
		figures, err := measure(w, o)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		for _, f := range figures {
			if fmt.Fprintf(table, "%s\t%.4g %s\t", f.what, f.moyai, f.unit); f.floor == 0 {
				fmt.Fprintln(table, "\t\t")
			} else {
				fmt.Fprintf(table, "%.4g %s\t%s\t%.2f\n", f.floor, f.unit, f.floorName, f.moyai/f.floor)
			}
		}
	}
	return nil
}

// measure gives a workload new peers, so that none inherits another's memory.
func measure(w workload, o options) (figures []figure, err error) {
	p, err := newPool(o)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.close()) }()
	if err := p.start(); err != nil {
		return nil, err
	}
	return w.run(p)
}
