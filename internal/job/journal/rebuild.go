package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// rebuild puts a new journal in the place of one that is missing or damaged, as cause says.
// The old one stays until the new one is on disk.
func rebuild(path string, logger *slog.Logger, cause error) error {
	fresh, damaged := path+".new", errors.Is(cause, home.ErrDamaged)
	if err := remove(fresh); err != nil {
		return err
	}
	db, err := bolt.Open(fresh, 0o600, &bolt.Options{Timeout: time.Second})
	if err != nil {
		return err
	}
	defer os.Remove(fresh)
	var consequence string
	err = db.Update(func(tx *bolt.Tx) (err error) {
		if damaged {
			err = salvage(path, tx)
		}
		if err = cmp.Or(err, complete(tx)); err == nil {
			err = dropDamagedRows(tx.Bucket(tablesBucket))
		}
		if err == nil {
			consequence, err = dropDamagedJobs(tx)
		}
		return err
	})
	if err = errors.Join(err, db.Close()); err == nil && damaged {
		err = home.SetAside(path, logger, cause, consequence)
	}
	if err != nil {
		return err
	}
	return errors.Join(remove(path+rebuildSuffix), home.Rename(fresh, path))
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// salvage copies every entry that can be reached in a damaged file.
func salvage(path string, tx *bolt.Tx) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	p, _ := readPages(file)
	_ = p.walk(p.meta.Root, p.copyTo(tx.Cursor().Bucket(), true))
	return p.failure
}

func (p *pages) copyTo(bucket *bolt.Bucket, onlyBuckets bool) func(entry) error {
	return p.named(func(key []byte, e entry) error {
		if !e.isBucket && !onlyBuckets {
			value, err := p.bytes(e.value)
			if err != nil {
				return err
			}
			return bucket.Put(key, value)
		}
		_, sequence, err := p.bucketHead(e.value)
		if err != nil {
			return err
		}
		inner, err := bucket.CreateBucket(key)
		if err != nil {
			return err
		}
		return cmp.Or(inner.SetSequence(sequence), p.walkBucket(e.value, p.copyTo(inner, false)))
	})
}

// complete adds what every journal has.
func complete(tx *bolt.Tx) error {
	for _, name := range append(slices.Clip(buckets), tablesBucket) {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	meta := tx.Bucket(metaBucket)
	cpu, _ := wire.Unmarshal[time.Duration](meta.Get(cpuKey)) // or it counts from 0
	// What was salvaged may be of either format.
	return errors.Join(discard(meta, versionKey), discard(meta, cpuKey), discard(meta, migratingKey), meta.Put(migratingKey, []byte{1}),
		meta.Put(versionKey, wire.Marshal(version)), meta.Put(cpuKey, wire.Marshal(cpu)))
}

// discard removes a key, be it a value's or a bucket's.
func discard(bucket *bolt.Bucket, key []byte) error {
	if bucket.Bucket(key) != nil {
		return bucket.DeleteBucket(key)
	}
	return bucket.Delete(key)
}

// dropDamagedJobs leaves only the jobs that are whole, and says what that means for the user.
func dropDamagedJobs(tx *bolt.Tx) (consequence string, err error) {
	whole, kept := map[string]bool{}, 0
	var lost []string
	parts := []*bolt.Bucket{tx.Bucket(headersBucket), tx.Bucket(outcomesBucket), tx.Bucket(recordsBucket)}
	for _, part := range parts {
		cursor := part.Cursor()
		for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
			job := string(key)
			if _, known := whole[job]; known {
				continue
			}
			if whole[job] = isWhole(tx, job); whole[job] {
				kept++
			} else {
				lost = append(lost, job)
			}
		}
	}
	var names []string
	for _, job := range lost {
		for _, part := range append(parts, tx.Bucket(tablesBucket)) {
			err = cmp.Or(err, discard(part, []byte(job)))
		}
		if len(names) < 10 && strings.Trim(job, "0123456789abcdef") == "" {
			names = append(names, job)
		}
	}
	consequence = fmt.Sprintf("jobs recovered: %d. Any job that submit jobs no longer lists must be run again, unless its results were written", kept)
	if len(names) > 0 {
		consequence += ". Among them: " + strings.Join(names, " ")
	}
	return consequence, err
}

func isWhole(tx *bolt.Tx, job string) bool {
	header, headerErr := readHeader(tx, []byte(job), tx.Bucket(headersBucket).Get([]byte(job)))
	outcome, outcomeErr := readOutcome(tx, job)
	return cmp.Or(headerErr, outcomeErr, checkRecords(tx, job), checkLists(tx, job, outcome)) == nil && (outcome != nil || header.Summary.Ended.IsZero())
}
