"""Images to features, on all cores, in order and in bounded memory."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from classrep.errors import ClassrepError, ImageError
from classrep.extras import require_extra
from classrep.features.cache import FeatureCache
from classrep.features.cpu import CpuRunner
from classrep.features.space import FeatureSpace
from classrep.files import PathLike
from classrep.images.item import Item
from classrep.images.original import Original
from classrep.threads import batches, ordered_map, thread_count

if TYPE_CHECKING:
    from classrep.features.torch_runner import TorchRunner

# More threads than this only get in each other's way on a single image.
MAX_THREADS_AN_IMAGE = 8


@dataclass(frozen=True)
class Settings:
    """How features are computed. None of it is saved in a model.

    `threads` defaults to the cores that this process may use. `cache` keeps the features of image files.
    `weights` is a folder to take weights from, in place of the hub. `strict` makes an unreadable image
    an error. `progress` is called with the number of images just finished.
    """

    threads: int | None = None
    cache: bool = True
    device: str = "cpu"
    weights: PathLike | None = None
    strict: bool = False
    progress: Callable[[int], None] | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"cpu|torch-cpu|cuda(:\d{1,2})?", self.device):
            raise ClassrepError(f"There is no device {self.device!r}. Choose from: cpu, cuda, cuda:N, torch-cpu.")

    def check_unreadable(self, path: str | None, cause: str) -> None:
        """Fail on an image that couldn't be read, if that is an error."""
        if self.strict:
            raise ImageError(f"Can't read {path or 'an image'}: {cause}")


@dataclass(frozen=True, slots=True)
class Embedded:
    """An image's content id and fp16 features, or the cause of its having none."""

    item: Item
    id: int = 0
    features: np.ndarray | None = None
    error: str | None = None


class Embedder:
    """Computes the features of one feature space. Safe to share between threads."""

    def __init__(self, space: FeatureSpace, settings: Settings, runner: CpuRunner | None = None) -> None:
        self.space, self.settings = space, settings
        self.threads = thread_count(settings.threads)
        self.runner = runner or _runner(space, settings)
        self._key = f"{space.digest} {self.runner.name} 1 ".encode()

    def stream(self, items: Iterable[Item]) -> Iterator[Embedded]:
        """Yield one result for each item, in order."""
        cache = FeatureCache() if self.settings.cache else None
        try:
            for result in self._results(iter(items), cache):
                if result.error is not None:
                    self.settings.check_unreadable(result.item.path, result.error)
                if self.settings.progress is not None:
                    self.settings.progress(1)
                yield result
        finally:
            if cache is not None:
                cache.close()

    def one(self, item: Item, cache: FeatureCache | None = None, threads: int = 1) -> Embedded:
        """Embed one image on the caller's thread."""
        each, runner = self._prepare(item, cache), self.runner
        if isinstance(each, Embedded):
            return each
        if isinstance(runner, CpuRunner):
            return each.finish(runner.run(each.pixels, threads=threads))
        return each.finish(runner.run_batch([each.pixels])[0])

    def _results(self, items: Iterator[Item], cache: FeatureCache | None) -> Iterator[Embedded]:
        runner = self.runner
        if not isinstance(runner, CpuRunner):
            # The next batches are decoded while this one runs.
            decoded = ordered_map(
                lambda item: self._prepare(item, cache), items, self.threads, ahead=2 * runner.batch_size
            )
            for batch in batches(decoded, runner.batch_size):
                waiting = [each.pixels for each in batch if isinstance(each, _Decoded)]
                rows = iter(runner.run_batch(waiting) if waiting else ())
                yield from (each.finish(next(rows)) if isinstance(each, _Decoded) else each for each in batch)
            return

        first = list(islice(items, 2))
        if len(first) == 1:
            yield self.one(first[0], cache, min(self.threads, MAX_THREADS_AN_IMAGE))
        else:
            # One single-threaded inference a core beats sharing the cores within each image.
            yield from ordered_map(lambda item: self.one(item, cache), chain(first, items), self.threads)

    def _prepare(self, item: Item, cache: FeatureCache | None) -> Embedded | _Decoded:
        """Give the result if it needs no network, as the image is cached or unreadable; otherwise its pixels."""
        if item.path is None:
            cache = None
        try:
            original = Original(item.source)
            key = hashlib.sha256(self._key + original.digest(item.box)).digest()
            if cache is not None and (known := cache.get(key)) is not None:
                return Embedded(item, original.content_id(item.box), np.frombuffer(known, np.float16))
            view = original.view(item.box, self.space.sizes)
            pixels = {size: view.pixels(size) for size in self.space.sizes}
            return _Decoded(item, original.content_id(item.box), pixels, cache, key)
        except ImageError as error:
            return Embedded(item, error=str(error))


@dataclass(frozen=True, slots=True)
class _Decoded:
    item: Item
    id: int
    pixels: dict[int, np.ndarray]
    cache: FeatureCache | None
    key: bytes

    def finish(self, features: np.ndarray) -> Embedded:
        features = as_stored(features)
        if self.cache is not None:
            self.cache.put(self.key, features.tobytes())
        return Embedded(self.item, self.id, features)


def _runner(space: FeatureSpace, settings: Settings) -> CpuRunner | TorchRunner:
    if settings.device == "cpu":
        return CpuRunner(space, weights=settings.weights)
    require_extra("torch", f"The device {settings.device}")
    from classrep.features.torch_runner import TorchRunner

    return TorchRunner(
        space, settings.device.removeprefix("torch-"), threads=settings.threads, weights=settings.weights
    )


def as_stored(features: np.ndarray) -> np.ndarray:
    """Round to fp16, as caches and models store features, so that every route gives the same values."""
    if not np.abs(features).max() <= np.finfo(np.float16).max:
        raise ClassrepError("The network gave values that are too large or not numbers. Tap another layer.")
    return features.astype(np.float16)
