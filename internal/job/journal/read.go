package journal

import (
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

// checkRecords finds a missing record too, since they are numbered with no gaps.
func checkRecords(tx *bolt.Tx, job string) (err error) {
	bucket := tx.Bucket(recordsBucket).Bucket([]byte(job))
	for number := uint64(1); bucket != nil && number <= bucket.Sequence() && err == nil; number++ {
		_, err = decodeRecord(tx, job, bucket.Get(recordKey(number)))
	}
	return err
}
