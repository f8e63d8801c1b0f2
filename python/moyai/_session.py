"""One job of calls: sends them, and settles their futures as the daemon answers."""

import atexit
import codecs
import concurrent.futures
import contextlib
import contextvars
import json
import logging
import os
import pickle
import queue
import struct
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from moyai import _calls, _restricted, _results
from moyai._daemon import Connection
from moyai._errors import Error, UntrustedResultError
from moyai._link import Handle, Link, SharedValues

_SMALL_RESULT = 4 << 10
_MAX_FUTURES = 9_700  # a call may name 10,000 things, shared values included
_CLOSING_SECONDS = 30
_PATIENT_SECONDS = 10
_sessions: set["Session"] = set()

Answer = concurrent.futures.Future[bytes]


class Future(_calls.PoolFuture):
    """A call. A large result stays on its worker until `result` or `exception` asks for it."""

    def __init__(self, session: "Session", contents: _calls.Contents) -> None:
        super().__init__()
        self._session = session
        self._classes, self._modules, self._sources = contents.classes, contents.modules, contents.sources
        self._context = contextvars.copy_context()  # tells a notebook which cell the call's prints belong to
        self._handle: Handle | None = None
        self._outcome: bytes | None = None
        self._has_begun = False
        self._is_remote = False
        self._was_argument = False
        self._fetching: Answer | None = None

    def cancel(self) -> bool:
        """Cancels a call that is not done, and stops it if it is running."""
        return self._session.cancel(self)

    def running(self) -> bool:
        """Workers tell only of the calls that have run for a moment."""
        return self._has_begun and not self.done()

    def result(self, timeout: float | None = None) -> Any:
        self._session.check_process(self)
        if timeout is None:
            _wait_for(self)
        value = super().result(timeout)
        if self._is_remote:
            self._load_remote(timeout)
        return value if self._fetching is None else super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._session.check_process(self)
        if timeout is None:
            _wait_for(self)
        super().exception(timeout)
        # wait() asks while it holds every future's lock, which would keep the answer from being read.
        if self._is_remote and not self._condition._is_owned():  # type: ignore[attr-defined]
            self._load_remote(timeout)
        return super().exception()

    def add_done_callback(self, fn: Callable[[Any], object]) -> None:
        if self.done():
            super().add_done_callback(fn)
        else:
            super().add_done_callback(lambda future: self._session.call_back(fn, future))

    def _fetch(self) -> Answer:
        with self._condition:
            if self._fetching is None:
                self._fetching = self._session.ask(b"G", self._handle)
            return self._fetching

    def _load_remote(self, timeout: float | None) -> None:
        answer = self._fetch()
        failure = answer.exception(timeout)
        value, error = (None, failure) if failure else self._session.decode(self, answer.result())
        with self._condition:
            if self._is_remote:
                self._result, self._exception, self._is_remote = value, error, False
                if error is None:
                    self._fetching = _FETCHED  # drops the bytes
        self._session.forget_remote(self)

    def _as_bytes(self) -> bytes:
        """The outcome of a future that is done, for a call that cannot name it."""
        if self._outcome is not None:
            return self._outcome
        if self._is_remote and (answer := self._fetch()) is not _FETCHED:
            return answer.result()
        if self._fetching and self._fetching is not _FETCHED:
            return self._fetching.result()
        if error := self.exception():
            return _results.encode_error(error, str(error.__cause__ or ""))
        return _results.encode_value(self.result())


def _wait_for(future: Future) -> None:
    """Wakes now and then, since Python misses a Ctrl-C that comes just as a wait begins, until that wait ends."""
    with future._condition:
        while not future.done():
            future._condition.wait(1)


_FETCHED: Answer = concurrent.futures.Future()
_FETCHED.set_exception(Error("the result has been loaded"))


def _connect(job: bytes, software: list[str]) -> Connection:
    """The daemon reads the software before it answers, which can take minutes. It tells of the sending itself."""
    advice = "An environment with only what the calls need is quicker"
    notice = f"moyai: still reading {', '.join(software)}, which travels to the workers. {advice}\n"
    reminder = threading.Timer(_PATIENT_SECONDS, lambda: sys.stderr.write(notice))
    try:
        if software:
            reminder.start()
        return Connection(job)
    finally:
        reminder.cancel()


