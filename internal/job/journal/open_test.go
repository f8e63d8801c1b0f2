package journal

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/golden"
	"github.com/moyai-net/moyai/jobs"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// rig is a journal's path, and what was logged about it.
type rig struct {
	testing.TB
	path string
	log  bytes.Buffer
}

func newRig(tb testing.TB) *rig { return &rig{TB: tb, path: filepath.Join(tb.TempDir(), "journal")} }

func (r *rig) open() *Journal {
	r.Helper()
	j, err := Open(r.path, slog.New(slog.NewTextHandler(&r.log, nil)))
	must(r, err)
	return j
}

// append does nothing for a job whose log is damaged.
func (r *rig) append(j *Journal, n int, record Record) {
	if log, err := j.Log(idOf(n)); err == nil {
		log.Append(record)
	}
}

func (r *rig) aside() []string {
	paths, _ := filepath.Glob(r.path + ".damaged-*")
	return paths
}

var (
	_, submitter = golden.Identity(1)
	someCID      = blocks.Sum(nil)
)

func idOf(n int) string { return fmt.Sprintf("%016x", n) }

func headerOf(n int) Header {
	return Header{Summary: jobs.Summary{ID: idOf(n), Dir: "/results/of/" + idOf(n), Ended: time.Unix(1, 0).UTC()}, Submitter: submitter,
		Job: someCID, Bundle: someCID}
}

// recordsOf gives jobs whose records fit inside their parent's page, in a page, and in a tree.
func recordsOf(n int) (records []Record) {
	for i := range []int{1, 10, 60}[n%3] {
		records = append(records, Record{Key: task.Key{byte(i)}, PeerName: strings.Repeat(fmt.Sprintf("record of %d ", n), 15)})
	}
	return records
}

func outcomeOf(n int) *Outcome {
	return &Outcome{State: jobs.Done, Reason: strings.Repeat("why ", 300*n), Totals: &Totals{}}
}

const jobCount = 6

// fill commits each job by itself, so that the file has free pages too. It returns the file's content.
func (r *rig) fill() []byte {
	j := r.open()
	for n := range jobCount {
		j.SetHeader(headerOf(n))
		for _, record := range recordsOf(n) {
			r.append(j, n, record)
		}
		j.SetOutcome(idOf(n), outcomeOf(n))
		must(r, j.Flush())
	}
	must(r, j.Close())
	data, err := os.ReadFile(r.path)
	must(r, err)
	return data
}

// readAll returns the jobs that are listed and read as they were written. Anything else must be an error.
func (r *rig) readAll(j *Journal) (whole []int, failed bool) {
	r.Helper()
	headers, err := j.Headers()
	failed = err != nil
	for n := range jobCount {
		at := slices.IndexFunc(headers, func(h Header) bool { return h.Summary.ID == idOf(n) })
		if at < 0 {
			continue
		}
		var records []Record
		log, recordsErr := j.Log(idOf(n))
		if recordsErr == nil {
			recordsErr = log.Scan(0, func(_ uint64, record Record) { records = append(records, record) })
		}
		outcome, err := j.Outcome(idOf(n))
		switch err = errors.Join(err, recordsErr); {
		case errors.Is(err, home.ErrDamaged):
			failed = true
		case err != nil:
			r.Fatal(err)
		// A job whose records have lost their name repeats its work, and one with no outcome counts as forgotten.
		case !reflect.DeepEqual(headers[at], headerOf(n)), records != nil && !reflect.DeepEqual(records, recordsOf(n)),
			outcome != nil && !reflect.DeepEqual(outcome, outcomeOf(n)):
			r.Fatalf("job %d reads as something else: %+v", n, headers[at])
		case records != nil && outcome != nil:
			whole = append(whole, n)
		}
	}
	return whole, failed
}

// survive opens a damaged file twice, as a daemon and its restart would, and returns the jobs that are left.
func (r *rig) survive(data []byte) []int {
	r.Helper()
	must(r, os.WriteFile(r.path, data, 0o600))
	j := r.open()
	r.readAll(j)
	r.append(j, 100, Record{Attempts: 1})
	_ = j.Close() // it fails if the commit met the damage

	j = r.open()
	whole, failed := r.readAll(j)
	if failed {
		r.Fatalf("the damage outlasts a restart\n%s", &r.log)
	}
	for n := range jobCount {
		j.Delete(idOf(n))
	}
	j.SetHeader(headerOf(100))
	must(r, j.Close())
	for _, path := range r.aside() {
		if !strings.Contains(r.log.String(), filepath.Base(path)) || !strings.Contains(r.log.String(), "must be run again") {
			r.Fatalf("no warning names %s:\n%s", path, &r.log)
		}
	}
	return whole
}

func TestAJournalThatIsCutShortIsSetAsideAsItIs(t *testing.T) {
	data, size := newRig(t).fill(), os.Getpagesize()
	for _, damaged := range [][]byte{nil, data[:1], data[:100], data[:size], data[:2*size], data[:2*size+1], data[:5*size], make([]byte, len(data))} {
		r := newRig(t)
		r.survive(damaged)
		if len(r.aside()) != 1 {
			t.Fatalf("with %d bytes, %v were set aside", len(damaged), r.aside())
		}
		if kept, _ := os.ReadFile(r.aside()[0]); !bytes.Equal(kept, damaged) {
			t.Errorf("with %d bytes, what was set aside has changed", len(damaged))
		}
	}
}

