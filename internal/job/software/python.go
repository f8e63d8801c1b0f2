package software

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	format "github.com/moyai-net/moyai/internal/protocol/software"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

var (
	pythonName = lazy.Regexp(`^python(\d(\.\d+t?)?)?$`)
	identifier = lazy.Regexp(`^[\pL_][\pL\d_]*$`)
	quotedPath = lazy.Regexp(`'(/[^'\n]+)'|"(/[^"\n]+)"`)
)

func isPython(program string) bool { return pythonName().MatchString(path.Base(program)) }

// standardLibrary finds the folders that a Python looks for beside its bin.
func standardLibrary(python string) (folders []string) {
	prefix := path.Dir(path.Dir(python))
	for _, landmark := range []string{"os.py", "lib-dynload"} {
		for _, found := range glob(prefix, "lib*/"+path.Base(python)+"*/"+landmark) {
			// A lib64 that only links to lib is made again by takePython.
			if folder := path.Dir(found); folder == resolved(folder) && !slices.Contains(folders, folder) {
				folders = append(folders, folder)
			}
		}
	}
	return folders
}

// takePython moves a Python to the private root. It finds its standard library there, as that lies beside it.
func (p *parcel) takePython(ctx context.Context, python string, withPackages bool) (place string, err error) {
	folders, prefix := standardLibrary(python), path.Dir(path.Dir(python))
	if len(folders) == 0 {
		return "", refuse("the standard library of "+python+" is not in the lib beside its bin", "make the environment from another Python, or use conda")
	}
	it, err := p.carry(ctx, python)
	if err != nil {
		return "", err
	}
	p.essential = append(p.essential, it)
	if info, err := os.Lstat(prefix + "/lib64"); err == nil && resolved(prefix+"/lib64") == prefix+"/lib" {
		_, _ = p.add(prefix+"/lib64", p.moved(prefix+"/lib64"), info) // a Python that needs it says so
	}
	version := path.Base(folders[0])
	var packages []string
	if withPackages {
		packages = slices.Concat(glob(prefix, "lib*/"+version+"/site-packages"), glob(prefix, "lib/python3/dist-packages"), glob(prefix, "local/lib*/"+version+"/*-packages"))
		if home, err := os.UserHomeDir(); err == nil && exists(home+"/.local/lib/"+version+"/site-packages") {
			base := resolved(home + "/.local")
			packages, p.index.Env = append(packages, base+"/lib/"+version+"/site-packages"), append(p.index.Env, "PYTHONUSERBASE="+p.moved(base))
		}
	}
	for _, folder := range folders {
		if _, err := p.take(ctx, folder, p.moved(folder), func(_ string, entry fs.DirEntry) choice {
			// Python's own tests, and what it takes to embed it, are most of its size.
			if name := entry.Name(); name == "site-packages" || name == "test" || strings.HasPrefix(name, "config-") {
				return leave
			}
			return whole
		}); err != nil {
			return "", err
		}
	}
	for _, folder := range slices.DeleteFunc(packages, func(folder string) bool { return folder != resolved(folder) }) {
		if _, err := p.take(ctx, folder, p.moved(folder), nil); err != nil {
			return "", err
		}
		if err := p.takeEditables(ctx, folder); err != nil {
			return "", err
		}
	}
	return it.Path, nil
}

// takeBasePython takes the Python that a virtual environment was made from, and points the environment to its copy.
func (p *parcel) takeBasePython(ctx context.Context, venv string) error {
	text, err := os.ReadFile(venv + "/pyvenv.cfg")
	if err != nil {
		return err
	}
	settings := map[string]string{}
	var others strings.Builder
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, "=")
		if key = strings.TrimSpace(key); key != "home" {
			others.WriteString(line)
		}
		settings[key] = strings.TrimSpace(value)
	}
	python := resolved(venv + "/bin/python")
	if versions := glob(venv, "lib/python*"); format.Within(python, venv) && len(versions) > 0 { // it was made with copies
		python = resolved(path.Join(settings["home"], path.Base(versions[0])))
	}
	if !exists(python) || format.Within(python, venv) {
		return refuse("the Python that it was made from is no longer in "+settings["home"], "make the environment again")
	}
	place := python
	if prefix := path.Dir(path.Dir(python)); isConda(prefix) && format.CheckRoot(prefix) == nil {
		_, err = p.takeFolder(ctx, prefix)
	} else {
		place, err = p.takePython(ctx, python, strings.EqualFold(settings["include-system-site-packages"], "true"))
	}
	if it := p.items[venv+"/pyvenv.cfg"]; it != nil {
		it.head, it.cut = "home = "+path.Dir(place)+"\n"+others.String(), allOfIt
	}
	return err
}

