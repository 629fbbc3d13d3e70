"""How many threads to use, and how to keep them all busy."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from queue import SimpleQueue
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from classrep.errors import ClassrepError

In = TypeVar("In")
Out = TypeVar("Out")

_lock = threading.Lock()
_users = 0
_restore = None


def thread_count(requested: int | None = None) -> int:
    """Give the number asked for, or else the cores that CPU affinity and any container quota allow."""
    if requested is None:
        from joblib import cpu_count

        return int(cpu_count())
    if requested < 1:
        raise ClassrepError(f"threads is {requested}. Give 1 or more.")
    return requested


def ordered_map(
    function: Callable[[In], Out], values: Iterable[In], threads: int, *, live: bool = False, ahead: int = 8
) -> Iterator[Out]:
    """Map on a pool of threads, reading only `ahead` values a thread ahead of the consumer.

    With `live`, the values are fetched on a thread of their own, so that no result waits for a later value.
    """
    return (batch[0] for batch in ordered_batches(function, values, threads, 1, live=live, ahead=ahead))


def ordered_batches(
    function: Callable[[In], Out], values: Iterable[In], threads: int, size: int, *, live: bool = False, ahead: int = 8
) -> Iterator[list[Out]]:
    """Do as `ordered_map` does, in lists of `size`. With `live`, a list holds only the values that have arrived."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="classrep")
    futures = (pool.submit(function, value) for value in values)
    try:
        with closing(
            (_fetched_apart if live else _fetched_here)(futures, size, max(2 * size, ahead * threads))
        ) as batches:
            for batch in batches:
                yield [future.result() for future in batch]
    finally:
        pool.shutdown(cancel_futures=True)


def handfuls(values: Iterable[In], size: int, threads: int, *, live: bool = False) -> Iterator[list[In]]:
    """Give lists of up to `size` values. The first are short, so that a few values still keep every thread busy.

    With `live`, a list holds only the values that have arrived.
    """
    values = iter(values)
    for length in range(1, size):
        yield from islice(batches(values, 1 if live else length), threads)
    yield from _fetched_apart(values, size, size) if live else batches(values, size)


def _fetched_here(values: Iterator[In], size: int, ahead: int) -> Generator[list[In], None, None]:
    waiting = deque(islice(values, ahead))
    while waiting:
        yield [waiting.popleft() for _ in range(min(size, len(waiting)))]
        waiting.extend(islice(values, size))


def _fetched_apart(values: Iterator[In], size: int, ahead: int) -> Generator[list[In], None, None]:
    arrived: SimpleQueue[In | _End] = SimpleQueue()
    room, is_wanted = threading.Semaphore(ahead), True

    def fetch() -> None:
        try:
            for value in values:
                arrived.put(value)
                room.acquire()
                if not is_wanted:
                    return
            arrived.put(_End())
        except BaseException as error:  # It is raised again on the consumer's thread.
            arrived.put(_End(error))

    # A daemon, since a camera may never give its next frame.
    threading.Thread(target=fetch, name="classrep-fetch", daemon=True).start()
    try:
        batch: list[In] = []
        while not isinstance(value := arrived.get(), _End):
            batch.append(value)
            room.release()
            if len(batch) == size or arrived.empty():
                yield batch
                batch = []
        if batch:
            yield batch
        if value.error is not None:
            raise value.error
    finally:
        is_wanted = False
        room.release()


@dataclass(frozen=True)
class _End:
    """Follows the last value, with any error that cut the values short."""

    error: BaseException | None = None


def once(function: Callable[[], Out]) -> Callable[[], Out]:
    """Give a function that makes the call the first time, and gives every thread that call's result or error."""
    lock, outcome = threading.Lock(), Future[Out]()

    def call() -> Out:
        with lock:
            if not outcome.done():
                try:
                    outcome.set_result(function())
                except Exception as error:
                    outcome.set_exception(error)
        return outcome.result()

    return call


def batches(values: Iterable[In], size: int) -> Iterator[list[In]]:
    values = iter(values)
    while batch := list(islice(values, size)):
        yield batch


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep each of NumPy's matrix products on its caller's thread. Idle BLAS threads spin, and starve all other work.

    The limit is one per process, so of overlapping callers the first sets it and the last lifts it.
    """
    global _users, _restore
    with _lock:
        if _users == 0:
            _restore = _controller().limit(limits=1, user_api="blas")
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0 and _restore is not None:
                _restore.restore_original_limits()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
