"""Pickles a call so that its large parts stand alone, and can be shared with other calls.

An array's memory leaves the pickle as a buffer. Any other large part is pickled ahead of the rest, by the
same pickler: so its bytes are the same from call to call, and objects that parts share stay shared.
"""

import contextlib
import functools
import io
import itertools
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from moyai import _forms, _modules, _variables, _worker

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

_SMALL_CALL = 3900  # the daemon passes up to 4 KiB along without storing it
SMALL_PART = 1 << 10
_SMALL_BUFFER = 16 << 10
_MAX_BUFFERS = 64
_MAX_PARTS = 64
_NUMBERS = frozenset({type(None), bool, int, float})
_first_seen: dict[int, int] = {}
_sightings = itertools.count()


@dataclass
class Contents:
    """What a call refers to."""

    buffers: list[memoryview] = field(default_factory=list)
    futures: list[Future[Any]] = field(default_factory=list)
    classes: dict[str, type] = field(default_factory=dict)
    modules: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)

    def add_buffer(self, buffer: pickle.PickleBuffer) -> bool:
        """Returns whether the buffer stays in the pickle."""
        memory = buffer.raw()
        if memory.nbytes < _SMALL_BUFFER or len(self.buffers) == _MAX_BUFFERS:
            return True
        self.buffers.append(memory)
        return False


class PoolFuture(Future[Any]):
    """A future that may be an argument. It knows the classes and modules that its result can name."""

    _classes: dict[str, type]
    _modules: set[str]


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        self.contents = Contents()
        super().__init__(file, 5, self.contents.add_buffer)

    def reducer_override(self, obj: Any) -> Any:
        contents, cls = self.contents, type(obj)
        if issubclass(cls, PoolFuture):
            contents.futures.append(obj)
            contents.modules |= obj._modules
            return _worker.earlier_result, (len(contents.futures) - 1, obj._classes)
        if cls.__module__ == "numpy" and cls.__name__ in ("ndarray", "memmap") and not obj.dtype.hasobject:
            # numpy gives a buffer only for a plain array that lies in one piece.
            plain = sys.modules["numpy"].asarray(obj)
            plain = plain if plain.flags.forc else plain.copy("K")
            if cls.__name__ == "memmap" and obj.mode in ("r+", "w+"):  # what a call wrote would never reach the file
                plain = plain.view()
                plain.flags.writeable = False
            return plain.__reduce_ex__(5)
        reduction = super().reducer_override(obj)
        if reduction is NotImplemented and cls is FunctionType and _variables.has_replaced_its_namesake(obj):
            reduction = self._dynamic_function_reduce(obj)
        if reduction is NotImplemented:
            if issubclass(cls, ModuleType):
                contents.modules.add(obj.__name__)
            elif callable(obj) and type(module := getattr(obj, "__module__", None)) is str:
                contents.modules.add(module)
        elif cls is FunctionType:
            contents.sources.add(obj.__code__.co_filename)
            if imported := _modules.imported_by(obj.__code__):
                contents.modules.update(imported, [obj.__globals__.get("__package__") or "__main__"])
        elif len(reduction) > 2:  # a class with a body, not one of the interpreter's own
            contents.classes[_forms.token_for(obj)] = obj
        return reduction


class _FullError(Exception):
    pass


class _SmallFile(io.BytesIO):
    """Stops a pickler at its first write past a small call's size, which comes within 64 KiB."""

    def write(self, data: Any) -> int:
        memory = pickle.PickleBuffer(data).raw()
        written = super().write(memory[: 64 << 10])
        if self.tell() > _SMALL_CALL:
            raise _FullError
        return written


def pickle_call(call: Call) -> tuple[list[bytes], Contents]:
    """Returns pickles to load in order. The last two are the call, and the classes in it if there are any."""
    try:
        return _pickle(_SmallFile(), [call])
    except _FullError:
        pass
    return _pickle(io.BytesIO(), [*_large_parts(call), call])


def _pickle(file: io.BytesIO, objects: list[Any]) -> tuple[list[bytes], Contents]:
    pickler, pickles = _Pickler(file), []
    for obj in objects:
        pickler.dump(obj)
        pickles.append(file.getvalue())
        file.seek(0)
        file.truncate()
    if classes := pickler.contents.classes:
        pickler.dump(dict(classes))
    pickles.append(file.getvalue() if classes else b"")
    return pickles, pickler.contents


def pickle_own_code(call: Contents) -> tuple[bytes, bytes, list[memoryview]]:
    """The modules that a call needs, and a pickle of their changed variables with its buffers. Each may be empty."""
    code, modules = _modules.bundle(call.modules)
    while changes := _variables.changes_in(modules):
        pickles, variables = _pickle_variables(changes)
        call.modules |= variables.modules
        call.classes |= variables.classes
        call.sources |= variables.sources
        before, (code, modules) = modules, _modules.bundle(call.modules)
        if set(modules) <= set(before):
            return code, b"".join(pickles), variables.buffers
    return code, b"", []


def _pickle_variables(changes: dict[_variables.Path, Any]) -> tuple[list[bytes], Contents]:
    """A variable that cannot travel must fail only the calls that use it."""

    def attempt(value: Any) -> tuple[list[bytes], Contents]:
        pickles, contents = _pickle(io.BytesIO(), [value])
        if contents.futures:
            raise TypeError("it holds a future")
        return pickles, contents

    with contextlib.suppress(Exception):
        return attempt((changes, {}))
    missing = {}
    for path, value in list(changes.items()):
        try:
            attempt(value)
        except Exception as error:
            del changes[path]
            if not path[-1].startswith("_"):  # such as a connection, which a worker makes for itself
                missing[path] = str(error)
    return attempt((changes, missing))


def _large_parts(call: Call) -> list[Any]:
    """The large objects in a call. Those that earlier calls had come first, where nothing can change their bytes."""
    if len(_first_seen) > 100_000:
        _first_seen.clear()
    found = []
    for part in {id(part): part for part in itertools.islice(_parts(call, depth=6), _MAX_PARTS)}.values():
        beginning = _SmallFile()
        with contextlib.suppress(_FullError):
            _Pickler(beginning).dump(part)
        if beginning.tell() >= SMALL_PART:
            found.append((beginning.tell(), zlib.crc32(beginning.getvalue()), part))
    found.sort(key=lambda each: -each[0])
    found.sort(key=lambda each: _first_seen.setdefault(each[1], next(_sightings)))
    return [part for _, _, part in found]


def _parts(obj: Any, depth: int) -> Iterator[Any]:
    """The objects in a call that may well be in other calls: what its short containers and its closures hold."""
    cls = type(obj)
    if cls in _NUMBERS or (cls in (str, bytes) and len(obj) < SMALL_PART):
        return
    if depth and cls in (tuple, list, dict) and len(obj) <= 32:
        for each in obj.values() if cls is dict else obj:
            yield from _parts(each, depth - 1)
    elif depth and cls is functools.partial:
        yield from _parts((obj.func, *obj.args, *obj.keywords.values()), depth)
    else:
        if depth and cls is FunctionType and _travels_by_value(obj):
            for cell in obj.__closure__ or ():
                with contextlib.suppress(ValueError):  # it is empty
                    yield from _parts(cell.cell_contents, depth - 1)
            yield from _parts(obj.__defaults__, depth - 1)
        yield obj


def _travels_by_value(function: FunctionType) -> bool:
    return _Pickler(io.BytesIO()).reducer_override(function) is not NotImplemented
