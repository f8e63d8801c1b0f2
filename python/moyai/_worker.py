"""The program that stays warm on a worker, and runs one call after another.

A call's argument is a pickle of four things. An integer in them stands for one of the values that the call names.
  code       the caller's own modules, or None
  variables  what the caller has changed in those, if anything: a pickle, and then its buffers
  buffers    the memory of large arrays
  pickles    large parts, then the call, then the classes that travel by value, or b""
The first values that it names are the results of the futures among its arguments.
"""

import collections
import contextlib
import importlib
import io
import mmap
import os
import pickle
import struct
import sys
import tempfile
import traceback
from typing import IO, Any, NoReturn

from moyai import _forms, _results
from moyai._overrides import Overrides

HEADER = struct.Struct("<cQQ")
_ENTRY = struct.Struct("<32sQ?")
_IN_MEMORY = 128 << 10
_CACHE_BYTES = 1 << 30
_CACHE_VALUES = 200


class _DependencyRaised(BaseException):
    """Carries the outcome of an earlier call that raised, which becomes this call's."""


class _Values:
    """The values that calls name. Large ones are kept in files, so they do not count as the task's memory."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer = reader, writer
        self._cache: collections.OrderedDict[bytes, tuple[int, bytes | IO[bytes]]] = collections.OrderedDict()
        self._cached_bytes = 0
        self._entries: list[tuple[bytes, bytes | None]] = []

    def begin_call(self, payload: bytes) -> None:
        (count,) = struct.unpack_from("<I", payload)
        offset, self._entries = 4 + count * _ENTRY.size, []
        for digest, size, attached in _ENTRY.iter_unpack(payload[4:offset]):
            self._entries.append((digest, payload[offset : offset + size] if attached else None))
            offset += size * attached

    def digest(self, index: int) -> bytes:
        return self._entries[index][0]

    def read(self, index: int) -> bytes:
        if isinstance(value := self._find(index), bytes):
            return value
        value.seek(0)
        return value.read()

    def map(self, index: int) -> bytearray | mmap.mmap:
        """Memory that a call may change, with no effect on the next one."""
        if isinstance(value := self._find(index), bytes):
            return bytearray(value)
        return mmap.mmap(value.fileno(), 0, access=mmap.ACCESS_COPY)

    def _find(self, index: int) -> bytes | IO[bytes]:
        digest, attached = self._entries[index]
        if attached is not None:
            return attached
        if digest not in self._cache:
            self._make_room()
            size, _ = self._cache[digest] = self._fetch(index)
            self._cached_bytes += size
        self._cache.move_to_end(digest)
        return self._cache[digest][1]

    def _make_room(self) -> None:
        if self._cached_bytes < _CACHE_BYTES and len(self._cache) < _CACHE_VALUES:
            return
        in_use = {digest for digest, _ in self._entries}
        for digest in list(self._cache):
            if len(self._cache) >= _CACHE_VALUES or (self._cached_bytes >= _CACHE_BYTES and digest not in in_use):
                size, value = self._cache.pop(digest)
                self._cached_bytes -= size
                if not isinstance(value, bytes):
                    value.close()

    def _fetch(self, index: int) -> tuple[int, bytes | IO[bytes]]:
        self._writer.write(HEADER.pack(b"G", index, 0))
        self._writer.flush()
        size = left = _expect(self._reader, b"V")
        try:
            if size <= _IN_MEMORY:
                return size, self._reader.read(size)
            file = tempfile.TemporaryFile()  # noqa: SIM115
            while left and (piece := self._reader.read(min(left, 1 << 20))):
                left -= file.write(piece)
            file.flush()
        except (OSError, MemoryError) as error:
            # The rest of the value is still in the pipe, so no later frame could be read.
            _exit(f"moyai: cannot keep an argument of {size} bytes: {error}")
        return size, file


class _OwnModules:
    """The caller's modules, each version in a folder of its own."""

    def __init__(self) -> None:
        self._current = b""
        self._folders: dict[str, str] = {}
        self._origins: dict[str, str] = {}
        self._top = tempfile.mkdtemp(prefix="modules-")
        self._changed: list[bytes] = []
        self.overrides = Overrides()

    def use(self, values: _Values, index: int) -> None:
        if values.digest(index) == self._current:
            return
        for name, digest, origin, files in pickle.loads(values.read(index)):
            folder = os.path.join(self._top, digest)
            if folder not in self._origins:
                _write_files(folder, files)
                self._origins[folder] = origin
            if (old := self._folders.get(name)) != folder:
                if old or name in sys.modules:
                    self._forget_modules(name)
                sys.path[:] = [folder, *(path for path in sys.path if path != old)]
                self._folders[name] = folder
        importlib.invalidate_caches()
        self._current = values.digest(index)

    def take_variables(self, values: _Values, indexes: list[int]) -> None:
        """They are loaded only when they differ from the last call's, so that a cache or a random stream goes on."""
        if (digests := [self._current, *map(values.digest, indexes)]) == self._changed:
            return
        self._changed, self.overrides = [], Overrides()
        if indexes:
            stream = io.BytesIO(content := values.read(indexes[0]))
            unpickler = pickle.Unpickler(stream, buffers=[values.map(index) for index in indexes[1:]])
            self.overrides = Overrides(*unpickler.load())
            if stream.tell() < len(content):
                _forms.learn_classes(unpickler.load())
        self._changed = digests

    def _forget_modules(self, changed: str) -> None:
        """All of them go, since each may hold names from the one that changed."""
        for name in list(sys.modules):
            if (top := name.partition(".")[0]) in self._folders or top == changed:
                del sys.modules[name]

    def with_callers_paths(self, text: str) -> str:
        for folder, origin in self._origins.items():
            text = text.replace(folder, origin)
        return text


