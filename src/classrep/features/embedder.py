"""Embedder: the one scheduler that turns items into features, on all cores, in order and in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from itertools import groupby
from typing import Any, TypeAlias, TypeVar

import numpy as np

from classrep.extras import require_extra
from classrep.features.cache import FeatureCache
from classrep.features.cpu import CpuRunner
from classrep.features.embedded import Embedded, Skipped, readable_of_every_class
from classrep.features.looks import LARGE_PIXELS, Looks, Subject, Workshop
from classrep.features.runner import Runner
from classrep.features.scales import maps_of
from classrep.features.settings import Settings
from classrep.features.space import Backbone, FeatureSpace
from classrep.features.turns import Turn, Turns
from classrep.images.decode import declared_pixels
from classrep.images.item import Item
from classrep.images.original import Original
from classrep.images.reading import Reading
from classrep.images.settling import settle
from classrep.threads import handfuls, once, ordered_batches, ordered_map, thread_count

T = TypeVar("T")
# Takes the looks that it needs at a batch of images, and gives a value for each.
Job: TypeAlias = Callable[[Looks], Sequence[T]]
# More threads than this only get in each other's way on a single image.
MAX_THREADS_AN_IMAGE = 8
# A thread takes this many images through each step together, while that step's weights are in its core's cache.
HANDFUL = 8
# A turn's cost is counted in megapixels to decode. One image's looks take about as long as this many.
LOOKS_COST = 2.0


class Embedder:
    """Computes the features of one feature space. Threads that use it at once take turns on its cores."""

    def __init__(
        self, space: FeatureSpace, settings: Settings, runner: Runner | None = None, turns: Turns | None = None
    ) -> None:
        self.space, self.settings = space, settings
        self.threads = thread_count(settings.threads)
        self.runner = runner or _runner(space, settings)
        # The largest size decides how far a JPEG is decoded.
        shared = f"{self.runner.name} {max(space.sizes)}"
        looks = (FeatureSpace.of(*look, reading=space.reading) for look in space.looks)
        self._cache_prefixes = [f"{look.digest} {shared} ".encode() for look in looks]
        self._turns = turns or Turns(self.threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return Embedder, (self.space, self.settings, self.runner)

    def with_reading(self, reading: Reading) -> Embedder:
        """Give an embedder that reads images in another way, with the same loaded backbones and cores."""
        if reading == self.space.reading:
            return self
        return Embedder(self.space.with_reading(reading), self.settings, self.runner, self._turns)

    def with_settings(self, settings: Settings) -> Embedder:
        """Give an embedder that caches or reports in another way, with the same loaded backbones and cores."""
        return Embedder(self.space, settings, self.runner, self._turns)

    def settled(self, items: Iterable[Item]) -> Embedder:
        """Give the embedder to learn these images with: any levels that this one lacks are filled in from them."""
        return self.with_reading(settle(self.space.reading, items, threads=self.threads))

    def warm_up(self) -> None:
        """Load every backbone now, rather than when an image first needs it."""
        for backbone in self.space.backbones:
            for threads in {1, self._threads_alone}:
                self.runner.open(backbone, threads)

    def stream(self, items: Iterable[Item], *, dated: bool = False) -> Iterator[Embedded]:
        """Yield one result for each item, in order, with every look taken."""

        def take_all(looks: Looks) -> list[None]:
            for look in range(len(self.space.looks)):
                looks.take(look, np.arange(len(looks)))
            return [None] * len(looks)

        return (result for result, _ in self.map(items, take_all, dated=dated))

    def labelled(self, items: Sequence[Item], skipped: list[Skipped]) -> Iterator[Embedded]:
        """Yield the readable images' features, then fail if some class had none."""
        return readable_of_every_class(items, self.stream(items), skipped)

    def map(
        self, items: Iterable[Item], job: Job[T], *, live: bool = False, dated: bool = False
    ) -> Iterator[tuple[Embedded, T | None]]:
        """Yield each item's result, in order, with the job's value for it; that is None if it is unreadable.

        With `live`, the items are fetched on another thread, so that no result waits for a later item to arrive.
        With `dated`, each result has its capture time.
        """
        is_listed = isinstance(items, Sequence)
        is_single = isinstance(items, Sequence) and len(items) == 1
        live = live and not is_listed
        with self._workshop(is_single, dated) as workshop, self._turns.stream() as turn:
            run = partial(self._run, job=job, workshop=workshop, turn=turn, on_this_thread=is_single, live=live)
            for result, value in _by_parent(items, run) if isinstance(items, Sequence) else run(items):
                if result.error is not None:
                    self.settings.check_unreadable(result.item.path, result.error)
                if self.settings.progress is not None:
                    self.settings.progress(1)
                yield result, value

    @property
    def _threads_alone(self) -> int:
        return min(self.threads, MAX_THREADS_AN_IMAGE)

    @contextmanager
    def _workshop(self, is_single: bool, dated: bool) -> Iterator[Workshop]:
        """One single-threaded inference a core is quickest, unless one image has all the cores to itself."""
        is_alone = is_single and not self._turns.streams
        threads = self._threads_alone if is_alone else 1
        runs = {backbone: once(partial(self.runner.open, backbone, threads)) for backbone in self.space.backbones}
        run_tile = None if self.space.tiling is None else partial(self._run_tile, threads)
        with closing(FeatureCache()) if self.settings.cache else nullcontext() as cache:
            yield Workshop(self.space, runs, cache, self._cache_prefixes, dated, run_tile)

    def _run_tile(self, threads: int, pixels: np.ndarray) -> list[np.ndarray]:
        def map_of(backbone: Backbone, own: np.ndarray) -> np.ndarray:
            return self.runner.maps(backbone, own, threads)[backbone.taps[0].layer]

        return maps_of(pixels, self.space.backbones, map_of)

    def _run(
        self, items: Iterable[Item], *, job: Job[T], workshop: Workshop, turn: Turn, on_this_thread: bool, live: bool
    ) -> Iterator[tuple[Embedded, T | None]]:
        views = _with_originals(items, self.space.reading)

        def finish(subjects: list[Subject]) -> list[tuple[Embedded, T | None]]:
            opened = [subject for subject in subjects if subject.error is None]
            values = dict(zip(opened, job(Looks(opened, workshop)) if opened else (), strict=True))
            return [(each.result(), None if each.error else values[each]) for each in subjects]

        def decode(view: tuple[Item, Original], most_pixels: int = 0) -> Subject:
            with turn(_decoding_cost(view[0])):
                return Subject(*view, workshop).shrink(most_pixels)

        def whole(handful: list[tuple[Item, Original]]) -> list[tuple[Embedded, T | None]]:
            # The list is emptied as it is read, so that a large image is freed before the next is decoded.
            subjects = [decode(handful.pop(0), LARGE_PIXELS) for _ in range(len(handful))]
            with turn(LOOKS_COST * len(subjects)):
                return finish(subjects)

        if on_this_thread:
            yield from whole(list(views))
        elif self.runner.batch_size == 1 or self.space.tiling:
            # A tiled image is work enough alone, and may be large.
            tasks = handfuls(views, 1 if self.space.tiling else HANDFUL, self.threads, live=live)
            for results in ordered_map(whole, tasks, self.threads, live=live, ahead=3):
                yield from results
        else:
            # The next batches are decoded while this one runs.
            for batch in ordered_batches(decode, views, self.threads, self.runner.batch_size, live=live):
                yield from finish(batch)


