package software

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// parcel is a package while it is being gathered. A source is a path on this
// machine whose folders are no links, and a place is a path in a task's view.
type parcel struct {
	job   *jobs.Job
	known *readings
	// private is the root for what cannot stay at its own path.
	private string

	// index lacks Files, and its Roots may overlap until they are settled.
	index format.Index
	items map[string]*item  // by place
	taken map[string]string // the places of sources
	// links are those whose targets have yet to be looked at.
	links []*item
	// environments are the folders that have been taken with all that they need.
	environments []string
	// aliases are other paths by which the software knows itself, with their places.
	aliases [][2]string
	// essential are the programs that must start, so a library that one lacks is an error.
	essential []*item
	// padding is how many NULs conda has left behind its prefix in binaries.
	padding  int
	platform task.Platform
}

// item is a file, folder or link of a parcel.
type item struct {
	format.File
	source string
	stamp  stamp
	// head takes the place of the source's first cut bytes.
	head string
	cut  int64
	// object is set for a program or library, and search if it needs another search path.
	object *object
	search []string
	// linkedFrom are other folders from which links lead to it.
	linkedFrom []string
}

// choice says how much of a folder's entry to take.
type choice int

const (
	leave choice = iota
	// choose takes the entry, and asks again for what is in it.
	choose
	whole
)

type chooser func(source string, entry fs.DirEntry) choice

// moved is a source's place in the private root. Sources keep their neighbours
// there. The underscore keeps a peer that relocates from finding another root in it.
func (p *parcel) moved(source string) string { return p.private + "/_" + source[1:] }

// placeOf keeps a source where it is, if it can be mounted there.
func (p *parcel) placeOf(source string) string {
	if format.CheckRoot(source) != nil {
		return p.moved(source)
	}
	return source
}

// add lists one file or folder. A link is followed, unless info is its own.
func (p *parcel) add(source, place string, info fs.FileInfo) (*item, error) {
	if it := p.items[place]; it != nil {
		return it, nil
	}
	if len(p.items) >= format.MaxFiles {
		return nil, refuse(fmt.Sprintf("it has more than the limit of %d files", format.MaxFiles), "name a smaller folder")
	}
	it := &item{File: format.File{Path: place, Mode: info.Mode().Perm(), Modified: info.ModTime().UnixNano()}, source: source}
	switch mode := info.Mode(); {
	case mode.IsRegular():
		it.stamp = stampOf(info)
	case mode.IsDir():
		// Its time changes with every file that comes and goes, and each change would make peers lay the package out again.
		it.Kind, it.Modified = blocks.Dir, 0
	default:
		target, err := os.Readlink(source)
		if err != nil {
			return nil, err
		}
		it.Kind, it.Target, p.links = blocks.Symlink, target, append(p.links, it)
	}
	p.items[place], p.taken[source] = it, place
	return it, nil
}

// take lists a file, or a folder with what pick chooses of it. A nil pick chooses all.
func (p *parcel) take(ctx context.Context, source, place string, pick chooser) (*item, error) {
	info, err := os.Stat(source)
	if err != nil {
		return nil, err
	}
	it, err := p.add(source, place, info)
	if err == nil && info.IsDir() {
		err = p.takeInside(ctx, source, place, pick)
	}
	if !format.Within(place, p.private) {
		p.index.Roots = append(p.index.Roots, place)
	}
	return it, err
}

func (p *parcel) takeInside(ctx context.Context, folder, place string, pick chooser) error {
	entries, err := os.ReadDir(folder)
	if err := errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	for _, entry := range entries {
		source, chosen, inner := folder+"/"+entry.Name(), whole, pick
		if pick != nil {
			chosen = pick(source, entry)
		}
		if chosen == leave || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			continue
		} else if chosen == whole {
			inner = nil
		}
		info, err := entry.Info()
		if err == nil {
			_, err = p.add(source, place+"/"+entry.Name(), info)
		}
		if err == nil && entry.IsDir() {
			err = p.takeInside(ctx, source, place+"/"+entry.Name(), inner)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // Python may be writing bytecode meanwhile
			return err
		}
	}
	return nil
}

// carry is take for what the software needs from elsewhere.
func (p *parcel) carry(ctx context.Context, source string) (*item, error) {
	if place, taken := p.taken[source]; taken {
		return p.items[place], nil
	}
	return p.take(ctx, source, p.moved(source), nil)
}

func (p *parcel) alias(name, place string) {
	if name != place && format.CheckRoot(name) == nil {
		p.aliases = append(p.aliases, [2]string{name, place})
	}
}

// link makes up a link.
func (p *parcel) link(place, target string) *item {
	p.items[place] = &item{File: format.File{Path: place, Kind: blocks.Symlink, Mode: fs.ModePerm, Target: target}}
	return p.items[place]
}

// settleLinks makes each link lead to what it does here. What is the peer's own, such as /dev/null, stays so.
func (p *parcel) settleLinks(ctx context.Context) error {
	for ; len(p.links) > 0; p.links = p.links[1:] {
		link := p.links[0]
		source := resolved(link.source)
		info, err := os.Lstat(source)
		_, taken := p.taken[source]
		if err != nil || !taken && (!worthCarrying(source, info) || format.Within(link.source, source)) {
			continue
		}
		to, err := p.carry(ctx, source)
		if err != nil {
			return err
		}
		if from := path.Dir(link.Path); from != path.Dir(to.Path) {
			to.linkedFrom = append(to.linkedFrom, from)
		}
		if p.taken[follow(link.source, link.Target)] != follow(link.Path, link.Target) {
			link.Target = to.Path
		}
	}
	return nil
}

func worthCarrying(source string, info fs.FileInfo) bool {
	if info.IsDir() {
		// People link a package of the system's Python into an environment.
		isPackage := slices.Contains([]string{"site-packages", "dist-packages"}, path.Base(path.Dir(source)))
		return (isPackage || format.CheckRoot(source) == nil) && checkWhole(source) == nil
	}
	return info.Mode().IsRegular() && !peersOwn(path.Base(source)) && !format.Within(source, "/proc") && !format.Within(source, "/sys")
}

func follow(link, target string) string {
	if path.IsAbs(target) {
		return path.Clean(target)
	}
	return path.Join(path.Dir(link), target)
}

// settleRoots adds the aliases, and drops each root that lies in another.
func (p *parcel) settleRoots() {
	places := slices.Collect(maps.Keys(p.items))
	for _, alias := range p.aliases {
		name := alias[0]
		if !slices.ContainsFunc(places, func(place string) bool {
			return format.Within(place, name) || format.Within(name, place) && p.items[place].Kind != blocks.Dir
		}) {
			p.link(name, alias[1])
			places, p.index.Roots = append(places, name), append(p.index.Roots, name)
		}
	}
	if slices.ContainsFunc(places, func(place string) bool { return strings.HasPrefix(place, p.private) }) {
		p.index.Roots = append(p.index.Roots, p.private)
	}
	var roots []string
	for _, root := range slices.Sorted(slices.Values(p.index.Roots)) {
		if !slices.ContainsFunc(roots, func(outer string) bool { return format.Within(root, outer) }) {
			roots = append(roots, root)
		}
	}
	p.index.Roots = roots
}
