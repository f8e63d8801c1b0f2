"""Finds the caller's own modules, which are not in its environment and so must travel with calls."""

import dis
import functools
import hashlib
import importlib.machinery
import importlib.util
import os
import pickle
import re
import site
import sys
import sysconfig
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType

_CODE_SUFFIXES = (".py", *importlib.machinery.EXTENSION_SUFFIXES)
_MAX_DATA_BYTES = 32 << 20
_IMPORT = re.compile(rb"(?:^|[:;])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)
INSTALLED = re.compile(r"(site|dist)-packages")
# Every worker has these, whatever their origin here.
NEVER_SENT = {"__main__", "__mp_main__", "moyai", "cloudpickle", *sys.builtin_module_names}


@functools.cache
def _environment_folders() -> tuple[str, ...]:
    base = {"base": sys.base_prefix, "platbase": sys.base_exec_prefix}
    folders = [sysconfig.get_path(name, vars=base) for name in ("stdlib", "platstdlib")] + site.getsitepackages()
    if environment() is None:
        folders.append(site.getusersitepackages())
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


def environment() -> str | None:
    """The conda or virtual environment that this interpreter runs in."""
    marks = ("conda-meta", "pyvenv.cfg")
    return sys.prefix if any(os.path.exists(os.path.join(sys.prefix, mark)) for mark in marks) else None


def _locations(name: str) -> list[str]:
    """The file or folders of a top-level module, if they are outside the environment."""
    if name in NEVER_SENT:
        return []
    if (module := sys.modules.get(name)) is not None:
        attributes = getattr(module, "__dict__", {})
        folders, file = attributes.get("__path__"), attributes.get("__file__")
    elif name.isidentifier() and (spec := importlib.util.find_spec(name)):
        folders, file = spec.submodule_search_locations, spec.origin if spec.has_location else None
    else:
        return []
    paths = list(folders or ()) or ([file] if file and file.endswith(_CODE_SUFFIXES) else [])
    return [os.path.abspath(path) for path in paths if os.path.exists(path) and not is_in_environment(path)]


def is_in_environment(path: str) -> bool:
    folders = _environment_folders()
    # Some installers fill an environment with links.
    return os.path.abspath(path).startswith(folders) or os.path.realpath(path).startswith(folders)


def is_own(module_name: str) -> bool:
    """Whether the caller wrote a module that it has loaded, rather than installed it."""
    top = module_name.partition(".")[0]
    if top in ("__main__", "__mp_main__"):
        return True
    return top in sys.modules and any(not INSTALLED.search(path) for path in _locations(top))


@functools.lru_cache(4096)
def imported_by(code: CodeType) -> frozenset[str]:
    """The modules that a function imports when it runs. "" stands for its own package."""
    names = {str(each.argval) for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME"}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= imported_by(constant)
    return frozenset(names)


def _members(module: ModuleType) -> list[object]:
    """What a module and its classes hold, with a function's code in its place."""
    values = list(vars(module).values())
    for value in list(values):
        if issubclass(type(value), type) and value.__module__ == module.__name__:
            values += vars(value).values()
    values = [each.__func__ if type(each) in (staticmethod, classmethod) else each for each in values]
    values = [each.fget if type(each) is property else each for each in values]
    return [each.__code__ if type(each) is FunctionType else each for each in values]


def _patches_of(name: str) -> list[int]:
    """Changes when a notebook's %autoreload patches a module in place, which it does without a reload."""
    is_patchable = "IPython.extensions.autoreload" in sys.modules and name in sys.modules
    return list(map(id, _members(sys.modules[name]))) if is_patchable else []


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _spec_of(name: str) -> object:
    """Stands for one loading of a module, since a reload makes a new one."""
    return getattr(sys.modules.get(name), "__spec__", None)


@dataclass
class _File:
    content: bytes
    stamp: tuple[int, int]
    module: str
    spec: object
    patches: list[int]

    def is_loaded(self) -> bool:
        """Whether this content is still what the caller runs."""
        return bool(self.spec) and self.spec is _spec_of(self.module) and self.patches == _patches_of(self.module)


class _Package:
    """A top-level module or package. A loaded module keeps the text that it had, until it is reloaded."""

    def __init__(self, name: str, locations: list[str]) -> None:
        self.name, self.locations = name, locations
        self.files: dict[str, _File] = {}
        self.imports: set[str] = set()
        self.digest = ""

    def refresh(self) -> None:
        files = {name: old for name, old in self.files.items() if old.spec and old.spec is _spec_of(old.module)}
        for name, path, status in self._listing():
            stamp, old = (status.st_mtime_ns, status.st_size), self.files.get(name)
            if old and (old.spec is _spec_of(old.module) if old.stamp == stamp else old.is_loaded()):
                files[name] = old
            else:
                files[name] = self._read(name, path, stamp)
        if files.keys() == self.files.keys() and all(files[name] is self.files[name] for name in files):
            return
        self.files, self.imports, digest = files, set(), hashlib.sha256()
        for name, file in sorted(files.items()):
            digest.update(os.fsencode(f"{name}\0{len(file.content)}\0") + file.content)
            for source, names in _IMPORT.findall(file.content) if name.endswith(".py") else ():
                self.imports.update(top.decode() for top in re.findall(rb"(?:^|,)\s*(\w+)", source or names))
        self.digest = digest.hexdigest()[:32]

    def _read(self, name: str, path: str, stamp: tuple[int, int]) -> _File:
        with open(path, "rb") as opened:
            content = opened.read()
        module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") if name.endswith(".py") else ""
        spec = _spec_of(module)
        file = _File(content, stamp, module, spec, _patches_of(module))
        is_plain = isinstance(getattr(spec, "loader", None), importlib.machinery.SourceFileLoader)
        if is_plain and name not in self.files and not _gives(content, path, _members(sys.modules[module])):
            warnings.warn(f"{path} has changed since it was imported, and workers run it as it is now", stacklevel=1)
        return file

    def _listing(self) -> list[tuple[str, str, os.stat_result]]:
        code: list[tuple[str, str, os.stat_result]] = []
        data: list[tuple[str, str, os.stat_result]] = []
        for location in reversed(self.locations):  # the first one wins
            if not os.path.isdir(location):
                suffix = next(suffix for suffix in _CODE_SUFFIXES if location.endswith(suffix))
                found: Iterable[tuple[str, str]] = [(self.name + suffix, location)]
            else:
                found = _walk(self.name, location, with_data=os.path.exists(os.path.join(location, "__init__.py")))
            for name, path in found:
                if os.path.isfile(path) and os.access(path, os.R_OK):
                    (code if name.endswith(_CODE_SUFFIXES) else data).append((name, path, os.stat(path)))
        if sum(status.st_size for _, _, status in data) > _MAX_DATA_BYTES:
            limit = _MAX_DATA_BYTES >> 20
            warnings.warn(f"{self.name} has over {limit} MiB of data files, so only its code travels", stacklevel=1)
            return code
        return code + data


def _gives(source: bytes, path: str, members: list[object]) -> bool:
    """Whether a module's functions were compiled from this source."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compiled = set(_nested_code(compile(source, path, "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        return False
    return all(code in compiled for code in members if type(code) is CodeType and code.co_filename == path)


def _walk(name: str, top: str, *, with_data: bool) -> Iterator[tuple[str, str]]:
    """A package's files. A folder with no __init__.py may be anything, so it gives only its code."""
    visited = set()
    for folder, folders, files in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in visited or "pyvenv.cfg" in files or "conda-meta" in folders:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = [each for each in folders if each != "__pycache__" and each[0] != "."]
        if not with_data:
            folders[:] = filter(str.isidentifier, folders)
        for file in files:
            if file[0] != "." and (with_data or file.endswith(_CODE_SUFFIXES)):
                path = os.path.join(folder, file)
                yield f"{name}/{os.path.relpath(path, top)}", path


class _Bundle:
    """Packages for a worker, with what shows at little cost that the caller has reloaded or patched none."""

    def __init__(self, content: bytes, versions: list[tuple[str, str]], modules: list[str], began: float) -> None:
        self.content, self.versions, self.modules = content, versions, modules
        self._specs = list(map(_spec_of, modules))  # held, so that no later one has the same id
        self._state = self._state_now()
        # Looking at the disk again takes no more than a twentieth of the caller's time.
        now = time.monotonic()
        self._good_until = now + min(20 * (now - began), 1)

    def _state_now(self) -> tuple[int, list[int], list[list[int]]]:
        return len(sys.modules), [id(_spec_of(name)) for name in self.modules], list(map(_patches_of, self.modules))

    def is_current(self) -> bool:
        return time.monotonic() < self._good_until and self._state == self._state_now()


_lock = threading.RLock()
_installed: set[str] = set()
_packages: dict[str, _Package] = {}
_bundles: dict[frozenset[str], _Bundle] = {}
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def bundle(module_names: set[str]) -> tuple[bytes, list[str]]:
    """The own modules among these and all that they import, for a worker, and the names of those that are loaded."""
    if not (names := frozenset(module_names - _installed)):
        return b"", []
    with _lock:
        if not ((known := _bundles.get(names)) and known.is_current()):
            known = _bundles[names] = _gather(names, known)
        return known.content, known.modules


def _gather(names: frozenset[str], before: _Bundle | None) -> _Bundle:
    began, waiting, found = time.monotonic(), {name.partition(".")[0] for name in names}, {}
    seen = set(waiting)
    while waiting:
        if (name := waiting.pop()) in _installed or not (locations := _locations(name)):
            if name in sys.modules:
                _installed.add(name)
            continue
        if name not in _packages or _packages[name].locations != locations:
            _packages[name] = _Package(name, locations)
        package = found[name] = _packages[name]
        package.refresh()
        waiting |= package.imports - seen
        seen |= package.imports
    _installed.update([name for name in names if name.partition(".")[0] in _installed])

    versions = sorted((name, package.digest) for name, package in found.items())
    if before and before.versions == versions:
        content = before.content
    else:
        content = pickle.dumps([_describe(found[name]) for name, _ in versions], 5) if found else b""
    loaded = [file.module for package in found.values() for file in package.files.values() if file.spec]
    return _Bundle(content, versions, loaded, began)


def _describe(package: _Package) -> tuple[str, str, str, dict[str, bytes]]:
    files = {name: file.content for name, file in sorted(package.files.items())}
    return package.name, package.digest, os.path.dirname(package.locations[0]), files
