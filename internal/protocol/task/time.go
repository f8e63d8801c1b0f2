package task

import (
	"iter"
	"math"
	"os"
	"slices"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// MaxInlineTimes bounds the [File.Times] of an input. A longer list is fetched, as [File.TimesFile].
const MaxInlineTimes = 16

// Time is when a file was last modified. It is in no CID and no key. The zero value is unknown.
type Time struct {
	_     struct{} `cbor:",toarray"`
	Kind  TimeKind
	Nanos int64 // since 1970
}

// TimeKind says whether a time may be moved to make up for clocks that differ.
type TimeKind uint8

const (
	// Exact times are those of the submitter's files, and those that a task set or kept on purpose.
	Exact TimeKind = iota + 1
	// Written is the moment at which a task wrote a file, by its coordinator's clock.
	Written
)

// TimeOf gives the nearest time that can be held: from the year 1678 to 2262.
func TimeOf(kind TimeKind, t time.Time) Time {
	return Time{Kind: kind, Nanos: int64(t.Sub(time.Unix(0, 0)))} // Sub saturates
}

// Time is zero for an unknown time, which [os.Chtimes] then leaves alone.
func (t Time) Time() time.Time {
	if t.Kind == 0 {
		return time.Time{}
	}
	return time.Unix(0, t.Nanos)
}

// Within moves a [Written] time between two others. The latest wins if they cross.
func (t Time) Within(earliest, latest int64) Time {
	if t.Kind == Written {
		t.Nanos = min(max(t.Nanos, earliest), latest)
	}
	return t
}

// TimeAt is that of Contents[i]. A peer of the first release sends none.
func (f File) TimeAt(i int) Time {
	if i >= len(f.Times) {
		return Time{}
	}
	return f.Times[i]
}

// TimesOf yields the files' times, those inside folders too.
func TimesOf(files []File) iter.Seq[Time] {
	return func(yield func(Time) bool) {
		for _, file := range files {
			if !yield(file.Modified) || slices.ContainsFunc(file.Times, func(t Time) bool { return !yield(t) }) {
				return
			}
		}
	}
}

// NotBefore returns the files with no [Written] time before the given one, and whether any was.
func NotBefore(files []File, nanos int64) (_ []File, moved bool) {
	for t := range TimesOf(files) {
		moved = moved || t.Kind == Written && t.Nanos < nanos
	}
	if !moved {
		return files, false
	}
	files = slices.Clone(files)
	for i := range files {
		f := &files[i]
		f.Modified, f.Times = f.Modified.Within(nanos, math.MaxInt64), slices.Clone(f.Times)
		for j, t := range f.Times {
			f.Times[j] = t.Within(nanos, math.MaxInt64)
		}
	}
	return files, true
}

// timesFile is the content of a [File.TimesFile].
type timesFile struct {
	Times []Time `cbor:"1,keyasint"`
}

// MaxTimesFile bounds the size of a [File.TimesFile].
const MaxTimesFile = 16 * blocks.MaxEntries

// EncodeTimes makes the content of a [File.TimesFile].
func EncodeTimes(times []Time) []byte { return wire.Marshal(timesFile{times}) }

// DecodeTimes undoes [EncodeTimes].
func DecodeTimes(data []byte) ([]Time, error) {
	file, err := wire.Unmarshal[timesFile](data)
	return file.Times, err
}

// SetTimes gives files that have been staged in dir their times, as far as its
// file system takes them. The folders among them must be in the store.
func SetTimes(store *blocks.Store, dir string, files []File) error {
	if !slices.ContainsFunc(files, func(f File) bool { return f.Modified.Kind != 0 }) {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range files {
		if len(file.Times) > 0 && len(file.Contents) == 0 && file.Entry.Kind == blocks.Dir {
			if file.Contents, err = store.Contents(file.Entry); err != nil {
				return err
			}
		}
		for entry, modified := range file.Dated() {
			if modified.Kind != 0 && entry.Kind != blocks.Symlink {
				_ = root.Chtimes(entry.Path, time.Time{}, modified.Time()) // a later file may have taken its place
			}
		}
	}
	return nil
}
