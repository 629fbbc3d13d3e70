"""Settle a model's black and white levels from its training images."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from classrep.errors import ClassrepError, ImageError, option
from classrep.images import jpeg, memory, png
from classrep.images.content import read, read_head
from classrep.images.depth import Samples, is_washed_out
from classrep.images.formats import identify
from classrep.images.item import Item
from classrep.images.load import load
from classrep.images.picture import as_image_error, is_deep
from classrep.images.reading import Levels, Reading
from classrep.threads import batches, ordered_map, thread_count

_EIGHT_BIT_FORMATS = ("WebP", "Gif", "Bmp", "Avif", "Heif", "Raw")
_BATCH = 64


@dataclass(frozen=True, slots=True)
class Measure:
    """The levels that one deep image calls for, and whether the model's own would leave it blank."""

    path: str | None
    are_floats: bool
    levels: Levels
    is_washed_out: bool

    def matters_to(self, reading: Reading) -> bool:
        return self.is_washed_out or reading.levels(floats=self.are_floats) is None


def settle(reading: Reading, items: Iterable[Item], *, threads: int | None = None) -> Reading:
    """Give the reading with the levels that it lacks filled in, from the deep images among these.

    The levels are the widest that any one image calls for, so the order of the images doesn't matter. Levels that the
    reading already has are kept, since features were computed by them, and an image that they would wash out is
    refused. Of an 8-bit file only the header is read. Unreadable images are left for embedding to report.
    """
    if reading.version == 1:
        return reading
    # The boxes of one file are measured once.
    files = {item.source_key: item for item in items}
    workers = thread_count(threads)

    def doubtful(batch: list[Item]) -> list[Item]:
        return [item for item in batch if not _is_plainly_8_bit(item)]

    # A header takes less time than handing it to a thread does, so they go in batches.
    others = [item for kept in ordered_map(doubtful, batches(files.values(), _BATCH), workers) for item in kept]
    measures = ordered_map(lambda item: _decoded_measure(item, reading), others, workers)
    return settled_by(reading, filter(None, measures))


def settled_by(reading: Reading, measures: Iterable[Measure]) -> Reading:
    """Do as `settle` does, from images that were measured elsewhere."""
    widest: dict[bool, Levels] = {}
    for found in measures:
        kept = reading.levels(floats=found.are_floats)
        if kept is None:
            black, white = widest.get(found.are_floats, found.levels)
            widest[found.are_floats] = min(black, found.levels[0]), max(white, found.levels[1])
        elif found.is_washed_out:
            raise ClassrepError(
                f"Most of {found.path or 'an image'} is above the model's white level of {kept[1]:g}, and would be "
                f"learned as blank. Fit the model from all its images, or with {option('white_level')} "
                f"{found.levels[1]:g}."
            )
    for floats, levels in widest.items():
        reading = reading.with_levels(levels, floats=floats)
    return reading


def measure(item: Item, reading: Reading) -> Measure | None:
    """Give None for an image that has no say in the levels: one of 8 bits, a blank or an unreadable one."""
    return None if reading.version == 1 or _is_plainly_8_bit(item) else _decoded_measure(item, reading)


def _is_plainly_8_bit(item: Item) -> bool:
    """Judge by what is at hand, or by the start of a file. Video is always decoded to 8 bits."""
    if item.time is not None:
        return True
    try:
        start = read_head(os.fspath(item.source)) if isinstance(item.source, str | os.PathLike) else item.source
        return isinstance(start, bytes | Image.Image | np.ndarray) and _has_8_bits(start)
    except ImageError:
        return False


def _decoded_measure(item: Item, reading: Reading) -> Measure | None:
    try:
        content = read(item.source)
        if _has_8_bits(content.data):
            return None
        with memory.step(), as_image_error():
            samples = load(content.data, reading)
            if not isinstance(samples, Samples) or not samples.is_deep or (own := samples.own_levels()) is None:
                return None
            kept = reading.levels(floats=samples.are_floats)
            washed_out = kept is not None and own[1] > kept[1] and is_washed_out(samples, kept[1])
            return Measure(item.path, samples.are_floats, own, washed_out)
    except ImageError:
        return None


def _has_8_bits(data: bytes | Image.Image | np.ndarray) -> bool:
    """Whether an image, or the start of a file, shows at a glance that it isn't deep."""
    if isinstance(data, np.ndarray):
        return data.itemsize == 1
    if isinstance(data, Image.Image):
        return not is_deep(data)
    name = identify(data)
    if name == "Jpeg":
        return (frame := jpeg.frame_of(data)) is not None and frame.bits == 8
    return not png.has_16_bits(data) if name == "Png" else name in _EIGHT_BIT_FORMATS
