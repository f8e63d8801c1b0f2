"""The frames that pass to and from the daemon, and the values that calls share. docs/api.md has the protocol."""

import collections
import contextlib
import itertools
import queue
import socket
import threading
import zlib
from collections.abc import Iterator

from moyai._daemon import Connection
from moyai._worker import HEADER

_MAX_UNSENT_BYTES = 64 << 20
_KEPT_BYTES = 256 << 20
_KEPT_VALUES = 256
_ONE_WRITE = 256 << 10


class Link:
    """Only its own thread writes, so Ctrl-C cannot cut a frame, and frames that come in a burst share a write."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.ids = itertools.count(1)
        self._outbox: collections.deque[tuple[bytes, bytes] | None] = collections.deque()
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._room = threading.Condition()
        self._unsent_bytes = 0
        self._broken = False
        threading.Thread(target=self._write, name="moyai writer", daemon=True).start()

    def wait_for_room(self) -> None:
        """Holds back a caller that makes large values faster than the daemon stores them."""
        if self._unsent_bytes > _MAX_UNSENT_BYTES:
            with self._room:
                self._room.wait_for(lambda: self._unsent_bytes <= _MAX_UNSENT_BYTES or self._broken)

    def send(self, kind: bytes, number: int, payload: bytes = b"", *, now: bool = True) -> None:
        """Never waits, and takes no lock for a small frame, so a finalizer may call it."""
        if len(payload) > _ONE_WRITE:
            with self._room:
                self._unsent_bytes += len(payload)
        if not self._broken:
            self._outbox.append((HEADER.pack(kind, number, len(payload)), payload))
            if now and self._wakes.empty():
                self._wakes.put(None)

    def hang_up(self) -> None:
        self._outbox.append(None)
        self._wakes.put(None)

    def frames(self) -> Iterator[tuple[bytes, int, bytes]]:
        read = self.connection.reader.read
        with contextlib.suppress(OSError):
            while len(header := read(HEADER.size)) == HEADER.size:
                kind, number, size = HEADER.unpack(header)
                if len(payload := read(size)) < size:
                    return
                yield kind, number, payload

    def _write(self) -> None:
        with contextlib.suppress(OSError):
            while self._write_outbox():
                self._wakes.get()
        with contextlib.suppress(OSError):
            self.connection.socket.shutdown(socket.SHUT_WR)
        with self._room:
            self._broken = True
            self._room.notify_all()
        self._outbox.clear()

    def _write_outbox(self) -> bool:
        write, gathered = self.connection.socket.sendall, bytearray()
        while self._outbox:
            if (frame := self._outbox.popleft()) is None:
                return False
            header, payload = frame
            gathered += header
            if len(payload) > _ONE_WRITE:
                write(gathered)
                write(payload)
                gathered.clear()
                with self._room:
                    self._unsent_bytes -= len(payload)
                    self._room.notify_all()
            else:
                gathered += payload
            if gathered and (len(gathered) > _ONE_WRITE or not self._outbox):
                write(gathered)
                gathered.clear()
        return True


class Handle:
    """The number of a value or of a call's result. The daemon keeps that for as long as this object lives."""

    __slots__ = ("link", "number", "urgent")

    def __init__(self, link: Link, *, urgent: bool = False) -> None:
        self.link, self.number, self.urgent = link, next(link.ids), urgent

    def __del__(self) -> None:
        self.link.send(b"U", self.number, now=self.urgent)


class SharedValues:
    """Sends each value once. It keeps copies of the latest, since only comparing shows that an array is unchanged."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._lock = threading.Lock()
        self._kept: collections.OrderedDict[tuple[int, int], list[tuple[bytes, Handle]]] = collections.OrderedDict()

    def share(self, values: list[bytes | memoryview]) -> list[Handle]:
        with self._lock:
            handles = [self._share(value) for value in values]
            # This call's values stay, however large, for the next one.
            size = sum(length * len(alike) for (length, _), alike in self._kept.items())
            while len(self._kept) > len(values) and (size > _KEPT_BYTES or len(self._kept) > _KEPT_VALUES):
                (length, _), alike = self._kept.popitem(last=False)
                size -= length * len(alike)
            return handles

    def _share(self, value: bytes | memoryview) -> Handle:
        size = len(value)
        key = size, zlib.crc32(bytes(value[:: size // 509 | 1]))
        alike = self._kept.setdefault(key, [])
        self._kept.move_to_end(key)
        for index, (copy, handle) in enumerate(alike):
            if copy is value or copy.startswith(value):  # == would compare a memoryview item by item
                alike.insert(0, alike.pop(index))
                return handle
        self._link.wait_for_room()
        copy, handle = bytes(value), Handle(self._link, urgent=True)
        self._link.send(b"V", handle.number, copy)
        alike[:] = [(copy, handle), *alike[: min(3, _KEPT_BYTES // (size + 1))]]
        return handle

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
