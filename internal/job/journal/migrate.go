package journal

import (
	"cmp"
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// migratingKey is in the meta bucket while outcomes may still be of format 1.
var migratingKey = []byte("migrating")

// migrate turns each outcome of format 1, which is one value, into records and lists. It
// goes job by job, and a later start goes on where this one was stopped.
func (j *Journal) migrate() error {
	var ended []string
	needed := false
	err := j.db.View(func(tx *bolt.Tx) error {
		meta := tx.Bucket(metaBucket)
		found, _ := wire.Unmarshal[int](meta.Get(versionKey))
		if needed = found < version || meta.Get(migratingKey) != nil; !needed {
			return nil
		}
		return tx.Bucket(outcomesBucket).ForEach(func(job, _ []byte) error {
			ended = append(ended, string(job))
			return nil
		})
	})
	if !needed || err != nil {
		return err
	}
	// From here on the first release refuses the file, which it would misread.
	j.write(func(tx *bolt.Tx) error {
		return errors.Join(tx.Bucket(metaBucket).Put(versionKey, wire.Marshal(version)), tx.Bucket(metaBucket).Put(migratingKey, []byte{1}))
	})
	for _, job := range ended {
		outcome, err := j.Outcome(job)
		if err == nil && outcome != nil && outcome.Totals == nil {
			j.Migrated, err = append(j.Migrated, job), j.migrateOutcome(job, outcome)
		}
		if err != nil && !errors.Is(err, home.ErrDamaged) { // the next start sets that job aside
			return err
		}
	}
	j.write(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Delete(migratingKey) })
	return nil
}

func (j *Journal) migrateOutcome(job string, o *Outcome) error {
	log, err := j.Log(job)
	if err != nil {
		return err
	}
	unforeseen := map[string]bool{}
	for _, name := range o.Unforeseen {
		unforeseen[name] = true
	}
	err = cmp.Or(
		log.Rows().Write(len(o.Tasks), func(i int) Row { return log.rowOf(o.Tasks[i]) }),
		log.Results().Write(len(o.Results), func(i int) Result {
			return Result{File: o.Results[i], Unforeseen: unforeseen[o.Results[i].Entry.Path]}
		}),
		log.Intermediates().Write(len(o.Intermediates), func(i int) string { return o.Intermediates[i] }))
	if err == nil {
		o.Summarize()
		j.SetOutcome(job, o)
	}
	return err
}

// Summarize replaces the whole lists of an outcome in format 1 with their totals.
func (o *Outcome) Summarize() {
	o.Totals = &Totals{}
	for _, t := range o.Tasks {
		o.Totals.Add(t.Report)
	}
	for _, result := range o.Results {
		o.Totals.Results.Add(result.Entry.Path)
	}
	for _, name := range o.Intermediates {
		o.Totals.Intermediates.Add(name)
	}
	o.Tasks, o.Results, o.Intermediates, o.Unforeseen = nil, nil, nil, nil
}

// rowOf gives a task a record of its own, since format 1 does not say which receipt was its.
func (l *Log) rowOf(t Task) Row {
	r := t.Report
	receipt := &task.Receipt{Stdout: t.Stdout, Stderr: []byte(r.Stderr), Wall: time.Duration(r.Seconds*float64(time.Second) + 0.5)}
	if r.Exit != 0 || r.Error != "" {
		receipt.Failure = &task.Failure{Exit: r.Exit, Reason: r.Error}
	}
	receipt.Stdout.Entry.Size = r.StdoutBytes
	return Row{Place: Place{t.Step, t.Branch, t.Number}, Item: r.Item, State: r.State, Attempts: r.Attempts, Withheld: !t.Stdout.Entry.CID.Defined(),
		Record: l.Append(Record{PeerName: r.Peer, Started: r.Started, Cached: r.Cached, Unsigned: receipt})}
}