def _write_files(folder: str, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        path = os.path.join(folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(content)


def _expect(reader: IO[bytes], kind: bytes) -> int:
    """Reads up to the payload of the next frame of this kind, and returns its size."""
    while True:
        if len(header := reader.read(HEADER.size)) < HEADER.size:
            _exit()
        found, _, size = HEADER.unpack(header)
        if found == kind:
            return int(size)
        reader.read(size)


def _exit(message: str = "") -> NoReturn:
    """Ends without waiting for threads that a call has left running."""
    if message:
        print(message, file=sys.stderr)
    _flush()
    os._exit(1 if message else 0)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # a call may have closed or replaced it
            stream.flush()


_values: _Values


def earlier_result(index: int, classes: dict[str, type]) -> Any:
    """What a future among the arguments is unpickled as."""
    _forms.learn_classes(classes)
    outcome = _values.read(1 + index)
    if outcome.endswith(_results.RAISED):
        raise _DependencyRaised(outcome)
    return pickle.loads(outcome)


def _load_call(modules: _OwnModules) -> Any:
    code, variables, buffers, pickles = pickle.loads(_values.read(0))
    if code is not None:
        modules.use(_values, code)
        modules.take_variables(_values, variables)
    stream = io.BytesIO(b"".join([part if type(part) is bytes else _values.read(part) for part in pickles]))
    unpickler = pickle.Unpickler(stream, buffers=[_values.map(index) for index in buffers])
    for _ in pickles[1:]:
        call = unpickler.load()
    if pickles[-1]:
        _forms.learn_classes(unpickler.load())
    if code is not None:
        modules.overrides.apply()  # only now, so that the imports have run as they did for the caller
    return call


def _run_call(modules: _OwnModules) -> bytes:
    try:
        function, args, keywords = _load_call(modules)
        return _results.encode_value(function(*args, **keywords))
    except _DependencyRaised as raised:
        return bytes(raised.args[0])
    except BaseException as error:
        inner = error.__traceback__ and error.__traceback__.tb_next
        text = modules.with_callers_paths("".join(traceback.format_exception(type(error), error, inner)))
        text = text.replace(os.path.dirname(os.path.dirname(__file__)) + os.sep, "")
        return _results.encode_error(error, _place() + text + modules.overrides.explain(error))
    finally:
        modules.overrides.undo()


class _Folder:
    """Tells the caller, once, that calls write files which it will never get."""

    def __init__(self) -> None:
        self.path = os.getcwd()
        self._names: set[str] | None = set(os.listdir())
        self._changed = 0

    def check(self) -> None:
        if self._names is None or (changed := os.stat(self.path).st_mtime_ns) == self._changed:
            return
        self._changed = changed
        if written := sorted(set(os.listdir(self.path)) - self._names - {"__pycache__"}):
            self._names = None
            message = f"moyai: a call wrote {written[0]!r}, and files do not come back: return what you need instead"
            os.write(2, f"{message}\n".encode())


def _place() -> str:
    """Replicas must give the same bytes, so they do not say where they ran."""
    return "" if "MOYAI_PYTHON_VERIFIED" in os.environ else f"on the peer {os.environ.get('MOYAI_PEER')}:\n"


def serve() -> NoReturn:
    global _values
    for descriptor in (3, 4):
        os.set_inheritable(descriptor, False)
    reader, writer = os.fdopen(3, "rb", 1 << 16), os.fdopen(4, "wb", 1 << 16)
    _values, modules, process, folder = _Values(reader, writer), _OwnModules(), os.getpid(), _Folder()
    stdout, stderr = sys.stdout, sys.stderr
    if isinstance(stdout, io.TextIOWrapper):
        stdout.reconfigure(line_buffering=True)  # or a call that crashes would lose what it printed
    while True:
        _values.begin_call(reader.read(_expect(reader, b"C")))
        outcome = _run_call(modules)
        if os.getpid() != process:  # the call forked, and this is the child
            _exit()
        _flush()
        sys.stdout, sys.stderr = stdout, stderr
        os.chdir(folder.path)
        folder.check()
        if outcome.endswith(_results.RAISED):
            writer.write(HEADER.pack(b"N", 0, 1) + _results.RAISED)
        writer.write(HEADER.pack(b"R", 0, len(outcome)))
        writer.write(outcome)
        writer.flush()
        del outcome