// takeEditables takes the code that a folder of packages only points to, in .pth files and in finder modules.
func (p *parcel) takeEditables(ctx context.Context, packages string) error {
	for _, file := range slices.Concat(glob(packages, "*.pth"), glob(packages, "*editable*.py")) {
		text, err := os.ReadFile(file)
		if err != nil || p.taken[file] == "" {
			continue // Python passes over it too
		}
		lines, moved := strings.Split(string(text), "\n"), false
		for i, line := range lines {
			for _, name := range pointedTo(file, line) {
				place, err := p.takeCode(ctx, name)
				if err != nil {
					return fmt.Errorf("%s: %w", file, err)
				}
				if format.Within(place, p.private) {
					lines[i], moved = strings.Replace(lines[i], name, place, 1), true
				}
			}
		}
		if it := p.items[p.taken[file]]; moved {
			it.head, it.cut = strings.Join(lines, "\n"), allOfIt
		}
	}
	return nil
}

// pointedTo lists the paths that a line of such a file names.
func pointedTo(file, line string) (names []string) {
	line = strings.TrimSpace(line)
	switch {
	case line == "" || line[0] == '#':
	case path.Ext(file) == ".pth" && !strings.HasPrefix(line, "import"):
		names = append(names, follow(file, line))
	default:
		for _, match := range quotedPath().FindAllStringSubmatch(line, -1) {
			if name := match[1] + match[2]; format.CheckRoot(name) == nil {
				names = append(names, name)
			}
		}
	}
	return names
}

// takeCode takes what Python can import from a path, and not the data that a project keeps beside it.
func (p *parcel) takeCode(ctx context.Context, name string) (place string, err error) {
	if !exists(name) && exists(name+".py") {
		name += ".py"
	}
	info, err := os.Stat(name)
	if err != nil {
		return "", nil //nolint:nilerr // Python passes over it too
	}
	folder, pick := name, chooser(importable)
	if !info.IsDir() {
		folder, pick = path.Dir(name), func(_ string, entry fs.DirEntry) choice {
			if entry.Name() == path.Base(name) {
				return whole
			}
			return leave
		}
	}
	source := resolved(folder)
	if exists(source+"/__init__.py") || info.IsDir() && slices.Contains([]string{"src", "site-packages", "dist-packages"}, path.Base(source)) {
		pick = func(_ string, entry fs.DirEntry) choice {
			if entry.Name() == ".git" {
				return leave
			}
			return whole
		}
	}
	if err := checkWhole(source); err != nil {
		return "", err
	}
	place = p.placeOf(source)
	p.alias(folder, place)
	if _, err = p.take(ctx, source, place, pick); !info.IsDir() {
		return "", err
	}
	return place, err
}

func importable(source string, entry fs.DirEntry) choice {
	switch name, extension := entry.Name(), path.Ext(source); {
	case extension == ".py", extension == ".so", extension == ".egg-info", extension == ".dist-info":
		return whole
	case !identifier().MatchString(name):
	case exists(source + "/__init__.py"):
		return whole
	case entry.IsDir() && name != "node_modules" && !isEnvironment(source) && hasModules(source, 0):
		return choose // a namespace package
	}
	return leave
}

func hasModules(folder string, depth int) bool {
	const deepest = 3
	entries, _ := os.ReadDir(folder) // Python could not import from it either
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return path.Ext(entry.Name()) == ".py" ||
			entry.IsDir() && depth < deepest && identifier().MatchString(entry.Name()) && hasModules(folder+"/"+entry.Name(), depth+1)
	})
}
