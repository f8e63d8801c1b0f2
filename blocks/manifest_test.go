package blocks

import (
	"bytes"
	"encoding/hex"
	"io/fs"
	"strings"
	"testing"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

var tinyFile = Entry{CID: Sum([]byte("x")), Size: 1}

// rawManifest encodes entries unchecked, as a peer could.
func rawManifest(entries ...Entry) []byte {
	manifest := []byte(manifestHeader)
	for _, e := range entries {
		manifest = wire.Append(manifest, e)
	}
	return manifest
}

// A change here would change the CID of every folder.
func TestManifestFormat(t *testing.T) {
	got, size, err := encodeManifest([]Entry{
		{Path: "d", Kind: Dir}, {Path: "d/f", Exec: true, CID: tinyFile.CID, Size: 1}, {Path: "l", Kind: Symlink, Target: "d"},
	})
	want := "\x00moyai folder 1\n" +
		"\x06\xa2\x01\x61d\x02\x01" +
		"\x31\xa4\x01\x63d/f\x03\xf5\x04\x58\x24" + tinyFile.CID.KeyString() + "\x05\x01" +
		"\x09\xa3\x01\x61l\x02\x02\x06\x61d"
	if err != nil || size != 1 || string(got) != want {
		t.Fatalf("got %d, %v and\n%s", size, err, hex.Dump(got))
	}
}

func badManifests() map[string][]byte {
	bad := map[string][]byte{
		"no header":     []byte("text"),
		"newer version": []byte(manifestMagic + "2\n"),
		"cut short":     rawManifest(at("a", tinyFile))[:30],
		"huge frame":    append(rawManifest(), 0xff, 0xff, 0xff, 0xff, 0x0f),
		"unknown field": append(rawManifest(), "\x08\xa3\x01\x61d\x02\x01\x09\x01"...),
		"unknown kind":  rawManifest(Entry{Path: "a", Kind: 9}),
		"no CID":        rawManifest(Entry{Path: "a"}),
		"negative size": rawManifest(Entry{Path: "a", CID: tinyFile.CID, Size: -1}),
		"unfit size":    rawManifest(Entry{Path: "a", CID: tinyFile.CID, Size: mib + 1}),
		"huge file":     rawManifest(Entry{Path: "a", CID: cid.NewCidV1(cid.DagProtobuf, tinyFile.CID.Hash()), Size: MaxFileSize + 1}),
		"nested":        rawManifest(Entry{Path: "a", Kind: Dir, CID: tinyFile.CID}),
		"long path":     rawManifest(at(strings.Repeat("a", maxPath+1), tinyFile)),
	}
	for _, text := range []string{"b\na", "a\na", "a/b", "a\na/b", "a->.\na/b", "../a", "/a", "", "a->/b", "a->..", "a->b/..", "a->"} {
		bad[text] = rawManifest(parseEntries(text, tinyFile)...)
	}
	return bad
}

func TestBadManifestsAreRefused(t *testing.T) {
	for name, manifest := range badManifests() {
		t.Run(name, func(t *testing.T) {
			_, _, err := decodeManifest(manifest)
			wantError(t, err, ErrInvalid)
		})
	}
	_, err := Folder(make([]Entry, MaxEntries+1))
	wantError(t, err, errTooManyEntries)
}

func FuzzManifest(f *testing.F) {
	f.Add(rawManifest())
	f.Add(rawManifest(parseEntries("a/\na/b\na/c->../d\nd", tinyFile)...))
	for _, manifest := range badManifests() {
		f.Add(manifest)
	}
	f.Fuzz(func(t *testing.T, manifest []byte) {
		contents, size, err := decodeManifest(manifest)
		if err != nil {
			wantError(t, err, ErrInvalid)
			return
		}
		if size < 0 || !bytes.Equal(rawManifest(contents...), manifest) {
			t.Fatalf("accepted a second spelling of %v, of size %d", contents, size)
		}
		for _, e := range contents {
			if !fs.ValidPath(strings.ToValidUTF8(e.Path, "?")) {
				t.Fatalf("accepted the path %q", e.Path)
			}
		}
	})
}
