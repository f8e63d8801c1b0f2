"""Finds what the caller has changed in its own modules since importing them. A worker's import would miss that."""

import contextlib
import enum
import functools
import importlib.machinery
import io
import operator
import pickle
import re
import sys
from collections.abc import Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any, TypeGuard

from moyai import _assignments, _modules

# A module's name, and then the attributes that lead to a variable.
Path = tuple[str, ...]

_COMPARED_BYTES = 64 << 10
_CONTAINERS = (dict, list, tuple, set, bytearray)
_ABSENT = object()
_IMPORT = re.compile(rb"^[ \t]*(?:from|import)\b(?:.*\([^)]*|.*)", re.MULTILINE)


class _EnoughError(Exception):
    pass


class _Beginning(io.BytesIO):
    def write(self, data: Any) -> int:
        written = super().write(memoryview(data)[:_COMPARED_BYTES])
        if self.tell() >= _COMPARED_BYTES:
            raise _EnoughError
        return written


class _Describer(pickle.Pickler):
    """Looks into containers, arrays, tables and the caller's own objects. Of others it notes only the identity."""

    def reducer_override(self, obj: Any) -> Any:
        cls: Any = type(obj)
        if obj is int or cls in (slice, range):
            return NotImplemented
        if str(cls.__module__).startswith("pandas"):  # the shape comes first, since only the beginning is compared
            return (int, (obj.shape, obj._mgr)) if _holds_data(cls) else NotImplemented
        if not _holds_data(cls):
            return int, (id(obj),)
        if cls.__name__ == "ndarray":
            return int, (obj.shape, obj.flat[: _COMPARED_BYTES // max(obj.itemsize, 1)].tobytes())
        base: Any = next((base for base in _CONTAINERS if issubclass(cls, base)), None)
        return int, (base and base(obj), getattr(obj, "__dict__", None))


@functools.lru_cache(1024)
def _holds_data(cls: type) -> bool:
    if issubclass(cls, (type, enum.Enum)):
        return False
    is_listed = cls.__name__ in ("ndarray", "DataFrame", "Series", "SimpleNamespace", "Namespace")
    return is_listed or issubclass(cls, _CONTAINERS) or _modules.is_own(str(cls.__module__))


def _describe(value: Any) -> tuple[int, bytes]:
    """Differs once a value has been changed in place."""
    file = _Beginning()
    with contextlib.suppress(Exception):  # what it has written by then will do
        _Describer(file, 5).dump(value)
    return len(value) if type(value) in _CONTAINERS else 0, file.getvalue()


def _is_special(name: object) -> bool:
    return not isinstance(name, str) or name[:2] == name[-2:] == "__"


def _is_defined_at(path: Path, value: Any) -> bool:
    """Whether the source gives this value: a submodule, or a definition such as a notebook's %autoreload adds."""
    if type(value) is ModuleType:
        return value.__name__ == ".".join(path)
    if type(value) is FunctionType:
        return (value.__globals__.get("__name__"), *value.__qualname__.split(".")) == path
    return issubclass(type(value), type) and (value.__module__, *value.__qualname__.split(".")) == path


class _Imported:
    """The variables of a module and of its classes, and its functions' defaults, as the import left them."""

    def __init__(self, module: ModuleType, *, was_unseen: bool) -> None:
        self.name, self.spec, self._file = module.__name__, module.__spec__, str(module.__file__)
        self._namespaces: dict[Path, tuple[Mapping[str, Any], dict[str, Any]]] = {}
        self._values: dict[Path, Any] = {}
        self._descriptions: dict[Path, object] = {}
        self._was_unseen = was_unseen
        self._note((self.name,), vars(module))

    def _note(self, owner: Path, namespace: Mapping[str, Any]) -> None:
        self._namespaces[owner] = namespace, (before := dict(namespace))
        for name, value in before.items():
            path, cls = (*owner, name), type(value)
            if cls is FunctionType:
                for kind in ("__defaults__", "__kwdefaults__"):
                    if value.__module__ == self.name and (defaults := getattr(value, kind)):
                        self._note_value((*path, kind), defaults)
            elif issubclass(cls, type):
                if _is_defined_at(path, value) and not issubclass(value, enum.Enum):
                    self._note(path, vars(value))
            elif not (_is_special(name) or callable(value) or hasattr(cls, "__get__") or cls is ModuleType):
                self._note_value(path, value)

    def _note_value(self, path: Path, value: Any) -> None:
        self._values[path] = value
        items = value if type(value) is tuple else (value,)
        if any(map(_holds_data, set(map(type, items)))):
            self._descriptions[path] = _describe(value)

    def _doubt_variables(self) -> None:
        """For a module that was imported unseen, and may have been changed already."""
        tree, (_, before) = _assignments.parse(self._file), self._namespaces[(self.name,)]
        literals = _assignments.literals(tree)
        for name in literals.keys() | _assignments.set_by_functions(tree):
            if name in before and not _is_special(name) and not _equals(before[name], literals.get(name, _ABSENT)):
                self._descriptions[self.name, name], self._values[self.name, name] = None, before[name]

    def doubt_derived(self, changed: set[str]) -> None:
        """For a module that was imported after others had been changed."""
        derived = _assignments.derived_from(changed, _assignments.parse(self._file))
        self._descriptions.update({path: None for path in self._values if path[1] in derived})

    def has_replaced(self, function: FunctionType) -> bool:
        path = (self.name, *function.__qualname__.split("."))
        _, before = self._namespaces.get(path[:-1], (None, {}))
        return before.get(path[-1], function) is not function and not _is_defined_at(path, function)

    def changes(self) -> dict[Path, Any]:
        if self._was_unseen:
            self._doubt_variables()
            self._was_unseen = False
        assigned = {}
        for owner, (now, before) in self._namespaces.items():
            if len(now) != len(before) or not all(map(operator.is_, list(now.values()), before.values())):
                for name, value in list(now.items()):
                    path = (*owner, name)
                    if value is not before.get(name, _ABSENT) and not (
                        _is_special(name) or _is_defined_at(path, value)
                    ):
                        assigned[path] = value
        altered = {
            path: self._values[path]
            for path, description in self._descriptions.items()
            if path not in assigned and (description is None or description != _describe(self._values[path]))
        }
        return {
            path: value
            for path, value in (altered | assigned).items()
            if not any(path[:length] in assigned for length in range(2, len(path)))
        }


def _equals(value: Any, literal: Any) -> bool:
    with contextlib.suppress(Exception):  # an array in it has no truth value
        return type(value) is type(literal) and bool(value == literal)
    return False


_imported: dict[str, _Imported] = {}
_by_last_name: dict[bytes, set[str]] = {}


def changes_in(modules: Iterable[str]) -> dict[Path, Any]:
    changes: dict[Path, Any] = {}
    for name in modules:
        if seen := _record_of(name):
            changes |= seen.changes()
    return changes


def _record_of(name: str) -> _Imported | None:
    module, seen = sys.modules.get(name), _imported.get(name)
    if seen and seen.spec is getattr(module, "__spec__", None):
        return seen
    return _keep(name, _Imported(module, was_unseen=True)) if _is_imported_source(module) else None


def _keep(name: str, seen: _Imported) -> _Imported:
    _imported[name] = seen
    _by_last_name.setdefault(name.rpartition(".")[2].encode(), set()).add(name)
    return seen


def has_replaced_its_namesake(function: FunctionType) -> bool:
    """Whether it wraps a module's function under that one's name, which on a worker would find the other."""
    seen = _imported.get(function.__module__)
    return seen is not None and seen.has_replaced(function)


def _is_imported_source(module: object) -> TypeGuard[ModuleType]:
    """A module that is still running, as the one that imports this package is, has not yet set its variables."""
    if type(module) is not ModuleType or not {"__spec__", "__file__"} <= vars(module).keys():
        return False
    return _is_source(module.__spec__) and not getattr(module.__spec__, "_initializing", False)


def _is_source(spec: importlib.machinery.ModuleSpec | None) -> bool:
    path = getattr(spec, "origin", None)
    if not isinstance(path, str) or not path.endswith(".py"):
        return False
    return not (_modules.INSTALLED.search(path) or _modules.is_in_environment(path))


class _ImportWatcher:
    """An import hook that leaves the finding to the others, and notes each own module once it has run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else []
        found = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, found), None)
        if spec and type(spec.loader) is importlib.machinery.SourceFileLoader and _is_source(spec):
            spec.loader = _WatchedLoader(spec.loader.name, spec.loader.path)
        return spec


class _WatchedLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if type(module) is ModuleType and {"__spec__", "__file__"} <= vars(module).keys():
            seen = _Imported(module, was_unseen=False)
            words = {word for line in _IMPORT.findall(self.get_data(self.path)) for word in re.findall(rb"\w+", line)}
            used = {name for word in words for name in _by_last_name.get(word, ())} - {seen.name}
            if changed := {path[1] for path in changes_in(used)}:
                seen.doubt_derived(changed)
            _keep(seen.name, seen)


def watch_imports() -> None:
    _modules.is_in_environment(__file__)  # the first use imports modules, which the hook must not do
    for name in list(sys.modules):
        if name.partition(".")[0] not in _modules.NEVER_SENT:
            _record_of(name)
    sys.meta_path.insert(0, _ImportWatcher())
