"""Share PyTorch's work among the cores by whole batches, in place of its own threads.

PyTorch splits each operation among OpenMP threads, which spin while they wait for one another. A part's operations are
so small that this is thousands of waits a second, and when another program takes a core, each wait lasts until the
missing thread gets it back. Here every operation stays on one thread, and a thread with nothing to do sleeps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
from torch import Tensor

from classrep.threads import thread_count

In = TypeVar("In")
Out = TypeVar("Out")
BATCH = 32

_count: ContextVar[int] = ContextVar("count", default=1)
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@contextmanager
def using(threads: int | None) -> Iterator[None]:
    """Give `each` so many threads, and keep each of PyTorch's operations on the thread that calls it."""
    count, before = thread_count(threads), torch.get_num_threads()
    # One pool serves the whole job, since PyTorch prepares its kernels afresh on each new thread.
    pool = ThreadPoolExecutor(count, "classrep-parts", torch.set_num_threads, (1,))
    count_token, pool_token = _count.set(count), _pool.set(pool if count > 1 else None)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
        _count.reset(count_token)
        _pool.reset(pool_token)


def count() -> int:
    """Give the number of threads that `each` has."""
    return _count.get()


def each(function: Callable[[In], Out], values: Iterable[In]) -> list[Out]:
    """Map on the threads of `using`, or else on this one. No gradients are kept, unless the function turns them on."""
    pool, function = _pool.get(), torch.no_grad()(function)
    return list(map(function, values) if pool is None else pool.map(function, values))


def by_batch(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Give `function(*inputs)`, where each row of the result needs only the same row of the inputs."""
    batches = zip(*(rows.split(BATCH) for rows in inputs), strict=True)
    return torch.cat(each(lambda batch: function(*batch), batches))
