package trees

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/host"

	"github.com/moyai-net/moyai/internal/machine/sparse"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// What lies in an entry's folder.
const (
	filesDir = "files"
	sealFile = "seal"
)

const (
	sealVersion = 1
	// trustTime is how long a tree's content is given to tasks unchecked, as in the store.
	trustTime = 24 * time.Hour
	// A tree's names, sizes and times are looked at for each task, if it has at
	// most fewFiles. Else the time between two looks is lookGap for each file.
	fewFiles, lookGap = 64, 2 * time.Millisecond
)

// seal is what a tree was like when it was whole. Its file's time is the tree's last use.
type seal struct {
	Version int `cbor:"1,keyasint"`
	// Bytes is the disk space that the tree takes.
	Bytes int64 `cbor:"2,keyasint"`
	// Shape sums up names, modes, sizes, times and links, and Content what the
	// files hold. They guard against accidents only, since no task can write here.
	Shape   uint32 `cbor:"3,keyasint"`
	Content uint32 `cbor:"4,keyasint"`
	// Checked is when Content was last found right, in seconds since 1970.
	Checked int64 `cbor:"5,keyasint"`
	Files   int   `cbor:"6,keyasint"`
}

var booted = sync.OnceValue(func() time.Time {
	seconds, err := host.BootTime()
	if err != nil {
		return time.Now().Truncate(time.Second)
	}
	return time.Unix(int64(seconds), 0)
})

// trusted is false after the machine has restarted, since a tree is never synced.
func (s seal) trusted() bool {
	checked := time.Unix(s.Checked, 0)
	age := time.Since(checked)
	return !checked.Before(booted()) && age >= 0 && age < trustTime
}

func (s seal) nextLook() time.Time {
	if s.Files <= fewFiles {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(s.Files) * lookGap)
}

func (s seal) write(dir string) error {
	return os.WriteFile(filepath.Join(dir, sealFile), wire.MarshalChecked(s), 0o600)
}

func readSeal(dir string) (s seal, used time.Time, err error) {
	path := filepath.Join(dir, sealFile)
	info, err := os.Stat(path)
	if err != nil {
		return s, used, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return s, used, err
	}
	if s, err = wire.UnmarshalChecked[seal](data); err == nil && s.Version != sealVersion {
		err = errors.New("another release made it")
	}
	if used = info.ModTime(); used.After(time.Now()) { // the clock has been set back
		used = time.Now()
	}
	return s, used, err
}

// survey makes the seal that a tree would get now. Unless deep, it reads no file.
// What the peer may not read, no task can, so that is passed over.
func survey(ctx context.Context, dir string, deep bool) (seal, error) {
	table := crc32.MakeTable(crc32.Castagnoli)
	shape, content := crc32.New(table), crc32.New(table)
	s, buffer := seal{Version: sealVersion, Checked: time.Now().Unix()}, make([]byte, 256<<10)
	visit := func(path string, found fs.DirEntry) error {
		info, err := found.Info()
		if err != nil {
			return err
		}
		s.Bytes, s.Files = s.Bytes+sparse.Share(info), s.Files+1
		fmt.Fprintln(shape, path[len(dir):], uint32(info.Mode()))
		switch {
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := os.Readlink(path)
			fmt.Fprintln(shape, target)
			return err
		case info.Mode().IsRegular():
			if fmt.Fprintln(shape, info.Size(), info.ModTime().UnixNano()); deep {
				return readInto(ctx, content, path, buffer)
			}
		}
		return ctx.Err()
	}
	err := filepath.WalkDir(dir, func(path string, found fs.DirEntry, err error) error {
		if err == nil {
			err = visit(path, found)
		}
		if errors.Is(err, fs.ErrPermission) {
			return nil
		}
		return err
	})
	s.Shape, s.Content = shape.Sum32(), content.Sum32()
	return s, err
}

func readInto(ctx context.Context, sum io.Writer, path string, buffer []byte) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for ctx.Err() == nil {
		n, err := file.Read(buffer)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		_, _ = sum.Write(buffer[:n]) // a hash never fails
	}
	return ctx.Err()
}
