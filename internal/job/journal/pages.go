package journal

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"

	"github.com/moyai-net/moyai/internal/home"
)

// The layout of a bbolt file. Its numbers are in the machine's byte order.
const (
	boltMagic, boltVersion = 0xED0CDAED, 2

	// A page's head, each element of the table after it, and a bucket's head are all this long.
	slot = 16

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	// longFreelist in place of a count says that the count comes before the list.
	longFreelist = 0xFFFF
)

var native = binary.NativeEndian

type metaPage struct {
	Magic, Version, PageSize, Flags              uint32
	Root, Sequence, Freelist, Pages, Transaction uint64
	Checksum                                     uint64
}

type pageHead struct {
	ID           uint64
	Flags, Count uint16
	Overflow     uint32
}

// pages reads a bbolt file without trusting it. bbolt does trust it, and a bad number can make it
// recurse or allocate without end, from which no program recovers.
type pages struct {
	file *os.File
	meta metaPage
	// claimed marks the pages that have been met. Each has one use, so none may be met twice.
	claimed []bool
	// failure is an error of the disk. It is no damage, though it makes pages look damaged.
	failure error
}

// entry is a key of a bucket with its value, which may be a bucket in turn.
type entry struct {
	key, value *io.SectionReader
	isBucket   bool
}

// readPages returns pages even with an error: they hold what the better meta page leads to, if anything.
func readPages(file *os.File) (*pages, error) {
	p := &pages{file: file}
	first, firstValid := p.readMeta(0)
	second, secondValid := metaPage{}, false
	for size := int64(1 << 10); size <= 64<<10 && !secondValid; size *= 2 {
		second, secondValid = p.readMeta(size)
		secondValid = secondValid && int64(second.PageSize) == size
	}
	if firstValid {
		p.meta = first
	}
	if secondValid && second.Transaction >= p.meta.Transaction {
		p.meta = second
	}
	p.claimed = make([]bool, p.meta.Pages)
	info, err := file.Stat()
	switch size := int64(p.meta.Pages) * int64(p.meta.PageSize); {
	case err != nil:
		return p, err
	case p.meta.Version > boltVersion:
		return p, fmt.Errorf("%s has a format that this release cannot read; upgrade Moyai", file.Name())
	case info.Size() == 0:
		return p, p.damaged("it is empty")
	case info.Size() < size:
		return p, p.damaged("it has %d of its %d bytes", info.Size(), size)
	case !firstValid || !secondValid:
		return p, p.damaged("bad first pages")
	}
	return p, nil
}

func (p *pages) readMeta(offset int64) (meta metaPage, valid bool) {
	data, err := p.bytes(io.NewSectionReader(p.file, offset+slot, int64(binary.Size(meta))))
	if err != nil {
		return meta, false
	}
	_, _ = binary.Decode(data, native, &meta) // the size fits
	sum := fnv.New64a()
	sum.Write(data[:len(data)-8])
	return meta, meta.Magic == boltMagic && meta.Checksum == sum.Sum64()
}

func (p *pages) damaged(format string, args ...any) error {
	if p.failure != nil {
		return p.failure
	}
	return home.Damaged(p.file.Name(), fmt.Errorf(format, args...))
}

func (p *pages) bytes(section *io.SectionReader) ([]byte, error) {
	return p.read(section, 0, section.Size())
}

func (p *pages) read(section *io.SectionReader, offset, size int64) ([]byte, error) {
	if size < 0 || size > section.Size()-offset {
		return nil, p.damaged("a page is too short for its content")
	}
	data := make([]byte, size)
	n, err := section.ReadAt(data, offset)
	if n == len(data) {
		return data, nil
	}
	if !errors.Is(err, io.EOF) {
		p.failure = err
	}
	return nil, p.damaged("it is cut short")
}

func (p *pages) head(page *io.SectionReader) (head pageHead, err error) {
	data, err := p.read(page, 0, slot)
	if err == nil {
		head = pageHead{native.Uint64(data), native.Uint16(data[8:]), native.Uint16(data[10:]), native.Uint32(data[12:])}
	}
	return head, err
}

func (p *pages) claim(id uint64) error {
	if id < 2 || id >= p.meta.Pages || p.claimed[id] {
		return p.damaged("bad reference to page %d", id)
	}
	p.claimed[id] = true
	return nil
}

