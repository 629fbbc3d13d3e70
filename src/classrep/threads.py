"""How many threads to use, and how to keep them all busy."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import islice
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


def ordered_map(function: Callable[[In], Out], values: Iterable[In], threads: int, *, ahead: int = 0) -> Iterator[Out]:
    """Map on a pool of threads, reading only a little (or `ahead` values) ahead of the consumer."""
    running: deque[Future[Out]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="classrep")
    try:
        for value in values:
            running.append(pool.submit(function, value))
            if len(running) >= max(ahead, 8 * threads):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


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
    """Keep each matrix product on its caller's thread. Idle BLAS threads spin, and starve all other work.

    The limit is one per process, so of overlapping callers the first sets it and the last lifts it.
    """
    global _users, _restore
    with _lock:
        if _users == 0:
            _restore = _controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0 and _restore is not None:
                _restore.restore_original_limits()


@cache
def _controller(with_scipy: bool) -> ThreadpoolController:
    """SciPy brings a second BLAS, which a controller sees only if it is already loaded."""
    return ThreadpoolController()