def _runner(space: FeatureSpace, settings: Settings) -> Runner:
    if settings.device == "cpu":
        return CpuRunner(space, weights=settings.weights)
    require_extra("torch", f"The device {settings.device}")
    from classrep.features.torch_runner import TorchRunner

    return TorchRunner(
        space, settings.device.removeprefix("torch-"), threads=settings.threads, weights=settings.weights
    )


def _decoding_cost(item: Item) -> float:
    """Only an upload's size is known without reading a file."""
    return declared_pixels(item.source) / 1e6 if isinstance(item.source, bytes) else LOOKS_COST


def _parent(item: Item) -> object:
    """Give a key that is equal for boxes of one image, and for nothing else."""
    return object() if item.box is None else item.source_key


def _with_originals(items: Iterable[Item], reading: Reading) -> Iterator[tuple[Item, Original]]:
    """Pair each item with its image, which boxes that follow each other share."""
    for _, boxes in groupby(items, _parent):
        original = None
        for item in boxes:
            original = original or Original(item.source, reading)
            yield item, original


def _by_parent(items: Sequence[Item], run: Callable[[Iterable[Item]], Iterator[T]]) -> Iterator[T]:
    """Run the boxes of each image together, wherever they stand in the list, and give the results in its order."""
    if all(item.box is None for item in items):
        yield from run(items)
        return
    first_places: dict[object, int] = {}
    order = sorted(range(len(items)), key=lambda place: first_places.setdefault(_parent(items[place]), place))
    early, due = {}, 0
    for place, result in zip(order, run(items[place] for place in order), strict=True):
        early[place] = result
        while due in early:
            yield early.pop(due)
            due += 1
