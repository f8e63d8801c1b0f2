package registry

import (
	"io/fs"
	"os"
	"path/filepath"
)

// folderLinks are the symlinks to folders on the way to an errand's outputs, with the real paths that they lead to.
// Results go only into real folders, so the errand's paths are the real ones, and its task gets the same links.
type folderLinks map[string]string

// find notes the links on the way to a folder, and returns its real path. All paths are absolute and clean.
func (links folderLinks) find(folder string) string {
	if folder == filepath.Dir(folder) {
		return folder
	}
	folder = filepath.Join(links.find(filepath.Dir(folder)), filepath.Base(folder))
	if info, err := os.Lstat(folder); err == nil && info.Mode()&fs.ModeSymlink != 0 && realPath(folder) != folder {
		links[folder] = realPath(folder)
		return links[folder]
	}
	return folder
}

// follow takes a path through the links that have been found.
func (links folderLinks) follow(name string) string {
	if len(links) == 0 || name == filepath.Dir(name) {
		return name
	}
	name = filepath.Join(links.follow(filepath.Dir(name)), filepath.Base(name))
	if target, linked := links[name]; linked {
		return target
	}
	return name
}
