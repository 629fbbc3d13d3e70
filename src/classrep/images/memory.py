"""One memory budget for all the threads that read and decode images.

A step that doesn't fit waits for those that are running. With none running it goes ahead regardless, so an image
larger than the budget is decoded alone, and a caller that keeps many images is never locked out.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

BUDGET_BYTES = 1_500_000_000
# Less than this isn't counted, so ordinary photos never wait.
SMALL_BYTES = 16_000_000
# How long a new file stands back, so that files which were already read are decoded and freed first.
_COURTESY_SECONDS = 0.1
# A file is read only once there is room to decode it too, which takes about this many times its size.
_FILE_TO_DECODED = 4
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Ledger:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        # Its lock is re-entrant, as the garbage collector may call `add` on a thread that is already inside.
        self.changed = threading.Condition()
        self.taken = self.running = 0
        self.idle_since = 0.0

    def start(self, size: int, new_file: bool) -> None:
        room, courtesy = (_FILE_TO_DECODED * size, _COURTESY_SECONDS) if new_file else (size, 0)
        with self.changed:
            while self.taken + room > BUDGET_BYTES:
                _stop_hoarding()
                if self.running:
                    self.changed.wait()
                elif (left := self.idle_since + courtesy - time.monotonic()) > 0:
                    self.changed.wait(left)
                else:
                    break
            self.taken += size
            self.running += 1

    def finish(self, size: int) -> None:
        with self.changed:
            self.running -= 1
            self.idle_since = time.monotonic()
            self.add(-size)

    def add(self, size: int) -> None:
        with self.changed:
            self.taken += size
            self.changed.notify_all()


class _Step(threading.local):
    is_open = False
    reserved = 0


_ledger, _step = _Ledger(), _Step()
if hasattr(os, "register_at_fork"):
    # The threads that were running don't exist in the child.
    os.register_at_fork(after_in_child=_ledger.clear)


@contextmanager
def step() -> Iterator[None]:
    """Give back, at the end, what this thread reserves inside. Steps don't nest, and mustn't wait for other steps."""
    _step.is_open = True
    try:
        yield
    finally:
        reserved, _step.reserved, _step.is_open = _step.reserved, 0, False
        if reserved:
            _ledger.finish(reserved)


def reserve(size: int, *, new_file: bool = False) -> None:
    """Wait until the current step may take this many bytes in all."""
    if not _step.is_open or size < max(SMALL_BYTES, _step.reserved):
        return
    if _step.reserved:
        _ledger.add(size - _step.reserved)
    else:
        _ledger.start(size, new_file)
    _step.reserved = size


def hold(owner: object, size: int) -> None:
    """Count bytes that outlive their step, until their owner is freed."""
    if size >= SMALL_BYTES:
        _ledger.add(size)
        weakref.finalize(owner, _ledger.add, -size)


@cache
def _stop_hoarding() -> None:
    """Have glibc give large freed blocks back to the system, from now on.

    It would keep them for the thread that freed them, so every thread would go on holding its largest image.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 8 << 20)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)
