"""The joblib back end."""

import collections
import concurrent.futures
import contextlib
import functools
import math
import os
import site
import threading
import time
from collections.abc import Callable
from typing import Any

import joblib
from joblib._parallel_backends import AutoBatchingMixin, FallbackToBackend, ParallelBackendBase, SequentialBackend

from moyai._calls import Call
from moyai._errors import Error
from moyai._executor import Executor
from moyai._session import Session

# joblib sizes a batch by the calls before it. One that runs longer than this gives its other calls back.
_BATCH_SECONDS = 0.5
# What these keys name is read when an executor starts, and may have changed by the next time that they are given.
_READ_AT_START = {"in", "in_", "software", "image", "env"}

_lock = threading.Lock()
_warm: dict[str, tuple[object, Executor]] = {}


def _forget_in_child() -> None:
    global _lock
    _lock = threading.Lock()
    _warm.clear()


os.register_at_fork(after_in_child=_forget_in_child)


def _executor_for(keys: dict[str, Any]) -> Executor:
    """An executor outlives its Parallel, so that the next one finds the interpreters warm."""
    if any(keys.get(name) for name in _READ_AT_START):
        return Executor(**keys)
    installed = [os.stat(folder).st_mtime_ns for folder in site.getsitepackages() if os.path.isdir(folder)]
    name, surroundings = repr(sorted(keys.items())), (os.environ.get("MOYAI_HOME"), installed)
    with _lock:
        before, executor = _warm.get(name, (None, None))
        if executor is None or executor._session.failure or before != surroundings:
            executor = Executor(**keys)
            _warm[name] = surroundings, executor
        return executor


def _run_batch(calls: list[Call], nested_backend: object, nested_jobs: int | None) -> list[Any]:
    deadline, results = time.monotonic() + _BATCH_SECONDS, []
    configure = getattr(joblib, "parallel_config", None) or joblib.parallel_backend
    with configure(nested_backend, n_jobs=nested_jobs):
        for function, args, keywords in calls:
            results.append(function(*args, **keywords))
            if time.monotonic() > deadline:
                break
    return results


class _Batch(concurrent.futures.Future[list[Any]]):
    def __init__(self, batched_calls: Any) -> None:
        super().__init__()
        self.calls: list[Call] = batched_calls.items
        self.nested = batched_calls._backend, batched_calls._n_jobs
        self.results: dict[int, Any] = {}

    def get(self, timeout: float | None = None) -> list[Any]:
        """What joblib before 1.3 calls."""
        return self.result(timeout)

    def fail(self, error: BaseException) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):  # another of its parts has failed
            self.set_exception(error)


class Backend(AutoBatchingMixin, ParallelBackendBase):
    """One instance serves all the Parallel objects within its parallel_config."""

    default_n_jobs = -1
    supports_retrieve_callback = True
    supports_timeout = True

    def __init__(self, nesting_level: int | None = None, **keys: Any) -> None:
        super().__init__(nesting_level=nesting_level)
        self._keys = keys
        self._executor: Executor | None = None
        self._lock = threading.RLock()
        self._waiting: collections.deque[tuple[_Batch, range]] = collections.deque()
        self._running: dict[concurrent.futures.Future[Any], _Batch] = {}
        self._limit = math.inf

    def __reduce__(self) -> Any:
        raise TypeError("the moyai back end cannot be sent to a worker: a call cannot submit calls")

    def _session(self) -> Session:
        if self._executor is None or self._executor._session.failure:
            self._executor = _executor_for(self._keys)
        return self._executor._session

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs is None or n_jobs > 0:
            return n_jobs or 1
        # With one job, joblib would run the calls here.
        return max(self._session().slots() + 1 + n_jobs, 2)

    def configure(self, n_jobs: int = 1, parallel: Any = None, **_: Any) -> int:
        if (count := self.effective_n_jobs(n_jobs)) == 1:
            raise FallbackToBackend(SequentialBackend(nesting_level=self.nesting_level))
        self.parallel, self._limit = parallel, math.inf if n_jobs == -1 else count
        return count

    def submit(self, func: Any, callback: Callable[[Any], object] | None = None) -> _Batch:
        batch = _Batch(func)
        if callback:
            batch.add_done_callback(callback)
        with self._lock:
            self._waiting.append((batch, range(len(batch.calls))))
        self._start_waiting()
        return batch

    def apply_async(self, func: Any, callback: Callable[[Any], object] | None = None) -> _Batch:
        """What joblib before 1.5 calls. Before 1.3, it learns of a failure only from `get`."""
        if callback is None or hasattr(ParallelBackendBase, "supports_retrieve_callback"):
            return self.submit(func, callback)
        return self.submit(func, lambda batch: batch.exception() or callback(batch))

    def retrieve_result_callback(self, out: _Batch) -> list[Any]:
        return out.result()

    def _start_waiting(self) -> None:
        # Callbacks take joblib's lock, under which it calls submit, so none may run under this one.
        while True:
            try:
                with self._lock:
                    if not self._waiting or len(self._running) >= self._limit:
                        return
                    batch, part = self._waiting.popleft()
                    calls = batch.calls[part.start : part.stop]
                    future = self._session().submit((_run_batch, (calls, *batch.nested), {}), wanted=True)
                    self._running[future] = batch
            except Exception as error:
                batch.fail(error)
            else:
                future.add_done_callback(functools.partial(self._part_done, batch, part))

    def _part_done(self, batch: _Batch, part: range, future: concurrent.futures.Future[Any]) -> None:
        with self._lock:
            if self._running.pop(future, None) is None:
                return
        try:
            results = future.result()
            if type(results) is not list or not 0 < len(results) <= len(part):
                raise Error("a worker answered a batch with the wrong number of results")
        except BaseException as error:
            batch.fail(error)
        else:
            with self._lock:
                batch.results.update(zip(part, results, strict=False))
                rest, size = part[len(results) :], max(len(results) // 4, 1)
                self._waiting.extendleft((batch, rest[at : at + size]) for at in reversed(range(0, len(rest), size)))
                is_complete = len(batch.results) == len(batch.calls)
            if is_complete:
                batch.set_result([batch.results[index] for index in range(len(batch.calls))])
        self._start_waiting()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, collections.deque()
            running, self._running = self._running, {}
        for future in reversed(running):
            future.cancel()
        for batch in [*running.values(), *(batch for batch, _ in waiting)]:
            batch.fail(Error("the calls were cancelled, since a Parallel of the same parallel_config was stopped"))

    def terminate(self) -> None:
        self.reset_batch_stats()
