package blocks

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	// manifestMagic starts a manifest of any version.
	manifestMagic  = "\x00moyai folder "
	manifestHeader = manifestMagic + "1\n"

	maxManifest     = 256 << 20
	maxEncodedEntry = 2*maxPath + 128
)

var (
	errTooManyEntries   = invalid("a folder may hold at most %d entries; pack it into an archive", MaxEntries)
	errManifestTooLarge = invalid("a folder's list of names may take at most 256 MiB; pack it into an archive")
)

// Folder returns the entry, with no path, of a folder that has these contents.
// They must list everything under it, sub-folders included, sorted by path.
func Folder(contents []Entry) (Entry, error) {
	manifest, size, err := encodeManifest(contents)
	if err != nil {
		return Entry{}, err
	}
	return Entry{Kind: Dir, CID: Sum(manifest), Size: size}, nil
}

// PutFolder stores the manifest of a folder, as [Folder] makes it. The files
// that it names are pinned too, whether or not they are here yet.
func (s *Store) PutFolder(pin *Pin, contents []Entry) (Entry, error) {
	manifest, size, err := encodeManifest(contents)
	if err != nil {
		return Entry{}, err
	}
	pin.Add(contents...)
	file, err := s.PutBytes(pin, manifest)
	if err != nil {
		return Entry{}, err
	}
	return Entry{Kind: Dir, CID: file.CID, Size: size}, nil
}

// Contents lists everything under a folder, sorted by path. It needs only the
// folder's manifest.
func (s *Store) Contents(folder Entry) ([]Entry, error) {
	if folder.Kind != Dir {
		return nil, invalid("%q is not a folder", folder.Path)
	}
	if !folder.CID.Defined() {
		return nil, nil
	}
	contents, size, err := s.readManifest(folder.CID)
	if err == nil && size != folder.Size {
		return nil, wrongSize(folder, size)
	}
	return contents, err
}

// Stat returns the entry, with no path, that a CID stands for: a folder if
// the content starts as a manifest does, and otherwise a file.
func (s *Store) Stat(c cid.Cid) (Entry, error) {
	r, size, err := s.open(c)
	if err != nil {
		return Entry{}, err
	}
	defer r.Close()
	start, err := io.ReadAll(io.LimitReader(r, int64(len(manifestMagic))))
	if err != nil {
		return Entry{}, err
	}
	if string(start) != manifestMagic {
		return Entry{CID: c, Size: size}, nil
	}
	if _, size, err = s.readManifest(c); err != nil {
		return Entry{}, err
	}
	return Entry{Kind: Dir, CID: c, Size: size}, nil
}

func wrongSize(e Entry, actual int64) error {
	return invalid("%s is said to hold %d bytes, but holds %d", e.CID, e.Size, actual)
}

func (s *Store) readManifest(c cid.Cid) ([]Entry, int64, error) {
	r, length, err := s.open(c)
	if err != nil {
		return nil, 0, err
	}
	defer r.Close()
	if length > maxManifest {
		return nil, 0, errManifestTooLarge
	}
	manifest := make([]byte, length)
	if _, err := io.ReadFull(r, manifest); err != nil {
		return nil, 0, err
	}
	contents, size, err := decodeManifest(manifest)
	if err != nil {
		return nil, 0, fmt.Errorf("folder %s: %w", c, err)
	}
	return contents, size, nil
}

// encodeManifest also returns the sum of the files' sizes.
func encodeManifest(contents []Entry) (manifest []byte, size int64, err error) {
	if len(contents) > MaxEntries {
		return nil, 0, errTooManyEntries
	}
	manifest = []byte(manifestHeader)
	folders := map[string]bool{".": true}
	for i, e := range contents {
		if err := e.Validate(); err != nil {
			return nil, 0, err
		}
		switch {
		case i > 0 && contents[i-1].Path >= e.Path:
			return nil, 0, invalid("%q is listed twice or out of order", e.Path)
		case !folders[path.Dir(e.Path)]:
			return nil, 0, invalid("the parent of %q is not listed as a folder", e.Path)
		case e.Kind == Dir && e.CID.Defined():
			return nil, 0, invalid("the sub-folder %q has a manifest of its own", e.Path)
		case e.Kind == Dir:
			folders[e.Path] = true
		}
		size += e.Size
		if manifest = wire.Append(manifest, e); len(manifest) > maxManifest {
			return nil, 0, errManifestTooLarge
		}
	}
	return manifest, size, nil
}

// decodeManifest accepts only what [encodeManifest] makes, so a folder has one CID.
func decodeManifest(manifest []byte) (contents []Entry, size int64, err error) {
	body, ok := bytes.CutPrefix(manifest, []byte(manifestHeader))
	if !ok && bytes.HasPrefix(manifest, []byte(manifestMagic)) {
		return nil, 0, invalid("the manifest was made by a newer release; upgrade this peer")
	}
	if !ok {
		return nil, 0, invalid("it is a file, not a manifest")
	}
	for r := bufio.NewReader(bytes.NewReader(body)); len(contents) <= MaxEntries; {
		e, err := wire.Read[Entry](r, maxEncodedEntry)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, 0, invalid("malformed manifest: %v", err)
		}
		contents = append(contents, e)
	}
	canonical, size, err := encodeManifest(contents)
	if err != nil {
		return nil, 0, err
	}
	if !bytes.Equal(canonical, manifest) {
		return nil, 0, invalid("the manifest is not in canonical form")
	}
	return contents, size, nil
}
