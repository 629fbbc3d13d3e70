"""Share the cores fairly among streams of images, so that a small request never queues behind large ones."""

from __future__ import annotations

import heapq
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from typing import TypeAlias

# Holds a core for a piece of work of the given cost.
Turn: TypeAlias = Callable[[float], AbstractContextManager[None]]


class Turns:
    """Weighted fair queueing: a free core goes to the work that would end first if all streams had equal shares.

    Time is counted in units of cost, on a clock that tells how much such a share has come to.
    """

    def __init__(self, cores: int) -> None:
        self.streams = 0
        self._free, self._clock, self._lock = cores, 0.0, threading.Lock()
        self._waiting: list[tuple[float, int, threading.Event]] = []
        self._arrivals = count()

    @contextmanager
    def stream(self) -> Iterator[Turn]:
        """Join the streams that are at work. Any of the stream's threads may take turns."""
        due = 0.0

        @contextmanager
        def turn(cost: float) -> Iterator[None]:
            nonlocal due
            with self._lock:
                due = max(due, self._clock) + cost
                place = due, next(self._arrivals), threading.Event()
                heapq.heappush(self._waiting, place)
                self._admit()
            try:
                place[2].wait()
                yield
            finally:
                self._leave(place, cost)

        with self._lock:
            self.streams += 1
        try:
            yield turn
        finally:
            with self._lock:
                self.streams -= 1

    def _leave(self, place: tuple[float, int, threading.Event], cost: float) -> None:
        with self._lock:
            if place[2].is_set():
                self._free += 1
                self._clock += cost / max(self.streams, 1)
                self._admit()
            else:  # It was interrupted while it waited.
                self._waiting.remove(place)
                heapq.heapify(self._waiting)

    def _admit(self) -> None:
        while self._free and self._waiting:
            self._free -= 1
            heapq.heappop(self._waiting)[2].set()
