"""How many threads to use, and keeping NumPy's own pool within that."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from classrep.errors import ClassrepError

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


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Limit matrix products to `count` threads; idle BLAS threads spin, and would starve the networks.

    The limit is one per process, so of overlapping callers the first sets it and the last lifts it.
    """
    global _users, _restore
    with _lock:
        if _users == 0:
            _restore = _controller().limit(limits=count, user_api="blas")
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
