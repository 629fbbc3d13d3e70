"""Images to features, on all cores, in order and in bounded memory."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from PIL import Image

from classrep.errors import ClassrepError, ImageError
from classrep.features.cache import FeatureCache
from classrep.features.cpu import CpuRunner
from classrep.features.space import FeatureSpace
from classrep.files import PathLike
from classrep.images.content import Content, read
from classrep.images.decode import DECODER_VERSION, decode
from classrep.images.item import Item
from classrep.threads import ordered_map, thread_count

# JPEG draft decoding stops at this multiple of the input size; nearer to it, features start to move.
DRAFT_MARGIN = 2
# More threads than this only get in each other's way on a single image.
MAX_THREADS_AN_IMAGE = 8
DEVICES = ("cpu",)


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
        if self.device not in DEVICES:
            raise ClassrepError(f"There is no device {self.device!r}. Choose from: {', '.join(DEVICES)}.")


@dataclass(frozen=True, slots=True)
class Embedded:
    """An image's content id and fp16 features, or the cause of its having none."""

    item: Item
    id: int = 0
    features: np.ndarray | None = None
    error: str | None = None


def content_id(content: Content) -> int:
    return int.from_bytes(content.digest[:8], "big")


def network_pixels(content: Content, item: Item, space: FeatureSpace) -> dict[int, np.ndarray]:
    """Decode once, and resize the whole image once for each input size."""
    sizes = {network.size for network in space.networks}
    image = decode(content.data, box=item.box, min_side=DRAFT_MARGIN * max(sizes))
    return {size: np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, reducing_gap=4.0)) for size in sizes}


class Embedder:
    """Computes the features of one feature space. Safe to share between threads."""

    def __init__(self, space: FeatureSpace, settings: Settings) -> None:
        self.space, self.settings = space, settings
        self.threads = thread_count(settings.threads)
        self.runner = CpuRunner(space, weights=settings.weights)
        self._key = f"{space.digest} {self.runner.name} {DECODER_VERSION} ".encode()

    def stream(self, items: Iterable[Item]) -> Iterator[Embedded]:
        """Yield one result for each item, in order."""
        cache = FeatureCache() if self.settings.cache else None
        try:
            for result in self._results(iter(items), cache):
                if result.error is not None and self.settings.strict:
                    raise ImageError(f"Can't read {result.item.path or 'an image'}: {result.error}")
                if self.settings.progress is not None:
                    self.settings.progress(1)
                yield result
        finally:
            if cache is not None:
                cache.close()

    def _results(self, items: Iterator[Item], cache: FeatureCache | None) -> Iterator[Embedded]:
        first = list(islice(items, 2))
        if len(first) == 1:
            yield self._embed(first[0], cache, min(self.threads, MAX_THREADS_AN_IMAGE))
        else:
            # One single-threaded inference a core beats sharing the cores within each image.
            yield from ordered_map(lambda item: self._embed(item, cache, 1), chain(first, items), self.threads)

    def _embed(self, item: Item, cache: FeatureCache | None, threads: int) -> Embedded:
        if item.path is None:
            cache = None
        try:
            content = read(item)
            key = hashlib.sha256(self._key + content.digest).digest()
            if cache is not None and (known := cache.get(key)) is not None:
                return Embedded(item, content_id(content), np.frombuffer(known, np.float16))
            pixels = network_pixels(content, item, self.space)
        except ImageError as error:
            return Embedded(item, error=str(error))
        features = as_stored(self.runner.run(pixels, threads=threads))
        if cache is not None:
            cache.put(key, features.tobytes())
        return Embedded(item, content_id(content), features)


def as_stored(features: np.ndarray) -> np.ndarray:
    """Round to fp16, as caches and models store features, so that every route gives the same values."""
    if not np.abs(features).max() <= np.finfo(np.float16).max:
        raise ClassrepError("The network gave values that are too large or not numbers. Tap another layer.")
    return features.astype(np.float16)
