package software

import (
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/internal/home"
	format "github.com/moyai-net/moyai/internal/protocol/software"
)

const (
	readingsDir     = "readings"
	readingsVersion = 1
	// forgetAfter is how long the readings of software outlast its last submission.
	forgetAfter = 30 * 24 * time.Hour
	// tick is longer than that of any file system's clock.
	tick = 2100 * time.Millisecond
	// writeBack is far longer than a system leaves a written page of a memory map unsaved.
	writeBack = time.Hour
)

// stamp changes whenever a settled file does.
type stamp struct {
	_                       struct{} `cbor:",toarray"`
	Device, Inode           uint64
	Size, Modified, Changed int64
}

// reading is what reading a file has found.
type reading struct {
	Stamp     stamp           `cbor:"1,keyasint"`
	Object    *object         `cbor:"2,keyasint,omitzero"`
	Treatment []byte          `cbor:"3,keyasint"`
	CID       cid.Cid         `cbor:"4,keyasint"`
	Size      int64           `cbor:"5,keyasint,omitzero"`
	Mentions  format.Mentions `cbor:"6,keyasint,omitzero"`
	Room      int             `cbor:"7,keyasint,omitzero"`
}

func (r reading) describe(f format.File) format.File {
	f.CID, f.Size, f.Mentions, f.Room = r.CID, r.Size, r.Mentions, r.Room
	return f
}

// readings spare a package's next submission the files that have not changed. Losing them costs only time.
type readings struct {
	dir, name string
	// began is a time before any stamp was taken.
	began   time.Time
	earlier map[string]reading
	// inspected has the objects that have been looked at since, and nil for what is none.
	inspected map[string]*object

	mu      sync.Mutex
	current map[string]reading
	grown   bool
}

func loadReadings(homeDir, name string) *readings {
	r := &readings{dir: filepath.Join(homeDir, readingsDir), name: name, began: time.Now(), inspected: map[string]*object{}, current: map[string]reading{}}
	r.earlier, _, _ = home.Load[map[string]reading](r.dir, name, readingsVersion)
	return r
}

// settled reports whether any later write to a file must change its stamp. One
// in the same tick would not. Nor would one through a memory map to a page that
// is not yet saved, and on a file system in memory no page ever is.
func (r *readings) settled(file *os.File, s stamp) bool {
	age := r.began.Sub(time.Unix(0, s.Changed))
	return s.Changed != 0 && age > tick && !inMemory(file) && (age > writeBack || hasNoWriter(file))
}

func (r *readings) get(source string, s stamp) (reading, bool) {
	found, known := r.earlier[source]
	if !known || found.Stamp != s {
		return reading{}, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current[source] = found
	return found, true
}

func (r *readings) put(source string, found reading) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current[source], r.grown = found, true
}

// inspect returns nil for a file that is no program or library.
func (r *readings) inspect(source string, s stamp) *object {
	if found, known := r.get(source, s); known {
		return found.Object
	}
	if o, seen := r.inspected[source]; seen {
		return o
	}
	r.inspected[source] = nil
	if file, err := os.Open(source); err == nil { // storing it reports the error
		defer file.Close()
		if l, err := openLinked(file, s.Size); err == nil {
			r.inspected[source] = l.describe()
		}
	}
	return r.inspected[source]
}

func (r *readings) save() {
	if !r.grown {
		_ = os.Chtimes(filepath.Join(r.dir, r.name), r.began, r.began)
		return
	}
	entries, _ := os.ReadDir(r.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && r.began.Sub(info.ModTime()) > forgetAfter {
			_ = os.Remove(filepath.Join(r.dir, entry.Name()))
		}
	}
	if os.MkdirAll(r.dir, 0o700) == nil {
		_ = home.Save(r.dir, r.name, readingsVersion, r.current)
	}
}
