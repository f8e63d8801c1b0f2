"""The pool as a concurrent.futures.Executor."""

import collections
import concurrent.futures
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from types import TracebackType
from typing import Any, TypeVar

from moyai._session import Session
from moyai._step import describe_job

_T = TypeVar("_T")


class Executor(concurrent.futures.Executor):
    """Runs calls on the pool, in sandboxed interpreters that stay warm. All of its calls are one job.

    It takes the keys of a step, which hold for each call: cpus, gpus, memory, timeout, retries, where, uses,
    network, verify, env, software, image, and in_ for `in`. It also takes the job's name, priority and scorer.

    A result may hold only data, unless `trust` is true, which lets any worker run code in this process.
    """

    __module__ = "moyai"

    def __init__(self, max_workers: None = None, *, trust: bool = False, **keys: Any) -> None:
        if max_workers is not None:
            raise TypeError("moyai.Executor takes no max_workers: it runs as many calls at once as the pool has slots")
        if not isinstance(trust, bool):  # a list of names must not pass for trust in everything
            raise TypeError(f"trust is True or False, not {trust!r}")
        self._session = Session(*describe_job(keys), trust=trust)

    def submit(self, fn: Callable[..., _T], /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[_T]:
        """Starts a call, with its arguments as they are now. A future among them stands for its result."""
        return self._session.submit((fn, args, kwargs), wanted=False)

    def map(
        self,
        fn: Callable[..., _T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[_T]:
        """Gives the results in order. At most `buffersize` chunks are submitted ahead, by default all."""
        if chunksize < 1 or (buffersize is not None and buffersize < 1):
            raise ValueError("chunksize and buffersize must be at least 1")
        deadline = None if timeout is None else time.monotonic() + timeout
        items = zip(*iterables, strict=False)
        if chunksize == 1:
            calls = (self._session.submit((fn, args, {}), wanted=True) for args in items)
        else:
            chunks = iter(lambda: list(itertools.islice(items, chunksize)), [])
            calls = (self._session.submit((_call_each, (fn, chunk), {}), wanted=True) for chunk in chunks)
        started: collections.deque[concurrent.futures.Future[Any]] = collections.deque()

        def cancel_rest() -> None:
            while started:
                started.pop().cancel()

        def results(_keeps_alive: Executor) -> Iterator[_T]:
            try:
                while started:
                    value = started[0].result(None if deadline is None else deadline - time.monotonic())
                    started.popleft()
                    started.extend(itertools.islice(calls, 1))
                    yield from (value,) if chunksize == 1 else value
            finally:
                cancel_rest()

        try:
            started.extend(itertools.islice(calls, buffersize))
        except BaseException:
            cancel_rest()
            raise
        return results(self)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Takes no more calls. `cancel_futures` cancels those that are not yet running."""
        self._session.finish_soon()
        if cancel_futures:
            self._session.cancel_all(running=False)
        if wait:
            self._session.finish(fetch=True)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._session.cancel_all()
            self._session.finish(fetch=False)
        else:
            self.shutdown()

    def __del__(self) -> None:
        if session := getattr(self, "_session", None):
            session.finish_soon()

    def __reduce__(self) -> Any:
        raise TypeError("an Executor cannot be sent to a worker: a call cannot submit calls")


def _call_each(function: Callable[..., _T], chunk: list[tuple[Any, ...]]) -> list[_T]:
    return [function(*args) for args in chunk]