class Session:
    def __init__(self, job: bytes, software: list[str], *, trust: bool) -> None:
        self._load: Callable[[bytes], Any] = pickle.loads if trust else _restricted.load
        self._link = Link(_connect(job, software))
        self._values = SharedValues(self._link)
        self._lock = threading.RLock()  # a finalizer may run while it is held
        self._receiving = threading.RLock()
        self._unfinished: set[Future] = set()
        self._settling: Future | None = None
        self._sent: dict[int, Future] = {}
        self._questions: dict[int, Answer] = {}
        self._remote: weakref.WeakKeyDictionary[Future, weakref.finalize[..., Future]] = weakref.WeakKeyDictionary()
        self._callbacks: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._decoders = {kind: codecs.getincrementaldecoder("utf-8")("replace") for kind in (b"O", b"E", b"W")}
        self._finishing = self._hung_up = self._is_forked = False
        self.failure = ""
        self._reader = threading.Thread(target=self._read, name="moyai reader", daemon=True)
        self._caller = threading.Thread(target=self._run_callbacks, name="moyai callbacks", daemon=True)
        _sessions.add(self)
        self._reader.start()
        self._caller.start()

    def submit(self, call: _calls.Call, *, wanted: bool) -> Future:
        """`wanted` has the result sent at once, whatever its size."""
        self._check_open()
        pickles, contents = _calls.pickle_call(call)
        if len(contents.futures) > _MAX_FUTURES:
            raise ValueError(f"a call may take {_MAX_FUTURES} futures, and this one has {len(contents.futures)}")
        shared: list[bytes | memoryview] = []

        def name(value: bytes | memoryview) -> int:
            shared.append(value)
            return len(contents.futures) + len(shared)

        code, variables, variable_buffers = _calls.pickle_own_code(contents)
        plan = (
            name(code) if code else None,
            [name(variables), *map(name, variable_buffers)] if variables else [],
            [name(buffer) for buffer in contents.buffers],
            [name(part) if len(part) >= _calls.SMALL_PART else part for part in pickles[:-2]] + pickles[-2:],
        )
        handles = self._values.share(shared) if shared else []
        future = Future(self, contents)
        earlier: list[Any] = contents.futures
        try:
            with self._lock:
                self._check_open()
                self._unfinished.add(future)
            self._send_when_ready(future, earlier, handles, pickle.dumps(plan, 5), wanted)
        except BaseException:  # Ctrl-C must not leave a call that was never sent, for shutdown to wait on
            future.cancel()
            raise
        return future

    def _check_open(self) -> None:
        if self._finishing:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if self.failure:
            raise Error(self.failure)

    def _send_when_ready(
        self, future: Future, earlier: list[Future], shared: list[Handle], argument: bytes, wanted: bool
    ) -> None:
        """The daemon waits for the calls that it knows. For those of another executor, this does."""
        try:
            for each in earlier:
                if not ((each._session is self and each._handle) or each.done()):
                    each.add_done_callback(lambda _: self._send_when_ready(future, earlier, shared, argument, wanted))
                    return
            named = [self._handle_for(each) for each in earlier] + shared
            head = struct.pack(f"<BI{len(named)}Q", wanted, len(named), *[each.number for each in named])
            self._link.wait_for_room()
            with self._lock:
                if future in self._unfinished:
                    handle = future._handle = Handle(self._link)
                    self._sent[handle.number] = future
                    self._link.send(b"C", handle.number, head + argument)
        except Exception as error:
            self._settle(future, None, error)

    def _handle_for(self, earlier: Future) -> Handle:
        if earlier.cancelled():
            raise Error("a future among the call's arguments was cancelled")
        with self._lock:  # its frame is on its way by then
            if earlier._session is self and (handle := earlier._handle):
                earlier._was_argument = True
                return handle
        return self._values.share([earlier._as_bytes()])[0]

    def ask(self, kind: bytes, about: Handle | None = None) -> Answer:
        answer: Answer = concurrent.futures.Future()
        number = about.number if about else next(self._link.ids)
        with self._lock:
            if self.failure:
                answer.set_exception(Error(self.failure))
            else:
                self._questions[number] = answer
                self._link.send(kind, number)
        return answer

    def slots(self) -> int:
        return int.from_bytes(self.ask(b"S").result(), "little")

    def cancel(self, future: Future) -> bool:
        self.check_process(future)
        with self._lock:
            if future not in self._unfinished:
                return future.cancelled()
            self._unfinished.remove(future)
            if handle := future._handle:
                self._link.send(b"X", handle.number)
        concurrent.futures.Future.cancel(future)
        future.set_running_or_notify_cancel()
        self._hang_up_if_finished()
        return True

    def _settle(self, future: Future, value: Any, error: BaseException | None) -> None:
        with self._lock:
            if future not in self._unfinished:
                return
            self._unfinished.remove(future)
            self._settling = future
        if error is None:
            future.set_result(value)
        else:
            future.set_exception(error)
        self._settling = None
        self._hang_up_if_finished()

    def decode(self, future: Future, outcome: bytes) -> tuple[Any, BaseException | None]:
        try:
            return _results.decode(outcome, self._load, future._sources)
        except UntrustedResultError as refusal:
            return None, UntrustedResultError(_results.printable(str(refusal)))
        except Exception as cause:
            error = Error(_results.printable(f"the result cannot be loaded: {type(cause).__name__}: {cause}"))
            error.__cause__ = cause
            return None, error

    def _read(self) -> None:
        failure = "lost the Moyai daemon; see whether it runs with `peer status`"
        try:
            for kind, number, payload in self._link.frames():
                if kind == b"F" and not number:
                    failure = _message(payload)
                else:
                    with self._receiving:
                        self._receive(kind, number, payload)
                del payload
        finally:
            self._end(failure)

    def _receive(self, kind: bytes, number: int, payload: bytes) -> None:
        if kind in (b"O", b"E", b"W"):
            printer = self._sent.get(number)
            (printer._context if printer else contextvars.copy_context()).run(self._print, kind, payload)
        elif kind in (b"R", b"S", b"F") and (answer := self._questions.pop(number, None)):
            if kind == b"F":
                answer.set_exception(Error(_message(payload)))
            else:
                answer.set_result(payload)
        elif kind == b"R" and (future := self._sent.get(number)):
            future._outcome = payload
        elif kind == b"B" and (future := self._sent.get(number)):
            future._has_begun = True
        elif kind in (b"D", b"F"):
            with self._lock:
                future = self._sent.pop(number, None)
            if future is None or future not in self._unfinished:
                return
            if kind == b"D":
                self._done(future, payload)
            else:
                self._settle(future, None, Error(_message(payload)))

    def _done(self, future: Future, note: bytes) -> None:
        if (outcome := future._outcome) is not None:
            if len(outcome) > _SMALL_RESULT:
                future._outcome = None
            else:
                future._handle = None  # a later call can take the bytes along
            self._settle(future, *self.decode(future, outcome))
        elif note == _results.RAISED:
            self.ask(b"G", future._handle).add_done_callback(lambda answer: self._raised(future, answer))
        else:
            assert future._handle
            future._is_remote = future._handle.urgent = True
            with self._lock:
                self._remote[future] = weakref.finalize(future, self._callbacks.put, self._hang_up_if_finished)
            self._settle(future, None, None)

    def _raised(self, future: Future, answer: Answer) -> None:
        failure = answer.exception()
        self._settle(future, *((None, failure) if failure else self.decode(future, answer.result())))

    def _print(self, kind: bytes, payload: bytes) -> None:
        stream = sys.stdout if kind == b"O" else sys.stderr
        if kind == b"W":
            payload = b"moyai: " + payload.rstrip() + b"\n"
        with contextlib.suppress(Exception):  # it may be closed, or anything that the program has put there
            if stream.isatty() or not hasattr(stream, "buffer"):
                text = self._decoders[kind].decode(payload)
                stream.write(_results.printable(text) if stream.isatty() else text)
            else:
                stream.flush()
                stream.buffer.write(payload)
            stream.flush()

    def _end(self, failure: str) -> None:
        with self._lock:
            self.failure = self.failure or failure
            questions, self._questions = self._questions, {}
            self._sent.clear()
        self._link.hang_up()
        for answer in questions.values():
            answer.set_exception(Error(self.failure))
        for future in list(self._unfinished):
            self._settle(future, None, Error(self.failure))
        self._callbacks.put(None)
        self._values.clear()
        self._link.connection.close()
        _sessions.discard(self)

    def call_back(self, callback: Callable[[Any], object], future: Any) -> None:
        """A callback may ask for a result, so it cannot run in the thread that would read the answer."""
        if threading.current_thread() is not self._reader:
            callback(future)
            return

        def run() -> None:
            if str(getattr(callback, "__module__", "")).startswith("asyncio"):
                future.exception()  # or the event loop would stand still while the result is fetched
            callback(future)

        self._callbacks.put(run)

    def _run_callbacks(self) -> None:
        while callback := self._callbacks.get():
            try:
                callback()
            except BaseException:
                logging.getLogger("concurrent.futures").exception("exception calling a future's callback")
            del callback

    def forget_remote(self, future: Future) -> None:
        with self._lock:
            if finalizer := self._remote.pop(future, None):
                finalizer.detach()
        self._hang_up_if_finished()

    def _hang_up_if_finished(self) -> None:
        if self._finishing:
            with self._lock:
                if not (self._hung_up or self._unfinished or list(self._remote)):
                    self._hang_up()

    def _hang_up(self) -> None:
        self._hung_up, self.failure = True, self.failure or "the executor has been shut down"
        self._link.hang_up()

    def finish_soon(self) -> None:
        """Takes no more calls. The job ends once all are done, and no future's result is left on a worker."""
        self._finishing = True
        self._callbacks.put(self._hang_up_if_finished)

    def cancel_all(self, *, running: bool = True) -> None:
        if not self._is_forked:
            # The latest go first, or they would start in the place of those before them.
            for future in [*reversed(list(self._sent.values())), *list(self._unfinished)]:
                if running or not future.running():
                    future.cancel()

    def finish(self, *, fetch: bool) -> None:
        """Waits for the calls and their callbacks, and fetches the results that no later call has taken."""
        if self._is_forked:
            return
        self._finishing = True
        try:
            with self._lock:
                unfinished = list(filter(None, [*self._unfinished, self._settling]))
            for future in unfinished:
                _wait_for(future)
            with self._receiving:  # the reader has then passed on the callbacks of the last call
                pass
            if fetch:
                self._fetch_last_results()
            if threading.current_thread() is not self._caller:
                self._wait_for_callbacks()
        except BaseException:
            self.cancel_all()
            raise
        finally:
            self._hang_up_if_finished()
        if self._hung_up:
            self._reader.join(_CLOSING_SECONDS)

    def _fetch_last_results(self) -> None:
        with self._lock:
            last = [future for future in self._remote if not future._was_argument]
        for future in last:
            future._fetch()
        for future in last:
            future.exception()

    def _wait_for_callbacks(self) -> None:
        reached = threading.Event()
        self._callbacks.put(reached.set)
        while not reached.wait(0.1) and self._caller.is_alive():
            pass

    def close_at_exit(self) -> None:
        # After an uncaught exception or Ctrl-C, nobody is left to want the results.
        if getattr(sys, "last_value", None) is not None:
            self.cancel_all()
        self.finish(fetch=False)
        with self._lock:
            self._hang_up()
        self._reader.join(_CLOSING_SECONDS)

    def leave_to_parent(self) -> None:
        self._is_forked, self._lock = True, threading.RLock()
        self.failure = "this executor belongs to the parent process: make a new one after a fork"
        self._link.connection.abandon()

    def check_process(self, future: Future) -> None:
        if self._is_forked and (future._is_remote or future in self._unfinished):
            raise Error(self.failure)


def _message(failure: bytes) -> str:
    return _results.printable(json.loads(failure)["message"])


@atexit.register
def _close_sessions() -> None:
    for session in list(_sessions):
        session.close_at_exit()


def _leave_sessions() -> None:
    while _sessions:
        _sessions.pop().leave_to_parent()


os.register_at_fork(after_in_child=_leave_sessions)
