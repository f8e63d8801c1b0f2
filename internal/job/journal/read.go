package journal

import (
	"bytes"
	"encoding/binary"
	"fmt"

	bolt "go.etcd.io/bbolt"

	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

func badJob(tx *bolt.Tx, job, part string) error {
	return home.Damaged(tx.DB().Path(), fmt.Errorf("bad %s of job %.32q", part, job))
}

func readHeader(tx *bolt.Tx, job, data []byte) (Header, error) {
	header, err := wire.UnmarshalChecked[Header](data)
	if err != nil || header.Summary.ID != string(job) {
		return header, badJob(tx, string(job), "header")
	}
	return header, nil
}

func readHeaders(tx *bolt.Tx) (headers []Header, err error) {
	err = tx.Bucket(headersBucket).ForEach(func(job, data []byte) error {
		header, err := readHeader(tx, job, data)
		headers = append(headers, header)
		return err
	})
	return headers, err
}

func readOutcome(tx *bolt.Tx, job string) (*Outcome, error) {
	data := tx.Bucket(outcomesBucket).Get([]byte(job))
	if data == nil {
		return nil, nil
	}
	outcome, err := wire.UnmarshalChecked[*Outcome](data)
	if err != nil {
		return nil, badJob(tx, job, "outcome")
	}
	return outcome, nil
}

func recordKey(sequence uint64) []byte { return binary.BigEndian.AppendUint64(nil, sequence) }

// readRecords finds a missing record too, since they are numbered from 1 with no gaps.
func readRecords(tx *bolt.Tx, job string, skip, limit int) (records []Record, err error) {
	bucket := tx.Bucket(recordsBucket).Bucket([]byte(job))
	if bucket == nil {
		return nil, nil
	}
	cursor, next := bucket.Cursor(), uint64(skip)+1
	for key, data := cursor.Seek(recordKey(next)); (key != nil || next <= bucket.Sequence()) && len(records) < limit; key, data = cursor.Next() {
		record, err := wire.UnmarshalChecked[Record](data)
		if err != nil || !bytes.Equal(key, recordKey(next)) || next > bucket.Sequence() {
			return nil, badJob(tx, job, "record")
		}
		records, next = append(records, record), next+1
	}
	return records, nil
}