func TestNoDamageCrashesOrLasts(t *testing.T) {
	data, size := newRig(t).fill(), os.Getpagesize()
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for page := range len(bytes.TrimRight(data, "\x00"))/size + 1 {
		for name, spoil := range map[string]func([]byte){
			"zeros":            func(p []byte) { clear(p) },
			"garbage in table": func(p []byte) { _, _ = source.Read(p[8+random.IntN(48):][:4]) },
			"garbage":          func(p []byte) { _, _ = source.Read(p[random.IntN(size-8):][:8]) },
			"loop":             func(p []byte) { native.PutUint64(p[slot+8:], uint64(page)) },
		} {
			t.Run(fmt.Sprint(name, " in page ", page), func(t *testing.T) {
				source.Seed([32]byte{byte(page)})
				damaged := slices.Clone(data)
				spoil(damaged[page*size:][:size])
				newRig(t).survive(damaged)
			})
		}
	}
}

func TestAPageThatIsListedUnderAnotherKeyIsDamage(t *testing.T) {
	data, size := newRig(t).fill(), os.Getpagesize()
	for page := range slices.Chunk(data, size) {
		if native.Uint16(page[8:]) == branchPage {
			keyEnd := slot + native.Uint32(page[slot:]) + native.Uint32(page[slot+4:])
			page[keyEnd-1]--
		}
	}
	r := newRig(t)
	must(t, os.WriteFile(r.path, data, 0o600))
	must(t, r.open().Close())
	if len(r.aside()) != 1 {
		t.Errorf("%v were set aside at the start", r.aside())
	}
}

func TestOneDamagedJobCostsNoOther(t *testing.T) {
	data, size := newRig(t).fill(), os.Getpagesize()
	page := bytes.Index(data, []byte("record of 2 ")) / size * size
	for name, damaged := range map[string][]byte{
		"header": bytes.ReplaceAll(data, []byte("of/"+idOf(2)), []byte("xx/"+idOf(2))),
		"record": bytes.ReplaceAll(data, []byte("record of 2 "), []byte("record of 7 ")),
		"page":   slices.Concat(data[:page], make([]byte, size), data[page+size:]),
	} {
		r := newRig(t)
		if whole := r.survive(damaged); !slices.Equal(whole, []int{0, 1, 3, 4, 5}) || !strings.Contains(r.log.String(), "Among them: "+idOf(2)) {
			t.Errorf("after a damaged %s the jobs %v are left\n%s", name, whole, &r.log)
		}
	}
}

func TestDamageWhileOpenIsAnError(t *testing.T) {
	for _, pages := range []int64{0, 2} {
		r := newRig(t)
		r.fill()
		j := r.open()
		if err := os.Truncate(r.path, pages*int64(os.Getpagesize())); err != nil {
			must(t, j.Close())
			continue // Windows protects a file that is mapped
		}
		if pages > 0 {
			j.SetHeader(headerOf(100))
		}
		for range 2 {
			if _, err := j.Headers(); !errors.Is(err, home.ErrDamaged) {
				t.Errorf("a read gave %v", err)
			}
		}
		_ = j.Close()
		must(t, r.open().Close())
		must(t, r.open().Close())
		if len(r.aside()) != 1 {
			t.Errorf("%v were set aside", r.aside())
		}
	}
}

func TestWhatIsNotDamageChangesNothing(t *testing.T) {
	r := newRig(t)
	if whole := r.survive(r.fill()); len(whole) != jobCount || r.log.Len() > 0 {
		t.Errorf("a sound journal has the jobs %v\n%s", whole, &r.log)
	}
	db, err := bolt.Open(r.path, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bolt.Tx) error {
		return errors.Join(tx.Bucket(metaBucket).Put(versionKey, wire.Marshal(version+1)), tx.DeleteBucket(headersBucket))
	}))
	must(t, db.Close())
	before, _ := os.ReadFile(r.path)
	_, err = Open(r.path, nil)
	if after, _ := os.ReadFile(r.path); err == nil || !strings.Contains(err.Error(), "upgrade") || !bytes.Equal(before, after) {
		t.Errorf("a later format gave %v", err)
	}
	must(t, errors.Join(os.Remove(r.path), os.Mkdir(r.path, 0o700)))
	if _, err := Open(r.path, nil); err == nil || len(r.aside()) > 0 {
		t.Errorf("a file that cannot be opened gave %v", err)
	}
}

// BenchmarkOpen opens a journal of 500 jobs and about 400 MB.
func BenchmarkOpen(b *testing.B) {
	r := newRig(b)
	j := r.open()
	for n := range 500 {
		j.SetHeader(headerOf(n))
		for range 1500 {
			r.append(j, n, Record{PeerName: strings.Repeat("x", 300)})
		}
		j.SetOutcome(idOf(n), outcomeOf(200))
		must(b, j.Flush())
	}
	must(b, j.Close())
	for b.Loop() {
		must(b, r.open().Close())
	}
}
