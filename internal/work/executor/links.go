package executor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// maxLinks bounds a chain of symlinks, as a kernel does.
const maxLinks = 40

// These complete a sentence about a symlink.
var (
	errLinkLeaves  = errors.New("may lie outside its folder; copy the file instead")
	errLinkDangles = errors.New("does not exist")
	errLinkCircles = errors.New("leads in a circle")
	errLinkSpecial = errors.New("is or holds a pipe, socket or device")
	errLinkTooMany = fmt.Errorf("brings the outputs past the limit of %d files", blocks.MaxEntries)
)

// unlinker puts content in the place of the symlinks that would dangle once an
// output has left the task's folder. No process of the task may be running.
type unlinker struct {
	run  *run
	root *os.Root
	// room is how many more entries it may make.
	room int
}

// replaceLinks leaves only the symlinks that lie in an output folder and stay inside it.
func (r *run) replaceLinks(outputs []string) *task.Failure {
	root, err := os.OpenRoot(r.slot.merged()) // a link may lead into a layer
	if err != nil {
		return peerFault("could not open its folder: %v", err)
	}
	defer root.Close()
	u := unlinker{run: r, root: root, room: blocks.MaxEntries}
	for _, name := range outputs {
		info, err := root.Lstat(name)
		if err != nil || info.Mode().IsRegular() || !inRealFolders(root, name) {
			continue // storing it reports what is wrong
		}
		if err := u.mend(name, name, info.Mode()); err != nil {
			return outputFailure(name, err)
		}
	}
	return nil
}

// mend replaces the symlinks at or inside name, which is part of output.
func (u *unlinker) mend(output, name string, mode fs.FileMode) error {
	if mode.IsDir() {
		for _, child := range list(u.root, name) {
			if err := u.mend(output, name+"/"+child.Name(), child.Type()); err != nil {
				return err
			}
		}
		return nil
	}
	if mode.Type() != fs.ModeSymlink {
		return nil
	}
	target, err := u.root.Readlink(name)
	if err != nil || staysIn(output, name, target) {
		return err
	}
	source, err := u.resolve(name)
	if err == nil {
		_ = u.root.Chmod(path.Dir(name), 0o700) // the task may have made it read-only
		err = u.root.Remove(name)
	}
	if err == nil {
		err = u.copy(source, name, []string{source})
	}
	if slices.Contains([]error{errLinkLeaves, errLinkDangles, errLinkCircles, errLinkSpecial, errLinkTooMany}, err) {
		return fmt.Errorf("%w: the symlink %q points to %.200q, which %w", blocks.ErrInvalid, name, target, err)
	}
	return err
}

// staysIn reports whether a symlink lies inside a folder and cannot lead out of it.
func staysIn(folder, link, target string) bool {
	inner, inside := strings.CutPrefix(link, folder+"/")
	return inside && !filepath.IsAbs(target) && blocks.Entry{Path: inner, Kind: blocks.Symlink, Target: filepath.ToSlash(target)}.Validate() == nil
}

// resolve returns the path, with no symlink in it, to which a symlink leads. It never looks outside the task's folder.
func (u *unlinker) resolve(link string) (string, error) {
	top := u.run.slot.dir
	if !u.run.need.inGo() {
		top = u.run.slot.commands.SeenDir()
	}
	at, todo := path.Dir(link), []string{path.Base(link)}
	for links := 0; len(todo) > 0; {
		next := path.Join(at, todo[0])
		if todo = todo[1:]; next == ".." {
			return "", errLinkLeaves
		}
		info, err := u.root.Lstat(next)
		switch {
		case err != nil, info.Mode().IsRegular() && len(todo) > 0:
			return "", errLinkDangles
		case info.Mode().Type() != fs.ModeSymlink:
			at = next
			continue
		case links == maxLinks:
			return "", errLinkCircles
		}
		target, err := u.root.Readlink(next)
		if err != nil {
			return "", err
		}
		if inner, inside := strings.CutPrefix(target+string(filepath.Separator), top+string(filepath.Separator)); inside {
			at, target = ".", strings.TrimSuffix(inner, string(filepath.Separator))
		} else if filepath.IsAbs(target) || path.IsAbs(filepath.ToSlash(target)) {
			return "", errLinkLeaves
		}
		todo, links = append(strings.Split(filepath.ToSlash(target), "/"), todo...), links+1
	}
	return at, nil
}

// copy makes name the same as source. Followed are the ends of the symlinks that led there.
// Files become hard links, which take no space and are stored as any others.
func (u *unlinker) copy(source, name string, followed []string) error {
	if u.room--; u.room < 0 {
		return errLinkTooMany
	}
	info, err := u.root.Lstat(source)
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return u.root.Link(source, name)
	case info.Mode().Type() == fs.ModeSymlink:
		return u.copyLink(source, name, followed)
	case !info.IsDir():
		return errLinkSpecial
	case source == "." || strings.HasPrefix(name, source+"/"):
		return errLinkCircles
	}
	children, err := readFolder(u.root, source)
	if err == nil {
		err = u.root.Mkdir(name, 0o700)
	}
	for _, child := range children {
		if err == nil {
			err = u.copy(source+"/"+child.Name(), name+"/"+child.Name(), followed)
		}
	}
	return err
}

func (u *unlinker) copyLink(link, name string, followed []string) error {
	target, err := u.root.Readlink(link)
	if err != nil {
		return err
	}
	if staysIn(followed[len(followed)-1], link, target) {
		return u.root.Symlink(target, name)
	}
	source, err := u.resolve(link)
	if err != nil {
		return err
	}
	if slices.Contains(followed, source) {
		return errLinkCircles
	}
	return u.copy(source, name, append(followed, source))
}
