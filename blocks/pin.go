package blocks

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// Pin protects content from eviction, until it is released or the process ends.
type Pin struct {
	store *Store
	cids  map[cid.Cid]struct{} // guarded by store.mu
}

// NewPin returns a pin that holds nothing yet.
func (s *Store) NewPin() *Pin { return &Pin{store: s} }

// Add pins the entries' content, which need not be here yet. A folder's files
// are pinned if its manifest is here.
func (p *Pin) Add(entries ...Entry) {
	for _, e := range entries {
		if !e.CID.Defined() {
			continue
		}
		p.hold(e.CID)
		if e.Kind == Dir {
			contents, _ := p.store.Contents(e)
			p.Add(contents...)
		}
	}
}

func (p *Pin) hold(c cid.Cid) {
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	p.add(c)
}

// add needs store.mu, as does release.
func (p *Pin) add(c cid.Cid) {
	s := p.store
	if _, held := p.cids[c]; held {
		return
	}
	if p.cids == nil {
		p.cids = map[cid.Cid]struct{}{}
	}
	p.cids[c] = struct{}{}
	s.pins[c]++
	if o := s.objects[c]; o != nil {
		s.preventEviction(o)
	}
}

// Release empties the pin. What it held stays as cache.
func (p *Pin) Release() {
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	p.release()
}

func (p *Pin) release() {
	s := p.store
	for c := range p.cids {
		if s.pins[c]--; s.pins[c] > 0 {
			continue
		}
		delete(s.pins, c)
		delete(s.origins, c)
		delete(s.damage, c)
		if o := s.objects[c]; o != nil {
			s.allowEviction(o)
			s.touch(o)
		}
	}
	p.cids = nil
}

// Discard removes the entries' content from the cache. What is pinned stays.
func (s *Store) Discard(entries ...Entry) {
	pin := s.NewPin()
	pin.Add(entries...)
	s.mu.Lock()
	defer s.mu.Unlock()
	cids := pin.cids
	pin.release()
	for c := range cids {
		if o := s.objects[c]; o != nil && o.place != nil {
			s.drop(o)
		}
	}
}

// keptRecord is the file of one lasting pin.
type keptRecord struct {
	Name string    `cbor:"1,keyasint"`
	CIDs []cid.Cid `cbor:"2,keyasint"`
}

// Keep pins the entries' content under a name until [Store.Forget], in place
// of whatever had that name. Once it returns, the content survives a power cut.
func (s *Store) Keep(name string, entries ...Entry) error {
	pin := s.NewPin()
	pin.Add(entries...)
	record := keptRecord{Name: name, CIDs: slices.Collect(maps.Keys(pin.cids))}
	s.keeping.Lock()
	defer s.keeping.Unlock()
	if err := s.writeKept(record); err != nil {
		pin.Release()
		return fmt.Errorf("keep %s: %w", name, spaceError(err))
	}
	if old := s.kept[name]; old != nil {
		old.Release()
	}
	s.kept[name] = pin
	return nil
}

func (s *Store) writeKept(record keptRecord) error {
	if len(record.CIDs) > wire.MaxElements {
		return invalid("one name may keep at most %d files", wire.MaxElements)
	}
	var objects []*object
	for _, c := range record.CIDs {
		if o := s.present(context.Background(), c); o != nil {
			objects = append(objects, o)
		} else if c != emptyFile {
			return cmp.Or(s.damageTo(c), notFound(c))
		}
	}
	if err := s.makeDurable(objects); err != nil {
		return err
	}
	return s.replaceFile(s.keptPath(record.Name), wire.MarshalChecked(record), true)
}

// Forget ends the lasting pin of that name, if there is one.
func (s *Store) Forget(name string) error {
	s.keeping.Lock()
	defer s.keeping.Unlock()
	if err := os.Remove(s.keptPath(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if pin := s.kept[name]; pin != nil {
		pin.Release()
		delete(s.kept, name)
	}
	return nil
}

// Kept returns the names of the lasting pins, sorted.
func (s *Store) Kept() []string {
	s.keeping.Lock()
	defer s.keeping.Unlock()
	return slices.Sorted(maps.Keys(s.kept))
}

func (s *Store) keptPath(name string) string {
	digest := sha256.Sum256([]byte(name))
	return filepath.Join(s.dir, pinsDir, hex.EncodeToString(digest[:]))
}

func (s *Store) loadKept() error {
	files, err := os.ReadDir(filepath.Join(s.dir, pinsDir))
	if err != nil {
		return err
	}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), ".") {
			continue // left by a file browser
		}
		path := filepath.Join(s.dir, pinsDir, file.Name())
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		record, err := wire.UnmarshalChecked[keptRecord](data)
		if err == nil && path != s.keptPath(record.Name) {
			err = errors.New("its content belongs under another name")
		}
		if err != nil {
			if err := s.setPinAside(path, err); err != nil {
				return err
			}
			continue
		}
		pin := s.NewPin()
		for _, c := range record.CIDs {
			pin.hold(c)
		}
		s.kept[record.Name] = pin
	}
	return nil
}

// setPinAside moves a damaged pin out of its folder, where earlier releases read every file.
func (s *Store) setPinAside(path string, cause error) error {
	moved := filepath.Join(s.dir, "pin")
	if err := os.Rename(path, moved); err != nil {
		return err
	}
	return home.SetAside(moved, s.logger, home.Damaged(path, cause), s.adviceFor(path))
}

// adviceFor names what a damaged pin kept, if that was put: such a pin is named after its root, and its file after that name.
func (s *Store) adviceFor(path string) string {
	for c := range s.objects {
		if s.keptPath("put/"+c.String()) == path {
			return fmt.Sprintf("it kept %s, which may now be evicted: submit get that, and submit put it again", c)
		}
	}
	return "the files that it kept may now be evicted: collect the results of finished jobs soon, with submit wait"
}
