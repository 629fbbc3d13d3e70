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
_BATCH = 4


@dataclass(frozen=True, slots=True)
class _Measure:
    path: str | None
    are_floats: bool
    levels: Levels
    is_washed_out: bool


def settle(reading: Reading, items: Iterable[Item], *, threads: int | None = None) -> Reading:
    """Give the reading with the levels that it lacks filled in, from the deep images among these.

    The levels are the widest that any one image calls for, so the order of the images doesn't matter. Levels that the
    reading already has are kept, since features were computed by them, and an image that they would wash out is
    refused. Of an 8-bit file only the header is read. Unreadable images are left for embedding to report.
    """
    if reading.version == 1:
        return reading
    # The boxes of one file are measured once, and video is decoded to 8 bits.
    files = {_identity(item): item for item in items if item.time is None}
    widest: dict[bool, Levels] = {}

    def measure(batch: list[Item]) -> list[_Measure]:
        return [found for item in batch if (found := _measure(item, reading))]

    for measures in ordered_map(measure, batches(files.values(), _BATCH), thread_count(threads)):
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


def _identity(item: Item) -> object:
    return item.source if isinstance(item.source, str) else id(item.source)


def _measure(item: Item, reading: Reading) -> _Measure | None:
    try:
        if isinstance(item.source, str | os.PathLike) and _has_8_bits(read_head(os.fspath(item.source))):
            return None
        content = read(item.source)
        if _has_8_bits(content.data):
            return None
        with memory.step(), as_image_error():
            samples = load(content.data, reading)
            if not isinstance(samples, Samples) or not samples.is_deep or (own := samples.own_levels()) is None:
                return None
            kept = reading.levels(floats=samples.are_floats)
            washed_out = kept is not None and own[1] > kept[1] and is_washed_out(samples, kept[1])
            return _Measure(item.path, samples.are_floats, own, washed_out)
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
