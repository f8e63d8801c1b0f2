// Package software packs what a step names under `software`, on its submitter.
// It works out which files the software needs from all over the machine, and
// stores them in the form that internal/protocol/software describes.
package software

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// Packer stores software under one pin.
type Packer struct {
	// Store is nil for a plan that will not run. Packages then have their size, and CIDs that name nothing.
	Store *blocks.Store
	Pin   *blocks.Pin
	// Home is the peer's folder, where the packer notes which files it need not read again.
	Home string
	// Progress, if set, is told how many of a package's bytes are stored, from several goroutines.
	Progress func(stored, total int64)
}

// Pack stores the software of that name, and lists the programs that it puts on the PATH.
func (k Packer) Pack(ctx context.Context, job *jobs.Job, name string) (_ task.Package, programs []string, err error) {
	if runtime.GOOS == "windows" {
		return task.Package{}, nil, refuse("software cannot be sent from Windows", "use image, or submit from WSL")
	}
	p := &parcel{job: job, items: map[string]*item{}, taken: map[string]string{}}
	typed, err := p.locate(name)
	if err != nil {
		return task.Package{}, nil, err
	}
	digest := sha256.Sum256([]byte(typed))
	id := hex.EncodeToString(digest[:6])
	p.private, p.known = format.Private+"/"+id, loadReadings(k.Home, id)
	if err := p.gather(ctx, typed); err != nil {
		return task.Package{}, nil, err
	}
	var packed task.Package
	if k.Store == nil {
		packed = p.sketch()
	} else if packed, err = p.store(ctx, k); err != nil {
		return task.Package{}, nil, err
	}
	packed.Platform = p.platform
	return packed, p.programs(), nil
}

func refuse(message, remedy string) error { return &jobs.Error{Message: message, Remedy: remedy} }

func (p *parcel) searchPath(variable string) []string {
	value := p.job.SearchPaths[variable]
	if p.job.SearchPaths == nil {
		value = os.Getenv(variable)
	}
	return slices.DeleteFunc(filepath.SplitList(value), func(folder string) bool { return !path.IsAbs(folder) })
}

func (p *parcel) lookPath(program string) (string, bool) {
	for _, folder := range p.searchPath("PATH") {
		if info, err := os.Stat(path.Join(folder, program)); err == nil && isProgram(info.Mode()) {
			return path.Join(folder, program), true
		}
	}
	return "", false
}

func isProgram(mode fs.FileMode) bool { return mode.IsRegular() && mode&0o111 != 0 }

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// locate makes a name absolute. A bare one is a program on the PATH, unless the job's folder has it.
func (p *parcel) locate(name string) (string, error) {
	typed := path.Join(p.job.Dir, name)
	if rest, tilde := strings.CutPrefix(name+"/", "~/"); tilde {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		typed = path.Join(home, rest)
	} else if path.IsAbs(name) {
		typed = path.Clean(name)
	}
	_, err := os.Stat(typed)
	if !errors.Is(err, fs.ErrNotExist) {
		return typed, err
	}
	if strings.Contains(name, "/") {
		return "", refuse(typed+" does not exist", "")
	}
	if program, found := p.lookPath(name); found {
		return program, nil
	}
	return "", refuse(typed+" does not exist, and the PATH has no such program", "give an environment by its folder, such as \"$CONDA_PREFIX\" or .venv")
}

// gather lists all that travels, and reads little of it.
func (p *parcel) gather(ctx context.Context, typed string) error {
	info, err := os.Stat(typed)
	switch {
	case err != nil:
	case info.IsDir():
		err = p.addFolder(ctx, typed)
	case isProgram(info.Mode()):
		err = p.addProgram(ctx, typed)
	default:
		err = refuse(typed+" is neither a folder nor a program", "unpack it if it is an archive, or make it executable; list data under in")
	}
	if err == nil {
		err = p.settleLinks(ctx)
	}
	if err == nil {
		err = p.addLibraries(ctx)
	}
	p.settleRoots()
	return err
}

// programs lists what can be run in the folders that lead the PATH.
func (p *parcel) programs() []string {
	names := map[string]bool{}
	for name, it := range p.items {
		if !slices.Contains(p.index.Path, path.Dir(name)) {
			continue
		}
		if info, err := os.Stat(it.source); err == nil && isProgram(info.Mode()) {
			names[path.Base(name)] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func (p *parcel) sketch() task.Package {
	id := blocks.Sum([]byte(p.private))
	folder := blocks.Entry{Kind: blocks.Dir, CID: id}
	for _, it := range p.items {
		folder.Size += it.stamp.Size
	}
	return task.Package{Folder: folder, Identity: id}
}

// checkWhole refuses a folder that holds far more than some software.
func checkWhole(folder string) error {
	const remedy = "name the environment's own folder, or one program"
	if err := format.CheckRoot(folder); err != nil && (!format.InSystem(path.Dir(folder)) || format.Within(folder, "/etc")) {
		return refuse(err.Error(), remedy)
	}
	if home, err := os.UserHomeDir(); err == nil && format.Within(resolved(home), folder) {
		return refuse(fmt.Sprintf("%s would send your whole home folder", folder), remedy)
	}
	return nil
}

// resolved follows the links in a path, unless it leads nowhere.
func resolved(name string) string {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return target
	}
	return name
}
