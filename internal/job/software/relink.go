package software

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"slices"
	"strings"
)

// spareSegment picks an entry in the table of segments that the object runs without, or -1.
// The table cannot grow where it is, and old kernels do not find it anywhere else.
func (l *linked) spareSegment() int {
	if header, err := l.header(); err != nil || int(header.Phentsize) != binary.Size(elf.Prog64{}) || len(l.dynamic) == 0 {
		return -1
	}
	for _, kind := range []elf.ProgType{elf.PT_NULL, elf.PT_NOTE, elf.PT_GNU_PROPERTY, elf.PT_GNU_RELRO} {
		for i, segment := range slices.Backward(l.Progs) {
			if segment.Type == kind {
				return i
			}
		}
	}
	return -1
}

// relink returns the object with another search path. Nothing in it moves: a new
// segment at its end holds a copy of the dynamic table and of that table's strings.
func (l *linked) relink(search []string, runpath bool) (io.Reader, error) {
	header, err := l.header()
	spare := l.spareSegment()
	if err != nil || spare < 0 {
		return nil, errNoObject
	}
	names, err := io.ReadAll(io.LimitReader(l.at(l.value(elf.DT_STRTAB)), int64(l.value(elf.DT_STRSZ))))
	if err != nil {
		return nil, err
	}
	added := l.nextSegment()
	tag := elf.DT_RPATH
	if runpath {
		tag = elf.DT_RUNPATH
	}
	dynamic := slices.DeleteFunc(slices.Clone(l.dynamic), func(d elf.Dyn64) bool {
		return d.Tag == int64(elf.DT_RPATH) || d.Tag == int64(elf.DT_RUNPATH)
	})
	dynamic = append(dynamic, elf.Dyn64{Tag: int64(tag), Val: uint64(len(names))}, elf.Dyn64{})
	names = append(names, strings.Join(search, ":")+"\x00"...)
	tableSize := uint64(binary.Size(dynamic))
	for i, d := range dynamic {
		if d.Tag == int64(elf.DT_STRTAB) {
			dynamic[i].Val = added.Vaddr + tableSize
		} else if d.Tag == int64(elf.DT_STRSZ) {
			dynamic[i].Val = uint64(len(names))
		}
	}
	added.Filesz = tableSize + uint64(len(names))
	added.Memsz = added.Filesz

	var segments []elf.Prog64
	lastLoad := 0
	for i, s := range l.Progs {
		if i == spare {
			continue
		}
		entry := elf.Prog64{Type: uint32(s.Type), Flags: uint32(s.Flags), Off: s.Off, Vaddr: s.Vaddr, Paddr: s.Paddr, Filesz: s.Filesz, Memsz: s.Memsz, Align: s.Align}
		if s.Type == elf.PT_DYNAMIC {
			entry.Off, entry.Vaddr, entry.Paddr, entry.Filesz, entry.Memsz = added.Off, added.Vaddr, added.Vaddr, tableSize, tableSize
		}
		if s.Type == elf.PT_LOAD {
			lastLoad = len(segments)
		}
		segments = append(segments, entry)
	}
	table := encode(slices.Insert(segments, lastLoad+1, added))
	tableEnd := int64(header.Phoff) + int64(len(table))
	return io.MultiReader(
		io.NewSectionReader(l.content, 0, int64(header.Phoff)), bytes.NewReader(table), io.NewSectionReader(l.content, tableEnd, l.size-tableEnd),
		bytes.NewReader(slices.Concat(make([]byte, int64(added.Off)-l.size), encode(dynamic), names)),
	), nil
}

// nextSegment lies behind all others, in the file and in memory.
func (l *linked) nextSegment() elf.Prog64 {
	align, end := uint64(4<<10), uint64(0)
	for _, s := range l.Progs {
		if s.Type == elf.PT_LOAD {
			align, end = max(align, s.Align), max(end, s.Vaddr+s.Memsz)
		}
	}
	roundUp := func(n, to uint64) uint64 { return (n + to - 1) / to * to }
	offset := roundUp(uint64(l.size), 16)
	address := roundUp(end, align) + offset%align
	return elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_W), Off: offset, Vaddr: address, Paddr: address, Align: align}
}

func encode[T elf.Prog64 | elf.Dyn64](entries []T) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, entries) // they have a fixed size
	return data
}