// page claims a page, and returns it with those into which it overflows.
func (p *pages) page(id uint64) (*io.SectionReader, pageHead, error) {
	if err := p.claim(id); err != nil {
		return nil, pageHead{}, err
	}
	size := int64(p.meta.PageSize)
	head, err := p.head(io.NewSectionReader(p.file, int64(id)*size, size))
	if err == nil && (head.ID != id || uint64(head.Overflow) >= p.meta.Pages-id) {
		err = p.damaged("bad page %d", id)
	}
	for more := uint64(1); more <= uint64(head.Overflow) && err == nil; more++ {
		err = p.claim(id + more)
	}
	return io.NewSectionReader(p.file, int64(id)*size, (int64(head.Overflow)+1)*size), head, err
}

func (p *pages) claimFree() error {
	page, head, err := p.page(p.meta.Freelist)
	if err != nil {
		return err
	}
	list, err := p.read(page, slot, page.Size()-slot)
	if err != nil {
		return err
	}
	count := uint64(head.Count)
	if count == longFreelist {
		count, list = native.Uint64(list), list[8:]
	}
	if head.Flags != freelistPage || count > uint64(len(list)/8) {
		return p.damaged("bad list of free pages")
	}
	for i := 0; i < int(count) && err == nil; i++ {
		err = p.claim(native.Uint64(list[8*i:]))
	}
	return err
}

// walk visits the entries under a page. It goes on past errors, and returns the first.
func (p *pages) walk(id uint64, visit func(entry) error) error {
	page, head, err := p.page(id)
	if err != nil {
		return err
	}
	return p.walkPage(page, head, visit)
}

// walkChild is walk for a page that its parent lists under a key. That must be its first key,
// by which bbolt finds it in the parent: else it would free the page and go on using it.
func (p *pages) walkChild(id uint64, listed *io.SectionReader, visit func(entry) error) error {
	var first *io.SectionReader
	err := p.walk(id, func(e entry) error {
		first = cmp.Or(first, e.key)
		return visit(e)
	})
	if err != nil || first == nil {
		return err
	}
	want, errWant := p.bytes(listed)
	got, errGot := p.bytes(first)
	if err = cmp.Or(errWant, errGot); err == nil && !bytes.Equal(got, want) {
		err = p.damaged("page %d does not start with the key that it is listed under", id)
	}
	return err
}

// walkBucket is walk for the value of an entry. A small bucket has its one page inside that.
func (p *pages) walkBucket(value *io.SectionReader, visit func(entry) error) error {
	root, _, err := p.bucketHead(value)
	if err != nil {
		return err
	} else if root != 0 {
		return p.walk(root, visit)
	}
	page := io.NewSectionReader(value, slot, value.Size()-slot)
	head, err := p.head(page)
	if err != nil || head.Flags != leafPage || head.ID != 0 {
		return p.damaged("bad bucket")
	}
	return p.walkPage(page, head, visit)
}

func (p *pages) bucketHead(value *io.SectionReader) (root, sequence uint64, err error) {
	data, err := p.read(value, 0, slot)
	if err != nil {
		return 0, 0, err
	}
	return native.Uint64(data), native.Uint64(data[8:]), nil
}

func (p *pages) walkPage(page *io.SectionReader, head pageHead, visit func(entry) error) (first error) {
	table, err := p.read(page, slot, slot*int64(head.Count))
	if err != nil || head.Flags != leafPage && (head.Flags != branchPage || head.Count == 0) {
		return p.damaged("bad page %d", head.ID)
	}
	for at := 0; at < len(table); at += slot {
		word := func(i int) int64 { return int64(native.Uint32(table[at+4*i:])) }
		flags, start, keySize, valueSize := word(0), word(1), word(2), word(3)
		if head.Flags == branchPage {
			flags, start, keySize, valueSize = 0, word(0), word(1), 0
		}
		start += int64(slot + at)
		switch {
		case flags > 1 || keySize == 0 || start < int64(slot+len(table)) || start+keySize+valueSize > page.Size():
			err = p.damaged("bad entry in page %d", head.ID)
		case head.Flags == branchPage:
			err = p.walkChild(native.Uint64(table[at+8:]), io.NewSectionReader(page, start, keySize), visit)
		default:
			err = visit(entry{io.NewSectionReader(page, start, keySize), io.NewSectionReader(page, start+keySize, valueSize), flags == 1})
		}
		if first == nil {
			first = err
		}
	}
	return first
}

// check walks all that lies in an entry, and reads no value.
func (p *pages) check(e entry) error {
	if !e.isBucket {
		return nil
	}
	return p.walkBucket(e.value, p.check)
}

// named makes a visitor that is given the key too.
func (p *pages) named(visit func(key []byte, e entry) error) func(entry) error {
	return func(e entry) error {
		key, err := p.bytes(e.key)
		if err != nil {
			return err
		}
		return visit(key, e)
	}
}
