package software

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
)

const (
	maxDynamic = 1 << 20
	maxString  = 1 << 16
	// maxPadding is what linkers may leave behind an object's last section.
	maxPadding = 4 << 10
)

// object is what the loader reads of a 64-bit program or shared library. Its encoding is stored.
type object struct {
	Arch string `cbor:"1,keyasint"`
	// Loader is set for a program that is not static.
	Loader string   `cbor:"2,keyasint,omitzero"`
	Needed []string `cbor:"3,keyasint,omitempty"`
	// Search is its own search path. That is a DT_RPATH, which passes on to what it loads, unless Runpath is set.
	Search  []string `cbor:"4,keyasint,omitempty"`
	Runpath bool     `cbor:"5,keyasint,omitzero"`
	// Glibc is the latest version whose symbols it asks for.
	Glibc string `cbor:"6,keyasint,omitzero"`
	// Rigid objects cannot be given another search path.
	Rigid bool `cbor:"7,keyasint,omitzero"`
}

var arches = map[elf.Machine]string{
	elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_RISCV: "riscv64", elf.EM_PPC64: "ppc64le", elf.EM_LOONGARCH: "loong64",
}

// linked is an open object. It is read by its segments, as the loader reads it: sections may be stripped or stale.
type linked struct {
	*elf.File
	content io.ReaderAt
	size    int64
	dynamic []elf.Dyn64
}

var errNoObject = errors.New("it is no 64-bit Linux program or library")

func openLinked(content io.ReaderAt, size int64) (*linked, error) {
	file, err := elf.NewFile(content)
	if err != nil || file.Class != elf.ELFCLASS64 || file.Data != elf.ELFDATA2LSB || arches[file.Machine] == "" ||
		file.Type != elf.ET_EXEC && file.Type != elf.ET_DYN || file.OSABI != elf.ELFOSABI_NONE && file.OSABI != elf.ELFOSABI_LINUX {
		return nil, errNoObject
	}
	l := &linked{File: file, content: content, size: size}
	if segment := l.segment(elf.PT_DYNAMIC); segment != nil {
		l.dynamic = make([]elf.Dyn64, min(segment.Filesz, maxDynamic)/16)
		if binary.Read(segment.Open(), binary.LittleEndian, l.dynamic) != nil {
			return nil, errNoObject
		}
		if end := slices.IndexFunc(l.dynamic, func(d elf.Dyn64) bool { return d.Tag == int64(elf.DT_NULL) }); end >= 0 {
			l.dynamic = l.dynamic[:end]
		}
	}
	return l, nil
}

func (l *linked) segment(kind elf.ProgType) *elf.Prog {
	for _, segment := range l.Progs {
		if segment.Type == kind {
			return segment
		}
	}
	return nil
}

func (l *linked) value(tag elf.DynTag) uint64 {
	for _, d := range l.dynamic {
		if d.Tag == int64(tag) {
			return d.Val
		}
	}
	return 0
}

// at reads from an address to the end of its segment. It gives nothing for one that is not in the file.
func (l *linked) at(address uint64) *io.SectionReader {
	for _, s := range l.Progs {
		if into := address - s.Vaddr; s.Type == elf.PT_LOAD && address >= s.Vaddr && into < s.Filesz {
			return io.NewSectionReader(l.content, int64(s.Off+into), int64(s.Filesz-into))
		}
	}
	return io.NewSectionReader(l.content, 0, 0)
}

func (l *linked) text(offset uint64) string { return cString(l.at(l.value(elf.DT_STRTAB) + offset)) }

func cString(r io.Reader) string {
	var text []byte
	for chunk := make([]byte, 128); len(text) < maxString; {
		n, err := r.Read(chunk)
		before, _, ended := bytes.Cut(chunk[:n], []byte{0})
		if text = append(text, before...); ended || err != nil {
			break
		}
	}
	return string(text)
}

func (l *linked) describe() *object {
	o := &object{Arch: arches[l.Machine], Glibc: l.glibc(), Rigid: l.spareSegment() < 0 || l.hasTrailer()}
	if segment := l.segment(elf.PT_INTERP); segment != nil {
		o.Loader = cString(segment.Open())
	}
	for _, d := range l.dynamic {
		switch tag := elf.DynTag(d.Tag); {
		case tag == elf.DT_NEEDED:
			o.Needed = append(o.Needed, l.text(d.Val))
		case tag == elf.DT_RUNPATH, tag == elf.DT_RPATH && !o.Runpath:
			o.Search, o.Runpath = strings.Split(l.text(d.Val), ":"), tag == elf.DT_RUNPATH
		}
	}
	return o
}

// glibc goes through the versions that the object needs.
func (l *linked) glibc() (latest string) {
	const most, weak = 256, 2
	var library struct {
		Version, Count    uint16
		File, First, Next uint32
	}
	var version struct {
		Hash         uint32
		Flags, Other uint16
		Name, Next   uint32
	}
	address := l.value(elf.DT_VERNEED)
	for range min(l.value(elf.DT_VERNEEDNUM), most) {
		if binary.Read(l.at(address), binary.LittleEndian, &library) != nil {
			break
		}
		next := address + uint64(library.First)
		for range min(library.Count, most) {
			if binary.Read(l.at(next), binary.LittleEndian, &version) != nil {
				break
			}
			if number, ok := strings.CutPrefix(l.text(uint64(version.Name)), "GLIBC_"); ok && version.Flags&weak == 0 {
				latest = later(latest, strings.Replace(number, "ABI_DT_RELR", "2.36", 1))
			}
			next += uint64(version.Next)
		}
		address += uint64(library.Next)
	}
	return latest
}

// hasTrailer reports whether an archive follows the object, which it would look for at the end of its file.
func (l *linked) hasTrailer() bool {
	header, _ := l.header()
	end := header.Shoff + uint64(header.Shnum)*uint64(header.Shentsize)
	for _, segment := range l.Progs {
		end = max(end, segment.Off+segment.Filesz)
	}
	for _, section := range l.Sections {
		if section.Type != elf.SHT_NOBITS {
			end = max(end, section.Offset+section.FileSize)
		}
	}
	return uint64(l.size) > end+maxPadding
}

func (l *linked) header() (header elf.Header64, err error) {
	err = binary.Read(io.NewSectionReader(l.content, 0, l.size), binary.LittleEndian, &header)
	return header, err
}
