package journal

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"sync"

	bolt "go.etcd.io/bbolt"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// pageBytes is where [Log.Read] ends a page.
const pageBytes = 1 << 20

// Log is one job's records, numbered from 1. It is safe for concurrent use.
type Log struct {
	journal *Journal
	job     string

	mu    sync.Mutex
	count uint64
	// fresh are the last records, which may not be on disk yet.
	fresh [][]byte
	added int64

	saved checkpoints
}

// Log returns a job's records. Only its first call for a job reads the disk.
func (j *Journal) Log(job string) (*Log, error) {
	j.opening.Lock()
	defer j.opening.Unlock()
	if j.logs[job] == nil {
		l := &Log{journal: j, job: job}
		if err := j.db.View(func(tx *bolt.Tx) error {
			if err := j.db.checkJob(tx, job); err != nil {
				return err
			}
			if records := l.bucket(tx); records != nil {
				l.count = records.Sequence()
			}
			return l.loadCheckpoints(tx)
		}); err != nil {
			return nil, err
		}
		j.logs[job] = l
	}
	return j.logs[job], nil
}

func (l *Log) bucket(tx *bolt.Tx) *bolt.Bucket { return tx.Bucket(recordsBucket).Bucket([]byte(l.job)) }

// Append adds a record and returns its number. It does not wait for the disk.
func (l *Log) Append(record Record) uint64 {
	data := wire.MarshalChecked(record)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count, l.added, l.fresh = l.count+1, l.added+int64(len(data)), append(l.fresh, data)
	number := l.count
	l.journal.write(func(tx *bolt.Tx) error {
		records, err := tx.Bucket(recordsBucket).CreateBucketIfNotExists([]byte(l.job))
		if err != nil {
			return err
		}
		tx.OnCommit(func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.fresh[0], l.fresh = nil, l.fresh[1:]
		})
		records.FillPercent = 1 // keys only grow
		return cmp.Or(records.SetSequence(number), records.Put(recordKey(number), data))
	})
	return number
}

// Count returns the number of the last record.
func (l *Log) Count() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.count
}

// Added returns the size of the records that this process has appended.
func (l *Log) Added() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.added
}

// Stored returns the size of the records on disk.
func (l *Log) Stored() (size int64, err error) {
	err = l.journal.read(func(tx *bolt.Tx) error {
		if records := l.bucket(tx); records != nil {
			size = int64(records.Stats().LeafAlloc)
		}
		if saved := l.savedTable().bucket(tx); saved != nil {
			size += int64(saved.Stats().LeafAlloc)
		}
		return nil
	})
	return size, err
}

// Read returns the next page of records after a number, once they are on disk. It is empty at the end.
func (l *Log) Read(after uint64) (records []Record, err error) {
	if after >= l.Count() {
		return nil, nil
	}
	err = l.journal.read(func(tx *bolt.Tx) error {
		bucket := l.bucket(tx)
		for size := 0; bucket != nil && after < bucket.Sequence() && len(records) < PageRows && size < pageBytes; {
			after++
			record, err := l.resolve(tx, bucket.Get(recordKey(after)))
			if err != nil {
				return err
			}
			for _, receipt := range record.Receipts {
				size += len(receipt.Body)
			}
			records = append(records, record)
		}
		return nil
	})
	return records, err
}

// Scan calls use for every record after a number.
func (l *Log) Scan(after uint64, use func(number uint64, record Record)) error {
	for {
		records, err := l.Read(after)
		if len(records) == 0 || err != nil {
			return err
		}
		for _, record := range records {
			after++
			use(after, record)
		}
	}
}

// Get returns records by their numbers. It waits for no commit, so that output is not held up.
func (l *Log) Get(numbers ...uint64) (map[uint64]Record, error) {
	found, fresh := map[uint64]Record{}, map[uint64][]byte{}
	l.mu.Lock()
	for _, number := range numbers {
		if behind := l.count - number; behind < uint64(len(l.fresh)) {
			fresh[number] = l.fresh[len(l.fresh)-1-int(behind)]
		}
	}
	l.mu.Unlock()
	var stored []uint64
	for _, number := range numbers {
		if record, err := wire.UnmarshalChecked[Record](fresh[number]); err == nil && record.Reuses == (Ref{}) {
			found[number] = record
		} else {
			stored = append(stored, number)
		}
	}
	if len(stored) == 0 {
		return found, nil
	}
	return found, l.journal.db.View(func(tx *bolt.Tx) (err error) {
		bucket := l.bucket(tx)
		for i := 0; i < len(stored) && err == nil; i++ {
			data := fresh[stored[i]]
			if data == nil && bucket == nil {
				return fmt.Errorf("the job %s has been forgotten", l.job)
			} else if data == nil {
				data = bucket.Get(recordKey(stored[i]))
			}
			found[stored[i]], err = l.resolve(tx, data)
		}
		return err
	})
}

// resolve decodes a record, and fills in what it has from an earlier job. If that job is lost, it stays empty.
func (l *Log) resolve(tx *bolt.Tx, data []byte) (Record, error) {
	record, err := decodeRecord(tx, l.job, data)
	ref := record.Reuses
	if err != nil || ref == (Ref{}) || l.journal.db.checkJob(tx, ref.Job) != nil {
		return record, err
	}
	earlier := tx.Bucket(recordsBucket).Bucket([]byte(ref.Job))
	if earlier == nil {
		return record, nil
	}
	original, err := decodeRecord(tx, ref.Job, earlier.Get(recordKey(ref.Number)))
	original.Reuses, original.Holders, original.Cached = ref, record.Holders, true
	return original, err
}

func decodeRecord(tx *bolt.Tx, job string, data []byte) (Record, error) {
	record, err := wire.UnmarshalChecked[Record](data)
	if err != nil {
		err = badJob(tx, job, "record")
	}
	return record, err
}

func recordKey(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }
